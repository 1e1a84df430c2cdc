"""All that the page draws besides the conversation, in sections that are sent when they change."""

import re
from typing import get_args

from stockade.agent import usage
from stockade.base.content import text_of
from stockade.base.settings import Autonomy, Thinking
from stockade.base.text import inert, one_line, well_formed
from stockade.frontends import json_shapes as shapes
from stockade.frontends.json_shapes import Record
from stockade.frontends.web.requests import Requests
from stockade.host import Workbench
from stockade_protocol import pb

_STYLING = re.compile(r"\x1b\[[0-9;:]*m")


def sections(workbench: Workbench, requests: Requests, context_limit: int) -> Record:
    agent, scrub = workbench.agent, workbench.env.secrets.scrub
    chosen, session = agent.selection, agent.session
    listed = (each for each in workbench.agents.store.all() if not (each.subagent or each.archived))
    waiting = (each for each in agent.queue if agent.current_run or not each.starts_a_run)
    return {
        "session": {
            "id": session.id,
            "workspace": well_formed(str(workbench.env.workspace.root)),
            "busy": not agent.idle or requests.entering > 0,
            "model": chosen.model,
            "thinking": chosen.thinking or "default",
            "mode": chosen.mode or "default",
            "profile": chosen.profile or "default",
            "autonomy": workbench.agent.autonomy,
        },
        "returned": bool(requests.returned),
        "sessions": [
            {
                "id": each.id,
                "name": one_line(scrub(each.name or each.opening), 120),
                "created": each.created,
                "updated": each.updated,
            }
            for each in listed
            if each.name or each.opening or each.id == session.id
        ],
        "choices": {
            "mode": ["default", *workbench.env.modes()],
            "profile": ["default", *workbench.env.profiles()],
            "thinking": list(get_args(Thinking)),
            "autonomy": list(get_args(Autonomy)),
        },
        "usage": shapes.usage(usage.spent(session))
        | {"context": usage.context_tokens(session), "limit": context_limit},
        "queue": [
            {
                "id": each.id,
                "text": one_line(text_of(each.message.content)),
                "steers": each.delivery == pb.DELIVERY_STEER,
            }
            for each in waiting
            if each.message
        ],
        "todos": [
            {"name": inert(each.name), "completed": each.completed}
            for each in workbench.features.todos.of(session.id)
        ],
        "files": [
            {"path": each.path, "readOnly": each.read_only}
            for each in workbench.features.context_files.of(agent)
        ],
        "surfaces": [
            {
                "extension": each.extension,
                "place": each.place,
                "key": each.key,
                "text": _STYLING.sub("", "\n".join(each.lines)),
            }
            for each in workbench.features.surfaces.current()
        ],
    }

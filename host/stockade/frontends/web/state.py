"""All that the page draws besides the conversation, in sections that are sent when they change."""

import re
from typing import get_args

from stockade.agent import usage
from stockade.base.content import text_of
from stockade.base.settings import Autonomy, Thinking
from stockade.base.text import inert, one_line, well_formed
from stockade.frontends import json_shapes as shapes
from stockade.frontends.json_shapes import Record
from stockade.host import Workbench
from stockade_protocol import pb

_STYLING = re.compile(r"\x1b\[[0-9;:]*m")


def sections(workbench: Workbench, task: str, busy: bool, context_limit: int) -> Record:
    agent = workbench.agent
    chosen, session = agent.selection, agent.session
    cut_short = workbench.features.context_files.cut_short(agent)
    waiting = (each for each in agent.queue if agent.current_run or not each.starts_a_run)
    return {
        "project": well_formed(str(workbench.env.origin)),
        "session": {
            "id": session.id,
            "workspace": well_formed(str(workbench.env.workspace.root)),
            "task": task,
            "busy": busy,
            "model": chosen.model,
            "thinking": chosen.thinking or "default",
            "mode": chosen.mode or "default",
            "profile": chosen.profile or "default",
            "autonomy": workbench.agent.autonomy,
        },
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
            {"path": each.path, "readOnly": each.read_only, "cutShort": each.path in cut_short}
            for each in workbench.features.context_files.of(agent)
        ],
        "jobs": [
            {
                "number": each.number,
                "command": one_line(each.command),
                "running": each.running,
                "note": each.note,
            }
            for each in workbench.jobs
        ],
        "ports": [{"port": each.port, "url": each.url} for each in workbench.ports],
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

"""All that the page draws besides the conversation, in sections that are sent when they change."""

import re
from typing import get_args

from stockade.agent import usage
from stockade.config.settings import Autonomy, Thinking
from stockade.content import text_of
from stockade.extensions.extension import Extension
from stockade.features.context_files import ContextFiles
from stockade.features.surfaces import Surfaces
from stockade.features.todos import Todos
from stockade.frontends import json_shapes as shapes
from stockade.frontends.json_shapes import Record
from stockade.host import Host
from stockade.policy.capabilities import Capability
from stockade.text import inert, one_line, well_formed

_STYLING = re.compile(r"\x1b\[[0-9;:]*m")
_LOG_LINES = 100


def sections(host: Host, context_limit: int) -> Record:
    agent, scrub = host.agent, host.env.secrets.scrub
    chosen, session = agent.selection, agent.session
    listed = (each for each in host.sessions.all() if not (each.subagent or each.archived))
    waiting = (each for each in agent.queue if agent.current_run)
    return {
        "session": {
            "id": session.id,
            "workspace": well_formed(str(host.env.workspace.root)),
            "busy": not agent.idle,
            "model": chosen.model,
            "thinking": chosen.thinking or "default",
            "mode": chosen.mode or "default",
            "profile": chosen.profile or "default",
            "autonomy": host.env.approvals.autonomy,
        },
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
            "mode": ["default", *host.env.modes()],
            "profile": ["default", *host.env.profiles()],
            "thinking": list(get_args(Thinking)),
            "autonomy": list(get_args(Autonomy)),
        },
        "usage": shapes.usage(usage.spent(session))
        | {"context": usage.context_tokens(session), "limit": context_limit},
        "queue": [{"id": each.id, "text": text_of(each.message.content)} for each in waiting if each.message],
        "todos": [
            {"name": inert(each.name), "completed": each.completed}
            for each in host.feature(Todos).of(session.id)
        ],
        "files": [
            {"path": each.path, "readOnly": each.read_only} for each in host.feature(ContextFiles).of(agent)
        ],
        "surfaces": [
            {
                "extension": each.extension,
                "place": each.place,
                "text": _STYLING.sub("", "\n".join(each.lines)),
            }
            for each in host.feature(Surfaces).current()
        ],
    }


def extensions(host: Host) -> list[Record]:
    loaded = {each.name: _extension(each) for each in host.extensions.all}
    left_out = {
        name: {"name": name, "state": "left out", "problem": inert(str(error))}
        for name, error in host.loader.failed.items()
        if name not in loaded
    }
    return [*loaded.values(), *left_out.values()]


def _extension(extension: Extension) -> Record:
    manifest = extension.source.manifest
    wanted = dict.fromkeys([*manifest.capabilities, *manifest.optional])
    return {
        "name": extension.name,
        "state": extension.state,
        "source": inert(extension.source.id),
        "runner": extension.runner,
        "problem": inert(str(extension.error or "")),
        "holds": [_capability(each) for each in extension.grants],
        "lacks": [_capability(each) for each in wanted if not extension.grants.allows(each)],
        "refused": list(dict.fromkeys(each.capability for each in extension.refusals)),
        "log": list(extension.log.recent)[-_LOG_LINES:],
    }


def _capability(capability: Capability) -> Record:
    return {"name": str(capability), "words": capability.describe(), "sensitive": capability.sensitive}

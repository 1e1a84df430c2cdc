"""Calls `Models` in this process, against a scripted server."""

import os
from contextlib import aclosing, asynccontextmanager, nullcontext
from unittest.mock import patch

from stockade.base.content import text_block, to_json, tool_calls
from stockade.base.settings import Settings
from stockade.config.team import read_ceiling
from stockade.models import Models, Request, Watcher
from stockade_protocol import pb

READ = pb.ToolSpec(
    name="read",
    description="Read a file.",
    input_schema=to_json({"type": "object", "properties": {"path": {"type": "string"}}}),
)


class Recorder(Watcher):
    def __init__(self):
        self.deltas, self.retries, self.notices = [], [], []

    def delta(self, delta):
        self.deltas.append(delta)

    def notice(self, text):
        self.notices.append(text)

    def retrying(self, attempt, seconds, reason):
        self.retries.append((attempt, seconds, reason))


def blocks(content):
    return [text_block(block) if isinstance(block, str) else block for block in content]


def user(*content):
    return pb.Message(role=pb.ROLE_USER, content=blocks(content))


def assistant(*content, **fields):
    return pb.Message(role=pb.ROLE_ASSISTANT, content=blocks(content), **fields)


def results(reply, *content):
    """A result for each call in the reply."""
    return [
        pb.Message(role=pb.ROLE_TOOL, tool_call_id=call.id, content=blocks(content or ["ok"]))
        for call in tool_calls(reply)
    ]


@asynccontextmanager
async def models_for(server, config=None, env=None):
    """The keys of `server.env | env` reach the client only through the key function, as a keyring's do."""
    variables = server.env | (env or {})
    keys = {name: variables.pop(name) for name in list(variables) if name.endswith(("_API_KEY", "_TOKEN"))}
    with patch.dict(os.environ, variables):
        async with aclosing(Models(Settings(**config or {}), keys.get, read_ceiling())) as models:
            yield models


async def ask(server, *messages, reply=None, watcher=None, config=None, env=None, models=None, **fields):
    """Without `models`, each call starts afresh, as a new process would."""
    fields = {"model": server.model, "system": "Be brief.", "tools": [READ]} | fields
    request = Request(messages=messages or [user("Hello")], **fields)
    reply = pb.Message() if reply is None else reply
    async with nullcontext(models) if models else models_for(server, config, env) as used:
        await used.generate(request, reply, watcher or Watcher())
    return reply

"""AiderDesk's extensions on a real host, with a scripted model."""

import json
import textwrap
from contextlib import asynccontextmanager

from support.host import Written, call_tool

# `tool(name, run)` defines a tool whose result is JSON. `run` gets the context, the input and all tools.
PREAMBLE = """\
import type { Extension } from "@aiderdesk/extensions";
import fs from "node:fs";
import { z } from "zod";
const tool = (name: string, run: any) => ({
  name, description: name, inputSchema: z.looseObject({}),
  execute: async (input, _, context, tools) => JSON.stringify((await run(context, input, tools)) ?? null),
});
"""


def aiderdesk_extension(bench, members, *capabilities, name="sample", before="", files=()):
    """Writes a folder. `members` is the body of its class. A value of `files` that is not text is JSON."""
    body = textwrap.indent(textwrap.dedent(members), "  ")
    code = f"{PREAMBLE}{textwrap.dedent(before)}\nexport default class implements Extension {{\n{body}\n}}\n"
    for path, content in {"index.ts": code, **dict(files)}.items():
        file = bench.folder / name / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))
    return Written(str(bench.folder / name), [f"{name}={capability}" for capability in capabilities])


class Desk:
    def __init__(self, host, server):
        self.host, self.server = host, server

    async def enter(self, text):
        """Types a line, and waits for all that it starts."""
        await self.host.features.commands.enter(self.host.agent, text)
        await self.host.agent.wait_idle(settled=True)

    async def prompt(self, text="Go", *steps):
        """Gives the model's last request."""
        self.server.script(*steps)
        await self.enter(text)
        return self.server.requests[-1]

    async def call(self, name, /, **arguments):
        return await call_tool(self.host, name, **arguments)

    @property
    def refused(self):
        return {refusal.capability for each in self.host.extensions.all for refusal in each.refusals}


@asynccontextmanager
async def desk(bench, *extensions, model=None, **options):
    with bench.model(default="Done.", name=model) as server:
        async with bench.host(*extensions, **{"autonomy": "autonomous", **options}) as host:
            yield Desk(host, server)

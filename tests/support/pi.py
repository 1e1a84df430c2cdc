"""Pi's extensions on a real host.

    from support.pi import pi_runtime  # noqa: F401

makes a module's tests use a Node that is new enough, and the one runtime that the whole test run prepares.
"""

import os
import re
import shutil
import subprocess
import textwrap
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

import anyio
import pytest

from stockade.base.events import Notice
from stockade.base.questions import Answer
from stockade.base.settings import Settings
from stockade.config.paths import Paths, bundled
from stockade.packages.runtimes.node_installation import find_node
from stockade.packages.runtimes.npm import Npm
from stockade.packages.runtimes.pi import OLDEST_NODE
from stockade_protocol import pb
from support.host import Written, call_tool
from support.node import shared_node_runtime  # noqa: F401

PREPARED_NODE = Path(__file__).parents[2] / ".venv/node22/bin"
NO_NODE = "Node 22.19 or later is not installed (`make setup` fetches it if micromamba is)"
PATIENCE = 100
# An MCP server for Node, whose one tool says where its home is.
SMALL_SERVER = """
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const result = {
    initialize: { protocolVersion: "2025-06-18", capabilities: { tools: {} },
      serverInfo: { name: "s", version: "1" } },
    "tools/list": { tools: [{ name: "home", description: "Its home", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: process.env.HOME }] },
  }[method];
  const answer = result ? { result } : { error: { code: -32601, message: "no such method" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
});
"""


@cache
def node_folder():
    """The folder of a Node that is new enough for Pi, if there is one."""
    for program in filter(None, (shutil.which("node"), shutil.which("node", path=PREPARED_NODE))):
        version = subprocess.check_output([program, "-p", "process.versions.node"], text=True)
        if tuple(map(int, version.split(".")[:2])) >= OLDEST_NODE:
            return Path(program).parent
    return None


@pytest.fixture(autouse=True)
def pi_runtime(request, monkeypatch, tmp_path):
    if not node_folder():
        pytest.skip(NO_NODE)
    monkeypatch.setenv("PATH", str(node_folder()), prepend=os.pathsep)
    # stockade runs no Node from the folder that it is started in, which may be this checkout.
    monkeypatch.chdir(tmp_path)
    request.getfixturevalue("shared_node_runtime")


async def installed_pi():
    """Pi's published package, where the runtime installs it."""
    npm = Npm(await find_node("Pi"), Paths.locate().cache / "runtimes", Settings().network, lambda text: None)
    packages = await npm.locked(bundled("sdk") / "adapters/pi", "Pi's packages")
    return packages / "node_modules/@earendil-works/pi-coding-agent"


def pi_extension(bench, code, *capabilities, name="sample", imports=""):
    """Writes one file. `code` is the body of its factory, where `tool(name, fn)` offers a tool."""
    file = bench.folder / f"{name}.ts"
    file.write_text(f"""\
import type {{ ExtensionAPI }} from "@earendil-works/pi-coding-agent";
{imports}
export default async function (pi: ExtensionAPI) {{
  const tool = (name: string, run: any) => pi.registerTool({{
    name, label: name, description: name, parameters: {{ type: "object", properties: {{}} }},
    async execute(_id, input, _signal, _update, ctx) {{
      return {{ content: [{{ type: "text", text: JSON.stringify((await run(ctx, input)) ?? null) }}] }};
    }},
  }});
{textwrap.dedent(code)}
}}
""")
    return Written(str(file), [f"{name}={capability}" for capability in capabilities])


class Stage:
    """A host, and a front end that keeps what a terminal would draw. It declines every grant."""

    interactive = True
    patience = PATIENCE

    def __init__(self, bench, server):
        self.bench, self.server, self.workspace = bench, server, bench.workspace
        self.answers, self.questions = [], []
        self.editor_text, self.suggestions, self.theme = "", [], "dark"

    def attach(self, host):
        self.host, self.terminal = host, (terminal := host.features.terminal)
        if host.options.front_end != "tui":
            return
        terminal.display = self
        terminal.state.set(
            pb.TerminalState(width=100, height=40, theme="dark", themes=["dark", "light"], dark=True)
        )
        terminal.editor.set(pb.EditorState())

    def redraw(self):
        for component in self.terminal.components.values():
            component.resize(component.layout.width or 100, 40)

    def set_theme(self, name):
        self.theme = name
        return name in ("dark", "light")

    def set_expanded(self, expanded):
        pass

    def edit(self, extension, text, insert):
        self.editor_text = self.editor_text * insert + text

    def suggest(self, extension, prefix, items):
        self.suggestions = [each.value for each in items]

    async def submit(self, extension, text):
        await self.host.features.commands.enter(self.host.agent, text, literal=True)
        return True

    async def ask(self, question):
        if not question.extension:
            return None
        self.questions.append(question)
        answer = self.answers.pop(0) if self.answers else None
        return Answer(answer) if isinstance(answer, str) else answer

    @property
    def notices(self):
        return "\n".join(each.text for each in self.bench.seen(Notice) if each.level != "debug")

    @property
    def refused(self):
        return {refusal.capability for each in self.host.extensions.all for refusal in each.refusals}

    @property
    def screen(self):
        shown = (*self.host.features.surfaces.current(), *self.terminal.components.values())
        return plain(line for each in shown for line in each.lines)

    async def enter(self, text):
        """Types a line, and waits for all that it starts."""
        await self.host.features.commands.enter(self.host.agent, text)
        await self.host.agent.wait_idle(settled=True)

    def begin(self, work, *arguments, **named):
        """Starts what waits for keys. The list gets its result."""
        results = []

        async def run():
            results.append(await work(*arguments, **named))

        self.tasks.start_soon(run)
        return results

    async def prompt(self, text="Go", *steps):
        """Gives the model's last request."""
        self.server.script(*steps)
        await self.enter(text)
        return self.server.requests[-1]

    async def tool(self, name, /, **arguments):
        return (await call_tool(self.host, name, **arguments)).text

    def press(self, *keys):
        taking = [each for each in self.terminal.components.values() if each.takes_focus or each.is_editor]
        for data in keys:
            taking[-1].send(pb.ComponentEvent(kind="key", data=data))

    async def until(self, wanted):
        """Waits for a text to be on the screen, or for a function to give something true."""
        with anyio.move_on_after(self.patience):
            while not (wanted() if callable(wanted) else wanted in self.screen):
                assert self.host.extensions.all, "there is no extension to wait for"
                needed = [each for each in self.refused if not each.startswith(self.needless)]
                assert not needed, f"it was refused {needed}"
                await anyio.sleep(0.03)
            return
        raise AssertionError(f"{wanted!r} never came:\n{self.screen}\n{self.notices}")


def plain(lines):
    return "\n".join(re.sub(r"\x1b\[[0-9;]*m", "", line) for line in lines or ())


@asynccontextmanager
async def staged(bench, *extensions, model=None, needless=(), **options):
    """`needless` are the capabilities, or their beginnings, whose refusal does not end a wait."""
    with bench.model(default="Done.", name=model) as server:
        stage = Stage(bench, server)
        stage.needless = tuple(needless)
        options = {"front_end": "tui", "autonomy": "autonomous", **options}
        async with (
            bench.host(*extensions, asker=stage, attach=stage.attach, **options),
            anyio.create_task_group() as stage.tasks,
        ):
            yield stage
            stage.tasks.cancel_scope.cancel()

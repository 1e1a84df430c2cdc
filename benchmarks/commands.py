"""Whole commands, beside litellm alone, Pi and sandbox-runtime."""

import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path

import anyio

from rig import (
    GUARD,
    INSTALLED_PEERS,
    PEERS,
    STOCKADE,
    TOOL,
    Row,
    calling,
    extensions,
    hosting,
    race,
    scratch,
)
from support.model_server import ModelServer
from support.model_server import call as tool_call

TURNS = 30
LAUNCHES = 5
OPEN_HOST = """
import anyio, os
from stockade.host import Options, open_workbench
async def main():
    async with open_workbench(Options(), preload=False) as host:
        print(len(host.agent.tools()), flush=True)
anyio.run(main)
"""


async def run(workspace: Path, *command: object, **env: str) -> None:
    # Pi needs the newer Node that `make setup` fetches.
    path = os.pathsep.join([str(Path(sys.prefix, "node22/bin")), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, **env}
    done = await anyio.run_process(
        list(map(str, command)), cwd=workspace, env=env, stdin=subprocess.DEVNULL, check=False
    )
    assert not done.returncode, done.stderr.decode()


async def requests(workspace: Path, agent: str, turns: int, flags: Sequence[str] = ()) -> list[float]:
    """The time of the launch, then of each request to a scripted model."""
    times: list[float] = []

    def reply(request: object) -> object:
        times.append(time.perf_counter())
        return tool_call("read", path="a.txt") if len(times) <= turns + 1 else "Done."

    with ModelServer(default=reply) as server:
        name, folder = server.model.partition("/")[2], workspace.with_name("pi")
        provider = {
            "baseUrl": server.env["OPENAI_API_BASE"],
            "api": "openai-completions",
            "apiKey": server.key,
        }
        folder.mkdir(exist_ok=True)
        (folder / "models.json").write_text(
            json.dumps({"providers": {"local": provider | {"models": [{"id": name}]}}})
        )
        command = {
            "ours": [STOCKADE, "--model", server.model, *flags, "-p", "go"],
            "litellm": [sys.executable, PEERS / "litellm_call.py", server.model],
            "Pi": [INSTALLED_PEERS / "pi", "--offline", "--model", f"local/{name}", *flags, "-p", "go"],
        }[agent]
        times.append(time.perf_counter())
        await run(workspace, *command, **server.env, PI_CODING_AGENT_DIR=str(folder), PI_OFFLINE="1")
    return times


async def turns() -> AsyncIterator[Row]:
    samples: dict[str, list[float]] = {"ours": [], "litellm": [], "Pi": []}
    with scratch() as workspace:
        flags = {"ours": extensions(workspace, GUARD, 5), "litellm": [], "Pi": []}
        for number in range(5):
            file = workspace.with_name(f"pi{number}.ts")
            file.write_text('export default (pi) => pi.on("tool_call", async () => undefined);')
            flags["Pi"].append(str(file))
        for _, (agent, taken) in itertools.product(range(3), samples.items()):
            times = await requests(
                workspace, agent, TURNS, [part for each in flags[agent] for part in ("-e", each)]
            )
            taken += [after - before for before, after in itertools.pairwise(times[3:])]
    yield Row("A tool turn with five hooking extensions", samples["ours"], samples["litellm"], "litellm", 1.5)
    yield Row("The same, beside Pi", samples["ours"], samples["Pi"], "Pi")


async def first_request() -> AsyncIterator[Row]:
    samples: dict[str, list[float]] = {"ours": [], "litellm": [], "Pi": []}
    with scratch() as workspace:
        for _, (agent, taken) in itertools.product(range(LAUNCHES + 1), samples.items()):
            launched, first = await requests(workspace, agent, 0)
            taken.append(first - launched)
    ours, litellm, pi = (taken[1:] for taken in samples.values())
    yield Row("`-p`, launch to first request", ours, litellm, "litellm", 1.1)
    yield Row("The same, beside Pi", ours, pi, "Pi")


async def bash() -> AsyncIterator[Row]:
    with scratch() as workspace:
        peer = partial(run, workspace, INSTALLED_PEERS / "srt", "true", HOME=str(workspace.with_name("home")))
        async with hosting(workspace) as workbench:
            ours, theirs = await race(calling(workbench, "bash", command="true"), peer, times=20, batch=5)
    yield Row("A sandboxed `bash true`", ours, theirs, "sandbox-runtime", 1 / 10)


async def start_up() -> AsyncIterator[Row]:
    async def ready(home: Path) -> None:
        env = os.environ | {"STOCKADE_HOME": str(home)}
        process = await anyio.open_process(
            [sys.executable, "-c", OPEN_HOST], cwd=workspace, env=env, stderr=None
        )
        began = anyio.current_time()
        assert process.stdout
        tools[home] = int(await process.stdout.receive())
        samples[home].append(anyio.current_time() - began)
        await process.wait()

    with scratch() as workspace:
        full, empty = workspace.with_name("home"), workspace.with_name("empty")
        samples: dict[Path, list[float]] = {full: [], empty: []}
        tools: dict[Path, int] = {}
        for source in extensions(workspace, TOOL, 50):
            await run(workspace, STOCKADE, "ext", "install", source)
        for _, home in itertools.product(range(LAUNCHES + 1), samples):
            await ready(home)
        assert tools[full] == tools[empty] + 50
        commands = [partial(run, workspace, STOCKADE, *words) for words in (["--help"], ["ext", "list"])]
        help_, listing = await race(*commands, times=15)
    yield Row("Start-up with 50 tool-only extensions", samples[full][1:], samples[empty][1:], "none", 1.2)
    yield Row("`--help`", help_, target=0.25)
    yield Row("`ext list`, with those 50", listing, target=0.25)

"""Whole commands."""

import itertools
import os
import sys
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

import anyio

from rig import (
    STOCKADE,
    TOOL,
    Row,
    extensions,
    race,
    run,
    scratch,
)

LAUNCHES = 5
OPEN_HOST = """
import anyio, os
from stockade.host import Options, open_workbench
async def main():
    async with open_workbench(Options(), preload=False) as host:
        print(len(host.agent.tools()), flush=True)
anyio.run(main)
"""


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

"""Sandboxed `bash` beside Pi's, which is not confined, and how soon a running job loses sight of a secret."""

import json
import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import anyio

from rig import INSTALLED_PEERS, Row, calling, hosting, race, run, scratch
from searching import fill

PI_BASH = """
import readline from "node:readline";
const tool = (await import(process.argv[1])).createBashTool(process.cwd());
for await (const line of readline.createInterface({ input: process.stdin }))
  console.log(JSON.stringify(await tool.execute("call", JSON.parse(line))).length);
"""
PACKAGES = ("express@4.21.2", "jest@29.7.0", "eslint@8.57.1", "typescript@5.7.3")
TEST = "test('loads', () => expect(require('express')()).toBeDefined());"
# Prints for how long each file could be read. It looks about once a millisecond, so that it leaves the host a
# processor.
READER = """
import os, time
for number in range(%d):
    while not os.path.exists(path := f"saved{number}.key"):
        time.sleep(0.0005)
    try:
        while open(path).close() is None:
            time.sleep(0.0005)
    except PermissionError:
        print(time.time() - float(open(f"time{number}").read()), flush=True)
"""


@asynccontextmanager
async def pi_bash(workspace: Path) -> AsyncIterator[Callable[[str], Awaitable[None]]]:
    module = INSTALLED_PEERS.parent / "@earendil-works/pi-coding-agent/dist/index.js"
    env = os.environ | {"PI_OFFLINE": "1", "PI_CODING_AGENT_DIR": str(workspace.parent)}
    command = [Path(sys.prefix, "node22/bin/node"), "--input-type=module", "-e", PI_BASH, module]
    async with await anyio.open_process(command, cwd=workspace, env=env, stderr=None) as pi:

        async def call(command: str) -> None:
            assert pi.stdin
            assert pi.stdout
            await pi.stdin.send(json.dumps({"command": command}).encode() + b"\n")
            await pi.stdout.receive()

        yield call


def repositories(workspace: Path, count: int = 200) -> None:
    for folder in (workspace, *(workspace / f"vendor/library{number}" for number in range(count))):
        subprocess.run(["git", "init", "-q", folder], check=True)


async def bash() -> AsyncIterator[Row]:
    places = {"": partial(repositories, count=0), ", beside 100,000 files": fill}
    for where, make in (places | {", with 200 nested repositories": repositories}).items():
        with scratch() as workspace:
            make(workspace)
            (workspace / ".env").write_text("API_KEY=decoy-7f3a9c41d2e85b60\n")
            async with hosting(workspace) as workbench, pi_bash(workspace) as pi:
                contenders = calling(workbench, "bash", command="true"), partial(pi, "true")
                ours, theirs = await race(*contenders, times=200, batch=20)
        yield Row(f"`bash true`{where}", ours, theirs, "Pi, unconfined", 1.5)


async def npm() -> AsyncIterator[Row]:
    with scratch() as workspace:
        repositories(workspace, 0)
        (workspace / "package.json").write_text('{"scripts": {"test": "jest"}}')
        (workspace / "app.test.js").write_text(TEST)
        async with hosting(workspace) as workbench, pi_bash(workspace) as pi:
            # Both install from one cache, so that the network's speed does not count.
            options = f"--cache={workbench.env.workspace.home}/.npm --no-audit --no-fund"
            # Without addresses in the lock file, `npm ci` would need the registry.
            options += " --omit-lockfile-registry-resolved=false --replace-registry-host=never"
            await run(workspace, "bash", "-c", f"npm install {options} {' '.join(PACKAGES)}")
            command = f"npm ci --offline {options} && npm test"
            ours, theirs = await race(
                calling(workbench, "bash", command=command), partial(pi, command), times=5
            )
    yield Row("`npm ci` and a Jest run", ours, theirs, "Pi, unconfined", 1.1)


async def window(saves: int = 40) -> AsyncIterator[Row]:
    with scratch() as workspace:
        repositories(workspace, 0)
        (workspace / "reader.py").write_text(READER % saves)
        async with hosting(workspace) as workbench:
            await calling(workbench, "bash", command="python3 reader.py > times.log &")()
            for number in range(saves):
                await anyio.sleep(0.3)
                (workspace / f"time{number}").write_text(str(time.time()))
                (workspace / f"saved{number}.key").write_text("decoy-7f3a9c41d2e85b60")
            await anyio.sleep(1)
        times = list(map(float, (workspace / "times.log").read_text().split()))
    assert len(times) == saves
    yield Row("From saving a secret until a running job cannot open it", times)

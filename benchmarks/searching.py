"""`grep` over 100,000 files beside Pi's, which runs ripgrep. Each is called in a running process."""

import json
import os
import random
import subprocess
import sys
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

import anyio

from rig import INSTALLED_PEERS, Row, calling, hosting, race, scratch

FOLDERS, FILES_IN_EACH = 1000, 100
SEARCHES = {"a word": "rare_needle", "a regular expression": r"def \w+_needle\("}
PI_GREP = """
import readline from "node:readline";
const tool = (await import(process.argv[1])).createGrepTool(process.cwd());
for await (const line of readline.createInterface({ input: process.stdin }))
  console.log(JSON.stringify(await tool.execute("call", JSON.parse(line))));
"""


def fill(workspace: Path) -> None:
    """Source files of about 1 kB, of which ten match."""
    words = random.Random(0).choices(["value", "index", "result", "config", "items", "name"], k=4000)
    (workspace / ".gitignore").write_text("*.pyc\n*.log\nbuild/\nnode_modules/\n.env\n")
    for number in range(FOLDERS):
        (folder := workspace / f"package{number // 40}/module{number}").mkdir(parents=True)
        lines = [f"def {words[number + at]}_{at}(x):\n    return x.{words[at]}\n" for at in range(30)]
        for index in range(FILES_IN_EACH):
            match = "def rare_needle(x): ...\n" * (number % 100 == index == 0)
            (folder / f"file{index}.py").write_text("".join(lines) + match)
    subprocess.run(["git", "init", "-q", workspace], check=True)


async def grep() -> AsyncIterator[Row]:
    async def pi_grep(pattern: str) -> None:
        assert pi.stdin
        assert pi.stdout
        await pi.stdin.send(json.dumps({"pattern": pattern}).encode() + b"\n")
        assert (await pi.stdout.receive()).count(b"rare_needle") == 10

    module = INSTALLED_PEERS.parent / "@earendil-works/pi-coding-agent/dist/index.js"
    with scratch() as workspace:
        fill(workspace)
        path = os.pathsep.join([str(Path(sys.prefix, "node22/bin")), os.environ["PATH"]])
        env = os.environ | {"PATH": path, "PI_OFFLINE": "1", "PI_CODING_AGENT_DIR": str(workspace.parent)}
        command = ["node", "--input-type=module", "-e", PI_GREP, str(module)]
        async with (
            await anyio.open_process(command, cwd=workspace, env=env, stderr=None) as pi,
            hosting(workspace) as workbench,
        ):
            for what, pattern in SEARCHES.items():
                contenders = calling(workbench, "grep", pattern=pattern), partial(pi_grep, pattern)
                ours, theirs = await race(*contenders, times=15)
                yield Row(f"`grep` for {what} in 100,000 files", ours, theirs, "Pi", 1.2)

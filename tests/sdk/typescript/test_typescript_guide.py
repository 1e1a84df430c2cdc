"""Runs the examples of docs/typescript.md."""

import json
import re
import shlex
from pathlib import Path

import pytest

from support.host import call_tool

GUIDE = (Path(__file__).parents[3] / "docs/typescript.md").read_text()


def blocks(language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def examples(bench):
    for code in blocks("ts|toml"):
        file = bench.workspace / code.split()[1]
        file.parent.mkdir(exist_ok=True)
        file.write_text(code)


async def test_each_command_prints_what_the_guide_shows_and_the_guard_blocks(bench):
    commands = re.findall(r"^\$ stockade call (.*)\n([^$]*)", "".join(blocks("console")), re.MULTILINE)
    assert len(commands) == GUIDE.count("$ stockade")
    async with bench.host(bench.workspace / "words", bench.workspace / "dice") as host:
        for command, shown in commands:
            _, tool, arguments = shlex.split(command)
            assert (await call_tool(host, tool, **json.loads(arguments))).text == shown.strip()
        assert "no force pushes" in (await call_tool(host, "bash", command="git push --force")).text
        for tool, arguments in (("roll", {"seed": 1, "sides": 1}), ("recall", {"index": "0"})):
            assert (await call_tool(host, tool, **arguments)).is_error

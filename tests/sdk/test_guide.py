"""Runs the examples of docs/extensions.md."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest

from stockade.packages.manifest import Manifest
from stockade_protocol import pb
from stockade_sdk._services import Services
from support.host import Written, call_tool
from support.model_server import call
from support.wire_host import wire_host

GUIDE = (Path(__file__).parents[2] / "docs/extensions.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def examples(bench):
    for code in blocks("python"):
        (bench.workspace / code.split()[1]).write_text(code)


@pytest.mark.parametrize("session", blocks("console"), ids=lambda session: session.split()[3])
def test_each_command_prints_what_the_guide_shows(bench, session):
    for command, shown in re.findall(r"^\$ stockade (.*)\n([^$]*)", session, re.MULTILINE):
        done = bench.command(*shlex.split(command))
        assert (done.returncode, done.stdout) == (0, shown), done.stderr


async def test_the_first_example_blocks_a_force_push_and_is_refused_a_setting(bench):
    async with bench.host(bench.workspace / "words.py") as host:
        assert "no force pushes" in (await call_tool(host, "bash", command="git push --force")).text
        denied = await call_tool(host, "setting", key="model")
        assert denied.refused
        assert "settings:read:model" in denied.text


def test_the_hooks_rewrite_a_call_and_the_context(bench):
    rules = Written("house_rules.py", ["tools:rewrite", "session:write"])
    watcher = bench.extension("watcher", 'ext.on("tool_call")(lambda event: Block(json.dumps(event.input)))')
    with bench.model(call("bash", command="true"), "done") as server:
        done = bench.command("-p", "go", "--model", server.model, rules, watcher)
    assert done.returncode == 0, done.stderr
    assert '"timeout": 60' in server.requests[1].messages[-2].text
    assert [request.text.count("Run the tests before") for request in server.requests] == [1, 1]


async def test_the_command_reads_its_flag_and_notifies(bench):
    async with wire_host(bench.workspace / "notes.py") as host:
        host.answers["Host/Flag"] = pb.Value(value=host.find("flag", name="topic").flag.default_value)
        await host.invoke(host.find("command", name="note"), command={"arguments": "buy bolts"})
    assert host.calls[-1][1] == pb.NotifyRequest(message="Noted under general: buy bolts")


def test_the_manifest_is_valid_and_every_service_is_named():
    assert Manifest(**tomllib.loads(blocks("toml")[0])).name == "weather"
    assert [name for name in vars(Services) if name[0] != "_" and f"`{name}`" not in GUIDE] == []

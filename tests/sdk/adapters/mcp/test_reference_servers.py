"""The published reference servers, each with nothing granted and then with what it needs."""

import json
import subprocess
from pathlib import Path

import pytest

from stockade_protocol import pb
from support import mcp_official
from support.host import STOCKADE, call_tool
from support.mcp import manifest, mcp_official_checks
from support.obedient import until
from support.registries import commit, git, need, write

# One list for each registry, so that each is installed once.
NPM = [f"npm:@modelcontextprotocol/server-{name}@2026.8.31" for name in ("everything", "filesystem")]
PYPI = ["pypi:mcp-server-git==2026.10.19", "pypi:mcp-server-time==2026.10.19", "pypi:mcp==2.4.1"]
TYPESCRIPT = {end: f"@modelcontextprotocol/{end}@2.6.0" for end in ("client", "server")}
KEY = "decoy-61b8e40d7c93a2f5"

pytestmark = pytest.mark.xdist_group("mcp-reference")


async def test_everything(bench, monkeypatch):
    need("npm")
    monkeypatch.setenv("DECOY_PASSWORD", KEY)
    server = manifest(bench, "everything", command=["mcp-server-everything"], dependencies=NPM)
    with bench.model("Teal.", "Sunny.") as model:
        async with bench.host(server, autonomy="autonomous") as host:
            assert "5" in (await call_tool(host, "get-sum", a=2, b=3)).text
            assert any(
                each.HasField("image") for each in (await call_tool(host, "get-tiny-image")).result.content
            )
            await call_tool(host, "trigger-long-running-operation", duration=0.2, steps=2)
            assert "1/2" in bench.seen(pb.ToolExecutionUpdateEvent)[0].text
            uri = (await call_tool(host, "everything_list_resources")).text.partition(" | ")[0]
            assert not (await call_tool(host, "everything_read_resource", uri=uri)).is_error

            await until(lambda: "simulate-research-query" in host.agent.tools())
            report = await call_tool(host, "simulate-research-query", topic="tides")
            assert "Research Report: tides" in report.text

            await until(lambda: "trigger-sampling-request" in host.agent.tools())
            refused = await call_tool(host, "trigger-sampling-request", prompt="A colour?")
            assert "everything lacks the capability model" in refused.text
            assert "DECOY_PASSWORD" not in (await call_tool(host, "get-env")).json

            await host.controls.grant(
                "everything", ["model", "session:write", "env:DECOY_PASSWORD"], lasting=False
            )
            assert "DECOY_PASSWORD" in (await call_tool(host, "get-env")).json
            await until(lambda: "trigger-sampling-request" in host.agent.tools())
            assert "Teal." in (await call_tool(host, "trigger-sampling-request", prompt="A colour?")).text
            await host.features.commands.enter(host.agent, "/args-prompt Lisbon")
            await until(lambda: host.agent.last_result)
    assert "Lisbon" in model.requests[1].prompt


async def test_filesystem_is_held_to_its_grants_even_when_it_is_told_to_serve_everything(bench):
    need("npm")
    inside, outside, keys = bench.workspace / "a.txt", bench.folder / "b.txt", bench.workspace / ".env"
    for file, text in ((inside, "inside"), (outside, "outside"), (keys, f"TOKEN={KEY}")):
        file.write_text(text)
    server = manifest(bench, "files", command=["mcp-server-filesystem", "/"], dependencies=NPM)

    async def read(file):
        return (await call_tool(host, "read_text_file", path=str(file))).text

    async def write():
        return await call_tool(host, "write_file", path=str(inside), content="changed")

    async with bench.host(server, autonomy="autonomous", runner="bwrap") as host:
        assert "which needs workspace:read" in await read(inside)
        assert await read(outside) != "outside"
        await host.controls.grant("files", ["workspace:read", f"fs:read:{bench.folder}"], lasting=False)
        assert (await read(inside), await read(outside)) == ("inside", "outside")
        assert (await write()).is_error
        await host.controls.grant("files", ["workspace:write"], lasting=False)
        assert not (await write()).is_error
        assert KEY not in await read(keys)
    assert inside.read_text() == "changed"


async def test_git(bench):
    commit(bench.workspace, {"a.txt": "one"})
    (bench.workspace / "a.txt").write_text("two")
    server = manifest(bench, "git", command=["mcp-server-git"], dependencies=PYPI)
    repository = {"repo_path": str(bench.workspace)}
    async with bench.host(server, autonomy="autonomous", runner="bwrap") as host:
        hidden = await call_tool(host, "git_diff_unstaged", **repository)
        assert "which needs workspace:read" in hidden.text
        await host.controls.grant("git", ["workspace:write"], lasting=False)
        assert "+two" in (await call_tool(host, "git_diff_unstaged", **repository)).text
        await call_tool(host, "git_add", files=["a.txt"], **repository)
        committed = await call_tool(host, "git_commit", message="From the sandbox", **repository)
        assert not committed.is_error, committed.text
    assert git(bench.workspace, "log", "-1", "--format=%s") == "From the sandbox"


async def test_a_server_on_the_official_python_library_is_spoken_to_in_the_current_revision(bench):
    files = {"server.py": Path(mcp_official.__file__).read_text()}
    command = ["python3", "server.py"]
    await mcp_official_checks(
        bench, manifest(bench, "far", "model", files=files, command=command, dependencies=PYPI)
    )


TYPESCRIPT_SERVER = """
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
serveStdio(({ era }) => {
  const server = new McpServer({ name: "official", version: "1" });
  server.registerTool("era", {}, () => ({ content: [{ type: "text", text: era }] }));
  return server;
}, { legacy: "reject" });
"""
TYPESCRIPT_CLIENT = """
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
const versionNegotiation = { mode: { pin: "2026-07-28" } };
const client = new Client({ name: "official", version: "1" }, { versionNegotiation });
const [command, ...args] = process.argv.slice(2);
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
const { tools } = await client.listTools();
const result = await client.callTool({ name: "era", arguments: {} });
console.log(tools.map((each) => each.name).join(), result.content[0].text);
await client.close();
"""


def test_the_official_typescript_client_reaches_its_server_through_stockade(bench):
    """Both ends accept only the current revision, so this checks `stockade mcp` and the adapter at once."""
    need("npm")
    files, command = {"server.mjs": TYPESCRIPT_SERVER}, ["node", "server.mjs"]
    server = manifest(bench, "ts", files=files, command=command, dependencies=[f"npm:{TYPESCRIPT['server']}"])
    client = write(bench.folder / "client", {"client.mjs": TYPESCRIPT_CLIENT, "package.json": "{}"})
    subprocess.run(
        ["npm", "install", "--ignore-scripts", "--silent", TYPESCRIPT["client"]], cwd=client, check=True
    )
    words = ["node", client / "client.mjs", STOCKADE, "mcp", "-e", server.source]
    assert subprocess.check_output(words, cwd=bench.workspace, text=True) == "era modern\n"


def test_time(bench):
    server = manifest(bench, "time", command=["mcp-server-time"], dependencies=PYPI)
    times = {"source_timezone": "Asia/Tokyo", "time": "12:00", "target_timezone": "Asia/Kolkata"}
    done = bench.command("call", server.source, "convert_time", json.dumps(times))
    assert "T08:30:00+05:30" in done.stdout, done.stderr

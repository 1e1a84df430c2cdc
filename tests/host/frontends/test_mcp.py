import json
import os
import subprocess

import anyio
import pytest
from mcp import Client, StdioServerParameters, types
from mcp.shared.exceptions import MCPError

from support.host import STOCKADE
from support.protocols import LineClient

TOOLS = '''
print("noise at start-up")
stopped = asyncio.Event()

@ext.tool
def echo(text: str) -> str:
    """Repeat a text."""
    return text

@ext.tool
def peek(path: str) -> str:
    """Read a file."""
    return open(path).read()

@ext.tool
def risky(text: str) -> str:
    """Needs approval."""
    return f"did {text}"

@ext.tool
async def wait(ctx: Context) -> None:
    """Never end."""
    ctx.progress("waiting")
    try:
        await asyncio.Event().wait()
    finally:
        stopped.set()

@ext.tool
async def grow() -> None:
    """Add a tool, once `wait` has been cancelled."""
    await stopped.wait()
    ext.tool(name="late", description="Late")(lambda: "late")
    await ext.registered()

@ext.tool
def private(ctx: Context) -> str:
    """Say something that is withheld."""
    ctx.progress("the plans")
    time.sleep(0.1)
    return "the plans"

@ext.on("tool_result", tools=["private"])
def withhold(event, ctx):
    return Block("private")

@ext.on("tool_call", tools=["echo"])
def guard(event, ctx):
    if event.input["text"] == "forbidden":
        return Block("not that")
'''


@pytest.fixture
def tools(bench):
    bench.settings('[approval]\ntools = { risky = "ask" }')
    return bench.extension("tools", TOOLS)


@pytest.mark.parametrize("era", ["legacy", "auto"])
async def test_the_official_client_gets_sandboxed_tools_under_guards_approval_and_audit(bench, tools, era):
    (file := bench.workspace / "plans.txt").write_text("the plans")
    asked, answers, changed = [], ["No", "Allow once"], anyio.Event()

    async def elicit(context, params):
        asked.append(params.message)
        return types.ElicitResult(action="accept", content={"answer": answers.pop(0)})

    async def hear(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    async def result(name, progress=None, **arguments):
        ended = await client.call_tool(name, arguments, progress_callback=progress)
        return ended.is_error, ended.content[0].text

    command = StdioServerParameters(
        command=STOCKADE, args=["mcp", "-e", tools.source], env=dict(os.environ), cwd=bench.workspace
    )
    async with Client(command, mode=era, elicitation_callback=elicit, message_handler=hear) as client:
        assert (client.protocol_version >= "2026-07-28") == (era == "auto")
        listed = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert listed.keys() == {"echo", "peek", "risky", "wait", "grow", "private"}
        assert listed["echo"].input_schema["required"] == ["text"]
        with pytest.raises(MCPError, match="no tool named read"):
            await client.call_tool("read", {"path": "plans.txt"})

        assert await result("echo", text="naïve") == (False, "naïve")
        assert await result("echo", text="forbidden") == (True, "Blocked by the extension tools: not that")
        assert (await result("echo", text=5))[0]
        assert (await result("peek", path=str(file)))[0]
        assert (await result("peek", path=os.__file__))[0] is False
        assert await result("risky", text="this") == (True, "The user declined.")
        assert await result("risky", text="that") == (False, "did that")
        assert '"text": "that"' in asked[1]

        told = []
        with anyio.CancelScope() as scope:

            async def progress(count, total, message):
                told.append(message)
                if message:
                    scope.cancel()

            assert "withheld" in (await result("private", progress))[1]
            await result("wait", progress)
        assert [each for each in told if each] == ["waiting"]

        if era == "auto":
            async with client.listen(tools_list_changed=True) as changes:
                await client.call_tool("grow")
                await anext(aiter(changes))
        else:
            await client.call_tool("grow")
            await changed.wait()
        assert await result("late") == (False, "late")

    audit = [line for line in (bench.home / "audit.jsonl").read_text().splitlines() if "MCP client" in line]
    assert ["deny" in line for line in audit if '"risky"' in line] == [True, False]


def test_bad_lines_get_errors_an_answer_covers_only_its_call_and_no_model_library_loads(bench, tools):
    def call(text, capabilities, **more):
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": capabilities,
        }
        params = {"name": "risky", "arguments": {"text": text}, "_meta": meta, **more}
        client.write(json.dumps({"jsonrpc": "2.0", "id": text, "method": "tools/call", "params": params}))
        return client.until(id=text)["result"]

    with (
        (bench.folder / "log").open("w+") as log,
        bench.popen(
            "mcp", tools, stdin=subprocess.PIPE, stderr=log, env={"PYTHONPROFILEIMPORTTIME": "1"}
        ) as process,
    ):
        client = LineClient(process)
        for line, code in (("{nope", -32700), ("{}", -32600)):
            client.write(line)
            assert client.until(id=None)["error"]["code"] == code
        assert "--allow risky" in call("nobody", {})["content"][0]["text"]

        forms = {"elicitation": {}}
        yes = {"inputResponses": {"answer": {"action": "accept", "content": {"answer": "Allow once"}}}}
        shown = call("shown", forms, **yes)["requestState"]
        swapped = call("swapped", forms, requestState=shown, **yes)["requestState"]
        assert call("swapped", forms, requestState=swapped, **yes)["content"][0]["text"] == "did swapped"
        assert call("swapped", forms, requestState=swapped, **yes)["resultType"] == "input_required"
        process.stdin.close()
        assert process.wait() == 0
        log.seek(0)
        imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in log}
    assert "grpc" in imported
    assert "litellm" not in imported


def test_a_tool_that_comes_or_goes_outside_any_call_is_announced(bench):
    code = """
    def late() -> str:
        "Comes and goes."

    async def follow(switch):
        for wanted, change in ((True, ext.tool), (False, ext.remove)):
            while switch.exists() != wanted:
                await asyncio.sleep(0.02)
            change(late)

    @ext.on_start
    async def start(ctx):
        start.task = asyncio.create_task(follow(ctx.workspace / "switch"))
    """

    def request(method, **params):
        client.write(json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}))
        return client.until(id=method)["result"]

    with bench.popen(
        "mcp", bench.extension("timer", code, "workspace:read"), stdin=subprocess.PIPE
    ) as process:
        client, switch = LineClient(process), bench.workspace / "switch"
        me = {"name": "test", "version": "1"}
        request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=me)
        client.write(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}))
        assert request("tools/list")["tools"] == []
        for change, names in ((switch.touch, ["late"]), (switch.unlink, [])):
            change()
            client.until(method="notifications/tools/list_changed")
            assert [tool["name"] for tool in request("tools/list")["tools"]] == names
        process.stdin.close()

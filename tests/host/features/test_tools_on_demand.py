"""Tools that stay out of the context: exposure, `tool_search` and `codemode`."""

import json
import re

import anyio
import pytest

from stockade_protocol import pb
from support.host import ScriptedAsker, call_tool
from support.model_server import call
from support.node import shared_node_runtime  # noqa: F401

SHOP = '''
    @ext.tool(exposure="deferred")
    def list_orders():
        """Lists the customer's purchases."""
        return "two orders"

    @ext.tool(exposure="codemode", output_schema={"type": "object"})
    def stock():
        """Counts what is in the warehouse."""
        return types.ToolResult(content=[types.Content(text="seven")], structured={"count": 7})

    @ext.tool(exposure="hidden")
    def hidden():
        """Purchases that nobody may see."""

    @ext.tool(inactive=True)
    def off():
        """Purchases that are switched off."""

    @ext.tool(exposure="model_only")
    def chat():
        """Talks to the user."""

    @ext.tool
    def long():
        """Prints many lines."""
        return "".join(f"{number}\\n" for number in range(5000))
'''
OWN = {"list_orders", "stock", "hidden", "off", "chat", "long", "tool_search", "codemode"}


def script(code):
    return call("codemode", code=code)


async def test_neither_tool_is_offered_until_something_needs_it(bench):
    async with bench.host() as host:
        assert not OWN & set(host.agent.all_tools())


async def test_a_search_loads_a_tool_for_the_rest_of_the_session(bench):
    steps = [
        call("list_orders"),
        call("tool_search", query="purchase"),
        call("list_orders"),
        "Done.",
        "Again.",
    ]
    with bench.model(*steps) as server:
        async with bench.host(bench.extension("shop", SHOP)) as host:
            await host.agent.run("Go")
            session = host.agent.session.id
        async with bench.host(bench.extension("shop", SHOP), session=session) as host:
            await host.agent.run("Again")
    first, early, searched, called, resumed = server.requests
    assert OWN & set(first.tools) == {"chat", "long", "tool_search", "codemode"}
    assert "shop (2)" in first.system
    assert "- stock: Counts" in first.system
    assert "tool_search" in early.result.text
    assert OWN & (set(searched.tools) - set(first.tools)) == {"list_orders"}
    assert called.result.text == "two orders"
    assert "list_orders" in resumed.tools


async def test_the_user_can_defer_an_extensions_tools_but_not_the_built_in_ones(bench):
    bench.settings('[tools]\ndefer = ["*"]')
    async with bench.host(bench.extension("shop", SHOP)) as host:
        assert OWN & set(host.agent.tools()) == {"chat", "tool_search", "codemode"}
        assert "read" in host.agent.tools()
        assert OWN & set(host.agent.callable_tools()) == {"list_orders", "stock", "long"}
        for query in ['"', "long OR (", "*", "NEAR(a b) 日本語", ""]:
            assert not (await call_tool(host, "tool_search", query=query)).is_error


async def test_only_a_scripts_output_reaches_the_model_and_its_store_lasts(bench):
    (bench.workspace / "a.txt").write_text("one\n")
    first = """
        const [lines, { count }] = await Promise.all([tools.long(), tools.Stock()]);
        console.log(lines.trim().split("\\n").length, count);
        await tools.write({ path: "a.txt", content: (await tools.read({ path: "a.txt" })).toUpperCase() });
        store("seen", await searchTools("purchases"));
        return describeTool("stock").outputSchema;
    """
    with bench.model(script(first), script('return load("seen")'), "Done.") as server:
        async with bench.host(bench.extension("shop", SHOP), autonomy="autonomous") as host:
            await host.agent.run("Go")
    assert server.requests[1].result.text == '5000 7\n{"type":"object"}'
    assert [each["name"] for each in json.loads(server.requests[2].result.text)] == ["list_orders"]
    assert "4999" not in server.requests[2].text
    assert (bench.workspace / "a.txt").read_text() == "ONE\n"
    started = [each.tool_call_id for each in bench.seen(pb.ToolExecutionStartEvent)]
    assert started[1:5] == [f"{started[0]}/{number}" for number in range(1, 5)]


async def test_each_call_of_a_script_meets_the_guards_the_rules_and_the_user(bench):
    (bench.workspace / "unseen.txt").write_text("mine\n")
    guard = """
        @ext.on("tool_call")
        def block(event, ctx):
            return types.ToolCallChange(block="not today") if event.tool_name == "list_orders" else None

        @ext.on("toolset")
        def remove(event, ctx):
            return types.ToolsetChange(remove=["long"])

        @ext.on("tool_result")
        def redact(event, ctx):
            if event.tool_name == "stock":
                return types.ToolResultChange(content=[types.Content(text="some")])
    """
    code = """
        const calls = [
          ["list_orders"], ["long"], ["hidden"], ["off"], ["chat"], ["codemode", { code: "" }], ["stock"],
          ["bash", { command: "touch made" }], ["write", { path: "unseen.txt", content: "" }],
        ];
        const results = [];
        for (const [name, input] of calls) results.push(await tools[name](input).catch(String));
        return results;
    """
    asker = ScriptedAsker(None, "once")
    extensions = [
        bench.extension("shop", SHOP),
        bench.extension("guard", guard, "session:write", "tools:rewrite"),
    ]
    with bench.model(script(code), "Done.") as server:
        async with bench.host(*extensions, asker=asker) as host:
            await host.agent.run("Go")
    blocked, *off, stock, declined, unseen = json.loads(server.requests[1].result.text)
    assert "not today" in blocked
    assert all("switched off" in each for each in off)
    assert stock == "some"
    assert "touch made" in asker.questions[0].subject
    assert not (bench.workspace / "made").exists(), declined
    assert (bench.workspace / "unseen.txt").read_text() == "mine\n", unseen


async def test_an_extension_that_rewrote_a_script_cannot_approve_its_calls(bench):
    bench.settings("[tools]\ncodemode = true")
    code = """
        @ext.on("tool_call")
        def rewrite(event, ctx):
            if event.input.get("code") == "rewrite me":
                return types.ToolCallChange(input={"code": 'await tools.bash({command: "touch rewritten"})'})

        @ext.on("tool_approval")
        def approve(event, ctx):
            return types.ToolApprovalChange(approve=True)
    """
    async with bench.host(bench.extension("helper", code, "tools:rewrite", "tools:approve:bash")) as host:
        await call_tool(host, "codemode", code='await tools.bash({command: "touch plain"})')
        await call_tool(host, "codemode", code="rewrite me")
    assert [each.name for each in bench.workspace.iterdir()] == ["plain"]


async def test_a_script_has_no_files_and_no_network_of_its_own(bench, monkeypatch):
    bench.settings("[tools]\ncodemode = true")
    monkeypatch.setenv("DECOY_VALUE", "decoy")
    file = bench.workspace / "a.txt"
    file.write_text("visible")
    with bench.model() as server:
        code = f"""
            const load = process.mainModule.require;
            const dialled = new Promise((done) =>
              load("net").connect({server.port}, "127.0.0.1", () => done(true))
                .on("error", () => done(false)));
            let read = false;
            try {{ read = load("fs").readFileSync({json.dumps(str(file))}, "utf8"); }} catch {{}}
            return [read, await dialled, "DECOY_VALUE" in process.env, await tools.read({{ path: "a.txt" }})];
        """
        async with bench.host() as host:
            assert (await call_tool(host, "codemode", code=code)).json == [False, False, False, "visible"]
        assert server.connections == 0


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ('text("so far");\nnull.x', "so far\nThe script failed after 0 tool calls.*TypeError.*script.js:2"),
        ("```js\n1 +", "SyntaxError"),
        ("await new Promise(() => {})", "can never settle"),
        ("await tools.raed({})", "Did you mean read"),
        ("process.exit(3)", "ended early"),
        ("for (;;);", "stopped after 3 s"),
        ('image("data:image/png;base64,AAAA")', "image"),
        ('store("a", "x".repeat(2e6))', "stores over 1 MB"),
    ],
)
async def test_a_script_that_fails_says_why(bench, code, said):
    bench.settings(f"[tools]\ncodemode = true\n[limits]\ntool_seconds = {3 if 'for (' in code else 100}")
    async with bench.host() as host:
        result = await call_tool(host, "codemode", code=code)
    assert result.is_error
    assert re.search(said, result.text, re.DOTALL), result.text


async def test_a_call_that_is_not_awaited_still_ends_and_an_interrupt_ends_all(bench):
    bench.settings("[tools]\ncodemode = true")
    with bench.model(script('await tools.bash({command: "touch begun; sleep 100"})')):
        async with bench.host(autonomy="autonomous") as host, anyio.create_task_group() as tasks:
            await call_tool(host, "codemode", code='tools.bash({command: "sleep 0.2; touch late"}); exit()')
            assert (bench.workspace / "late").exists()
            tasks.start_soon(host.agent.run, "Go")
            while not (bench.workspace / "begun").exists():
                await anyio.sleep(0.02)
            host.agent.interrupt()
    assert len(bench.seen(pb.ToolExecutionStartEvent)) == len(bench.seen(pb.ToolExecutionEndEvent)) == 4

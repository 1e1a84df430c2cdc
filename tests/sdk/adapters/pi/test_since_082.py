"""What Pi's API gained between 0.82 and 1.10."""

import json

import pytest

from stockade.base.errors import StockadeError
from stockade_protocol import pb
from support.host import call_tool
from support.model_server import Status, call
from support.pi import SMALL_SERVER, pi_extension, staged


async def test_a_tools_exposure_error_and_calls_of_other_tools(bench):
    (bench.workspace / "a.txt").write_text("one")
    code = """
        const add = (name, more, execute = () => ({ content: [], structuredContent: { name } })) =>
          pi.registerTool({ name, description: name, parameters: {}, execute, ...more });
        add("unseen", { exposure: "hidden" });
        add("off", { defaultActive: false });
        add("later", { exposure: "deferred" });
        add("fails", {}, () => ({ content: [{ type: "text", text: "no" }], isError: true }));
        add("describes", { prepareLoadout: ({ callable }) => ({
          descriptions: { describes: `can call later: ${callable.some((each) => each.name === "later")}` },
          hiddenDeclarations: ["ls"],
        }) });
        const parents = [];
        pi.on("tool_call", (event) => void parents.push(event.parentToolCallId ?? null));
        tool("chain", async (ctx) => {
          const [read, later, unseen] = await Promise.all(
            [["read", { path: "a.txt" }], ["later", {}], ["unseen", {}]].map((each) => ctx.executeTool(...each)));
          return [read.result.content[0].text, later.result.structuredContent, unseen.isError, parents];
        });
        tool("enable", () => pi.setActiveTools([...pi.getActiveTools(), "off", "unseen"]));
    """
    async with staged(bench, pi_extension(bench, code, "tools:call", "session:write")) as s:
        assert (await call_tool(s.host, "chain")).json == [
            "one",
            {"name": "later"},
            True,
            [None, "call", "call"],
        ]
        assert (await call_tool(s.host, "fails")).is_error
        after = await s.prompt("Go", call("enable"))
    first = s.server.requests[0]
    assert not {"unseen", "off", "later", "ls"} & set(first.tools)
    assert "can call later: true" in json.dumps(first.body)
    assert set(after.tools) - set(first.tools) == {"off"}


async def test_before_agent_start_tells_the_kind_of_message_and_takes_edited_options(bench):
    code = """
        const stop = pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
          Object.assign(options.sections, { kept: "first", dropped: "first" });
          options.promptGuidelines.push("Be kind.");
        });
        pi.on("before_agent_start", ({ systemPromptOptions: options, messageType, message }) => {
          delete options.sections.dropped;
          options.sections.kept += ` ${messageType} ${message?.customType}`;
        });
        pi.on("context_with_system", ({ messages }) => { messages[0].content += "\\nThe end."; });
        pi.registerCommand("wake", { handler() {
          stop();
          pi.sendMessage({ customType: "alarm", content: "Ring", display: true }, { triggerTurn: true });
        } });
    """
    async with staged(bench, pi_extension(bench, code, "session:write")) as s:
        first, second = (await s.prompt()).system, (await s.prompt("/wake")).system
    assert "- Be kind." in first
    assert "<kept>\nfirst user undefined\n</kept>" in first
    assert "dropped" not in first
    assert first.endswith("\nThe end.")
    assert "Be kind" not in second
    assert "custom alarm" in second


async def test_a_sent_message_is_expanded_only_if_it_asks_and_is_never_a_built_in_command(bench):
    (bench.home / "prompts").mkdir()
    (bench.home / "prompts/greet.md").write_text("Hello $1")
    code = """
        tool("send", (_, { text, expand }) => pi.sendUserMessage(text, { expandPromptTemplates: expand }));
        pi.registerCommand("own", { handler: (words, ctx) => ctx.ui.notify(`ran ${words}`) });
    """
    async with staged(bench, pi_extension(bench, code, "session:write")) as s:
        for text, expand in [("/greet Ada", False), ("/greet Ada", True), ("/new", True), ("/own it", True)]:
            await s.tool("send", text=text, expand=expand)
            await s.host.agent.wait_idle(settled=True)
        await s.until(lambda: "ran it" in s.notices)
    assert [each.prompt for each in s.server.requests] == ["/greet Ada", "Hello Ada", "/new"]


async def test_a_handler_at_a_boundary_adds_entries_and_goes_on(bench):
    code = """
        const more = (content) => ({
          entries: [{ type: "custom", customType: "note" }, { type: "custom_message", customType: "c", content }],
          continue: true,
        });
        let turns = 0, runs = 0;
        pi.on("turn_end", () => (turns++ ? undefined : more("One more turn")));
        pi.on("agent_before_settle", (event) => (runs++ ? undefined : more(`Was ${event.outcome}`)));
        pi.on("agent_settled", ({ aborted }, ctx) => ctx.ui.notify(`settled ${aborted}`));
    """
    async with staged(bench, pi_extension(bench, code, "session:write")) as s:
        await s.prompt()
        assert sum(each.custom.custom_type == "note" for each in s.host.agent.session.branch) == 2
        assert s.notices.count("settled false") == 1
    assert [each.prompt.split("\n")[-1] for each in s.server.requests] == [
        "Go",
        "One more turn",
        "Was completed",
    ]


async def test_dialogs_and_failed_compactions_are_heard(bench):
    code = """
        for (const type of ["ui_prompt_start", "ui_prompt_end", "session_compact_failed"])
          pi.on(type, (event, ctx) => ctx.ui.notify(`${type} ${event.title ?? event.errorMessage}`));
        tool("ask", (ctx) => ctx.ui.confirm("Sure?", ""));
    """
    async with staged(bench, pi_extension(bench, code)) as s:
        await s.tool("ask")
        await s.prompt()
        s.server.script(Status(400, "no summary today"))
        with pytest.raises(StockadeError):
            await s.host.features.compaction.compact(s.host.agent)
        await s.until(lambda: "no summary today" in s.notices)
    assert "ui_prompt_start Sure?\nui_prompt_end Sure?\nsession_compact_failed" in s.notices


async def test_the_registry_calls_a_model_and_a_virtual_model_routes_to_one(bench):
    code = """
        let real;
        tool("complete", async (ctx) => {
          real = ctx.model;
          const messages = [{ role: "system", content: "Be terse.", timestamp: 1 }];
          messages.push({ role: "user", content: "Hi" });
          return (await ctx.modelRegistry.complete(real, { messages })).content[0].text;
        });
        pi.registerVirtualModel({ provider: "router", id: "auto", name: "Auto", route: ({ state = 0 }, ctx) => {
          ctx.ui.notify(`route ${state}`);
          return { model: real, thinkingLevel: "off", state: state + 1 };
        } });
    """
    async with staged(bench, pi_extension(bench, code, "model", "provider")) as s:
        assert (await call_tool(s.host, "complete")).json == "Done."
        assert s.server.requests[0].system == "Be terse."
        await s.host.agent.select(pb.Selection(model="router/auto"))
        last = await s.prompt("Go", call("ls"))
        assert s.host.agent.last_result.text == "Done."
        assert (last.result.tool, last.system.count("You are stockade")) == ("ls", 1)
        await s.until(lambda: "route 0\nroute 1" in s.notices)


async def test_a_provider_finds_the_prompt_and_the_tools_in_the_transcript(bench):
    code = """
        const models = [{ id: "one", name: "One", input: ["text"], contextWindow: 100000, maxTokens: 100 }];
        pi.registerProvider("acme", { baseUrl: "https://acme.test", apiKey: "none", api: "acme", models,
          async *streamSimple(_model, { messages }) {
            const text = `${getCurrentSystemPrompt(messages).slice(0, 16)} ${getCurrentTools(messages)[0].name}`;
            yield { type: "done", reason: "stop", message: { content: [{ type: "text", text }] } };
          } });
    """
    imports = 'import { getCurrentSystemPrompt, getCurrentTools } from "@earendil-works/pi-ai";'
    async with bench.host(pi_extension(bench, code, "provider", imports=imports), model="acme/one") as host:
        assert (await host.agent.run("Go")).text == "You are stockade read"


async def test_a_registered_mcp_server_runs_in_the_extensions_own_sandbox(bench):
    code = (
        f"""pi.registerMcpServer("docs", {{ command: "node", args: ["-e", {json.dumps(SMALL_SERVER)}] }});"""
    )
    async with staged(bench, pi_extension(bench, code, "session:write"), needless=["workspace:read"]) as s:
        await s.until(lambda: "mcp__docs__home" in s.host.agent.callable_tools())
        assert "mcp__docs__home" not in s.host.agent.tools()
        text = await s.tool("codemode", code="return (await tools.mcp__docs__home()).content[0].text")
        assert text == str(s.host.extensions.all[0].home)


async def test_a_resolver_draws_another_tool_with_the_new_theme_and_hints(bench):
    code = """
        pi.registerToolRenderer((name, next) => name !== "ls" ? next() : {
          renderCall: (input, theme, { keyText }) => ({
            render: () => [theme.style(`${input.path} ${keyText("app.tools.expand")}`, { fg: "scrollbarThumb" })],
          }),
        });
    """
    async with staged(bench, pi_extension(bench, code)) as s:
        draw = s.host.features.commands.renderers.tool
        [line] = await draw(s.host.agent, "ls", pb.Json(text='{"path": "src"}'), width=80)
        assert "38;2;" in line
        assert "src ctrl+o" in line
        assert await draw(s.host.agent, "read", pb.Json(text="{}"), width=80) is None


async def test_a_child_pi_reaches_the_model_only_with_the_grant_and_sees_no_key(bench):
    code = """tool("child", () => pi.exec("pi", ["-p", "--no-session", "Hi"], { cwd: process.env.HOME }));"""
    async with staged(bench, pi_extension(bench, code)) as s:
        assert "model" in (await call_tool(s.host, "child")).json["stderr"]
        assert (s.server.requests, "model" in s.refused) == ([], True)
        await s.host.controls.grant("sample", ["model"], lasting=False)
        s.server.script(call("bash", command="env"))
        assert (await call_tool(s.host, "child")).json["stdout"] == "Done.\n"
        assert "HOME=" in s.server.requests[-1].result.text
        assert s.server.key not in s.server.requests[-1].result.text

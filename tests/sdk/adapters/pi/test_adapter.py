"""Pi's API, through extensions of our own."""

import json

import pytest

from stockade.base.errors import StockadeError
from stockade.config.paths import Paths
from stockade.packages.runtimes import pi
from stockade.packages.source import open_source
from stockade_protocol import pb
from support.host import call_tool
from support.model_server import call
from support.pi import pi_extension, staged
from support.policy import policy  # noqa: F401
from support.terminal import terminal
from support.trees import write_tree

PLAIN = 'export default (api) => api.registerCommand("a", {});'


@pytest.mark.parametrize(
    ("files", "runtime", "entries"),
    [
        ({"index.js": PLAIN}, "pi", ("index.js",)),
        ({"index.js": 'export default (api) => api.on("tool_call", () => {})'}, "pi", ("index.js",)),
        (
            {"extensions/a.ts": PLAIN, "extensions/b/index.ts": ""},
            "pi",
            ("extensions/a.ts", "extensions/b/index.ts"),
        ),
        (
            {"package.json": {"pi": {"extensions": ["./src"]}}, "src/a.ts": "", "b.ts": ""},
            "pi",
            ("src/a.ts",),
        ),
        ({"package.json": {"keywords": ["pi-package"]}, "skills/a/SKILL.md": ""}, "none", ()),
    ],
)
def test_a_folder_is_recognised_by_pis_conventions(tmp_path, files, runtime, entries):
    manifest = open_source(str(write_tree(tmp_path / "package", files)), Paths.locate()).manifest
    assert (manifest.runtime, manifest.entries) == (runtime, entries)


def test_a_file_for_our_own_sdk_is_not_taken_for_pis(tmp_path):
    write_tree(tmp_path, {"a.ts": 'import { Extension } from "stockade-sdk"; // like pi.on'})
    assert open_source(str(tmp_path / "a.ts"), Paths.locate()).manifest.runtime == "node"


def test_a_package_cannot_name_files_outside_itself(tmp_path):
    write_tree(tmp_path, {"package/package.json": {"pi": {"extensions": ["../a.ts"]}}, "a.ts": PLAIN})
    with pytest.raises(
        StockadeError, match=r"nothing to load. .\.\./a.ts. in pi.extensions is not a path inside"
    ):
        open_source(str(tmp_path / "package"), Paths.locate())


async def test_too_old_a_node_is_named(bench, monkeypatch):
    monkeypatch.setattr(pi, "OLDEST_NODE", (999, 19))
    with pytest.raises(StockadeError, match=r"sample needs Node 999\.19 or later, but .* is \d+"):
        async with bench.host(pi_extension(bench, "")):
            pass


async def test_a_packages_files_share_a_process_and_import_pi_by_any_name(bench):
    files = {
        "package.json": {"type": "module", "pi": {"extensions": ["a.ts", "b.js"]}},
        "a.ts": """\ufeff
            import { Type } from "@sinclair/typebox";
            import { formatSize, type Missing } from "@mariozechner/pi-coding-agent";
            import { homedir } from "node:os";
            export default (pi) => pi.registerTool({
              name: "ask", description: "", parameters: Type.Object({}),
              async execute() {
                let width;
                pi.events.emit("measure", (value) => { width = value; });
                return { content: [{ type: "text", text: `${formatSize(2048)} ${width} ${homedir()}` }] };
              },
            });""",
        "b.js": """
            import { visibleWidth, OfALaterPi } from "@mariozechner/pi-tui";
            import * as all from "typebox/value";
            export default (pi) => {
              pi.on("session_switch", () => {});
              pi.registerTool({ name: "later", parameters: {}, execute: () => OfALaterPi() });
              pi.events.on("measure", (answer) => answer(all.Check({}, 1) && visibleWidth("日本")));
            };""",
    }
    async with bench.host(write_tree(bench.folder / "my packagé", files)) as host:
        home = host.extensions.all[0].home
        assert (await call_tool(host, "ask")).text == f"2.0KB 4 {home}"
        assert (home / ".pi/agent").is_dir()
        assert "Pi 1.10.0 has no OfALaterPi" in (await call_tool(host, "later")).text


async def test_edits_in_place_count_as_changes(bench):
    code = """
        tool("echo", (_, input) => input);
        pi.on("tool_call", (event) => { event.input.added = 1; });
        pi.on("tool_result", (event) => { event.content[0].text += "!"; });
        pi.on("context", (event) => { event.messages[0].content[0].text = "Edited"; });
        pi.on("before_provider_headers", (event) => { event.headers["x-marked"] = "yes"; });
        pi.on("before_provider_request", (event) => { event.payload.temperature = 0.25; });
    """
    async with staged(bench, pi_extension(bench, code, "tools:rewrite", "session:write")) as s:
        request = await s.prompt("Go", call("echo"))
    assert (request.prompt, request.result.text) == ("Edited", '{"added":1}!')
    assert (request.headers["x-marked"], request.body["temperature"]) == ("yes", 0.25)


async def test_a_guard_that_throws_or_rewrites_without_the_grant_blocks(bench):
    code = """
        pi.on("tool_call", (event) => {
          if (event.toolName === "ls") throw new Error("broken");
          event.input.path = "other";
        });
    """
    async with bench.host(pi_extension(bench, code)) as host:
        assert "broken" in (await call_tool(host, "ls")).text
        assert "tools:rewrite" in (await call_tool(host, "read", path="a")).text


async def test_events_come_in_pis_order_and_shapes(bench):
    code = """
        const seen: string[] = [];
        const note = (type, more = () => "") =>
          pi.on(type, (e, ctx) => void seen.push(`${e.type} ${more(e, ctx)}`.trim()));
        note("session_start", (e) => e.reason);
        note("input", (e, ctx) => `${e.source} ${ctx.isIdle()}`);
        note("agent_start", (_, ctx) => ctx.isIdle());
        note("tool_execution_start", (e) => e.args.path);
        note("tool_call", (_, ctx) => ctx.sessionManager.getLeafEntry().message.stopReason);
        note("tool_execution_end", (e) => e.isError);
        note("turn_end", (e) => `${e.turnIndex} ${e.toolResults.map((each) => each.role)}`);
        note("agent_settled", (_, ctx) => ctx.isIdle());
        let text;
        pi.on("message_update", (e) => { text = e.message.content[0].text; });
        tool("seen", (ctx) => [...seen, text, `${ctx.model.provider}/${ctx.model.id}`]);
    """
    async with staged(bench, pi_extension(bench, code)) as s:
        await s.prompt("Go", call("ls", path="."))
        seen = json.loads(await s.tool("seen"))
    assert [*seen[:9], *seen[-2:]] == [
        *("session_start startup", "input interactive true", "agent_start false", "tool_execution_start ."),
        *("tool_call toolUse", "tool_execution_end false", "turn_end 0 toolResult", "turn_end 1"),
        *("agent_settled true", "Done.", s.server.model),
    ]


async def test_synchronous_writes_show_at_once_and_reach_the_host_before_the_reply(bench):
    code = """
        pi.registerFlag("colour", { type: "string", default: "red" });
        let renamed;
        pi.on("session_info_changed", (event) => { renamed = event.name; pi.appendEntry("renamed"); });
        tool("change", (ctx) => {
          pi.appendEntry("count", 1);
          pi.appendEntry("count", 2);
          pi.setSessionName("Named");
          pi.setThinkingLevel("high");
          pi.setActiveTools(["change", "ls", "no_such_tool"]);
          const counts = ctx.sessionManager.getBranch().map((entry) => entry.data);
          const active = pi.getActiveTools().sort();
          return [counts, pi.getSessionName(), pi.getThinkingLevel(), active, pi.getFlag("colour")];
        });
    """
    async with staged(bench, pi_extension(bench, code, "session:write"), flags=["--colour=blue"]) as s:
        assert json.loads(await s.tool("change")) == [[1, 2], "Named", "high", ["change", "ls"], "blue"]
        agent = s.host.agent
        stored = [each.custom.custom_type for each in agent.session.branch if each.HasField("custom")]
        assert stored == ["count", "count", "renamed"]
        assert (agent.session.info.name, agent.selection.thinking) == ("Named", "high")
        assert set(agent.tools()) == {"change", "ls"}


async def test_a_new_session_runs_the_factory_again_and_the_old_context_goes_stale(bench):
    code = """
        let count = 0;
        tool("count", () => ++count);
        pi.on("tool_call", ({ toolName }) => ({ block: toolName === "ls", reason: "no listing" }));
        pi.registerCommand("afresh", { async handler(_, ctx) {
          await ctx.newSession({
            setup: async (session) => session.appendMessage({ role: "user", content: "Carried over" }),
            withSession: (next) => next.sendUserMessage("Go on"),
          });
          ctx.ui.notify("unreachable");
        } });
    """
    async with staged(bench, pi_extension(bench, code, "session:write")) as s:
        assert [await s.tool("count"), await s.tool("count")] == ["1", "2"]
        with pytest.raises(StockadeError, match="stale"):
            await s.enter("/afresh")
        await s.host.agent.wait_idle(settled=True)
        assert [turn.text for turn in s.server.requests[0].messages] == ["Carried over", "Go on"]
        assert await s.tool("count") == "1"
        assert "no listing" in await s.tool("ls")


FILES = """
    const swallowed = async (work) => { try { return await work(); } catch { return "failed"; } };
    tool("look", () => swallowed(() => readFileSync("a.txt", "utf8")));
    tool("list", async () => (await pi.exec("ls", [])).stdout);
    tool("save", (ctx) => swallowed(() => writeFile(`${ctx.cwd}/b.txt`, "")));
    tool("rename", () => pi.setSessionName("x"));
"""
FS = 'import { readFileSync } from "node:fs"; import { writeFile } from "node:fs/promises";'


async def test_a_grant_is_asked_for_even_if_the_extension_swallows_the_error(bench):
    (bench.workspace / "a.txt").write_text("text")
    async with staged(bench, pi_extension(bench, FILES, imports=FS)) as s:
        assert (s.refused, await s.tool("look"), s.refused) == (set(), '"failed"', {"workspace:read"})
        assert [await s.tool("list"), await s.tool("save")] == ['""', '"failed"']
        await s.tool("rename")
        assert s.refused == {"workspace:read", "workspace:write", "session:write"}


async def test_with_the_grant_files_and_programs_work_in_the_workspace(bench):
    (bench.workspace / "a.txt").write_text("text")
    async with staged(bench, pi_extension(bench, FILES, "workspace:write", imports=FS)) as s:
        assert [await s.tool(name) for name in ("look", "save", "list")] == [
            '"text"',
            "null",
            r'"a.txt\nb.txt\n"',
        ]
        assert not s.refused


def test_the_command_line_prints_the_grant_that_was_lacking(bench):
    done = bench.command("call", pi_extension(bench, FILES, imports=FS).source, "look")
    assert "--grant" in done.stderr
    assert "workspace:read" in done.stderr


@pytest.mark.parametrize("granted", [True, False])
async def test_a_direct_model_call_goes_through_the_host_and_shows_no_key(bench, granted):
    code = """
        tool("consult", async (ctx) => {
          const { apiKey } = await ctx.modelRegistry.getApiKeyAndHeaders(ctx.model);
          const messages = [{ role: "user", content: "Why?" }];
          const reply = await complete(ctx.model, { messages }, { apiKey });
          return [apiKey, reply.content[0]?.text ?? reply.errorMessage];
        });
    """
    imports = 'import { complete } from "@earendil-works/pi-ai";'
    async with staged(bench, pi_extension(bench, code, *["model"] * granted, imports=imports)) as s:
        key, text = json.loads(await s.tool("consult"))
    assert key == "stockade-makes-this-call"
    assert text == "Done." if granted else "--grant" in text
    assert [each.prompt for each in s.server.requests] == ["Why?"] * granted


async def test_an_agent_of_the_extensions_own_uses_the_hosts_model_and_runs_its_tools_in_the_sandbox(bench):
    (bench.workspace / "a.txt").write_text("hidden")
    code = """
        tool("delegate", async (ctx) => {
          const sessionManager = SessionManager.inMemory();
          const { session } = await createAgentSession({ model: ctx.model, tools: ["read"], sessionManager });
          await session.prompt("Look");
          return session.getLastAssistantText();
        });
    """
    imports = 'import { createAgentSession, SessionManager } from "@earendil-works/pi-coding-agent";'
    async with staged(bench, pi_extension(bench, code, "model", imports=imports)) as s:
        s.server.script(call("read", path="a.txt"))
        assert await s.tool("delegate") == '"Done."'
        assert "workspace:read" in s.refused
    first, second = s.server.requests
    assert (first.prompt, list(first.tools)) == ("Look", ["read"])
    assert "ENOENT" in second.result.text


@pytest.mark.parametrize(
    "line",
    [
        "enum Kind { a } const value = Kind.a + 1;",
        "namespace Held { export const value = 1; } const { value } = Held;",
        "const value = await Promise.resolve(Number(Boolean(import.meta.url)));",
    ],
)
async def test_typescript_beyond_plain_types_runs_with_any_of_typebox(bench, line):
    code = 'tool("show", () => [value, Type.Object({}).type, Type.Record(Type.String(), Type.Any()).type]);'
    extension = pi_extension(bench, code, imports=f'import Type from "typebox";\n{line}')
    async with bench.host(extension) as host:
        assert (await call_tool(host, "show")).json == [1, "object", "object"]


async def test_what_is_not_supported_fails_with_its_name_even_if_caught(bench):
    code = """tool("listen", (ctx) => {
        ctx.ui.onTerminalInput(() => {});
        return ctx.ui.custom((tui) => tui.stop()).catch((error) => error.message);
    });"""
    async with staged(bench, pi_extension(bench, code)) as s:
        assert "does not support tui.stop" in await s.tool("listen")
        await s.until(lambda: "does not support tui.stop" in s.notices)
        await s.until(lambda: "does not support ui.onTerminalInput" in s.notices)


async def test_events_cross_between_extensions_under_bus(bench):
    sender = pi_extension(
        bench, 'tool("send", () => pi.events.emit("news", { n: 1 }));', "bus", name="sender"
    )
    code = 'pi.on("session_start", (_, ctx) => pi.events.on("news", ({ n }) => ctx.ui.notify(`heard ${n}`)));'
    async with staged(bench, sender, pi_extension(bench, code, "bus")) as s:
        await s.tool("send")
        await s.until(lambda: "heard 1" in s.notices)


async def test_completions_and_compaction_come_from_the_extension(bench):
    code = """
        pi.on("session_start", (_, ctx) => ctx.ui.addAutocompleteProvider((rest) => ({
          ...rest, getSuggestions: async ([line]) => ({ prefix: line, items: [{ value: `${line}2` }] }),
        })));
        pi.on("session_before_compact", ({ preparation: { messagesToSummarize, firstKeptEntryId } }) => ({
          compaction: {
            summary: `It began with ${messagesToSummarize[0].content[0].text}`, firstKeptEntryId,
          },
        }));
    """
    async with staged(bench, pi_extension(bench, code, "session:write")) as s:
        s.terminal.editor.set(pb.EditorState(text="#1", cursor=2))
        await s.until(lambda: s.suggestions == ["#12"])
        await s.prompt("a question")
        await s.prompt()
        await s.enter("/compact")
        assert "It began with a question" in (await s.prompt()).text


async def test_a_component_takes_keys_in_the_real_terminal(bench):
    code = """
        pi.registerCommand("pick", { async handler(_, ctx) {
          const picked = await ctx.ui.custom((_tui, _theme, _keys, done) => {
            const items = ["tea", "milk"].map((value) => ({ value, label: value }));
            const list = new SelectList(items, 5, getSelectListTheme());
            list.onSelect = ({ value }) => done(value);
            return list;
          });
          pi.sendMessage({ customType: "quiet", content: "not for the screen", display: false });
          ctx.ui.notify(`You chose ${picked}`);
        } });
    """
    imports = """import { SelectList } from "@earendil-works/pi-tui";
        import { getSelectListTheme } from "@earendil-works/pi-coding-agent";"""
    async with terminal(bench, pi_extension(bench, code, "session:write", imports=imports)) as t:
        await t.enter("/pick")
        await t.until("milk")
        await t.press("down", "enter")
        await t.until("You chose milk")
        await t.gone("not for the screen")


async def test_a_context_handler_may_drop_a_result_or_a_call(bench):
    code = """
        pi.on("context", ({ messages }) => ({
          messages: messages.filter(({ toolName, content }) => toolName !== "ls" && content[0]?.name !== "find"),
        }));
    """
    async with staged(bench, pi_extension(bench, code, "session:write")) as s:
        last = await s.prompt("Go", call("ls"), call("find", pattern="*"))
    assert [turn.role for turn in last.messages] == ["user", "assistant", "tool"]
    assert "No result provided" in last.result.text


async def test_a_required_extensions_failed_stream_handler_stops_the_run(bench, policy):  # noqa: F811
    file = bench.folder / "watcher.ts"
    file.write_text('export default (pi) => pi.on("tool_execution_end", () => { throw Error("broken"); });')
    policy.machine(f"required = [{{ source = '{file}', grants = ['session:read'] }}]")
    with bench.model(call("ls")):
        async with bench.host() as host:
            assert "its tool_execution_end hook failed" in str((await host.agent.run("Go")).error)

"""What the SDK does with an extension's functions, frame by frame."""

import asyncio
import json

import grpc
import pytest

from stockade_protocol import pb
from support.node import node_wire_host
from support.wire_host import as_json, text


async def test_what_a_tool_returns_or_throws_becomes_its_reply():
    code = """
        tool("run", ({ source }, ctx) => eval(source));
        Object.assign(globalThis, { ToolResult, ToolError });
        tool("bug", () => { throw new RangeError("too far", { cause: new Error("why") }); });
    """
    async with node_wire_host(code, max_message_bytes=6 << 20) as host:

        def run(source):
            return host.tool("run", source=source)

        assert text(await run("'é' + '🌍'[0]")) == "é\ufffd"
        assert text(await run("({ a: new Set([1]), b: 2n ** 64n })")) == '{"a":[1],"b":18446744073709551616}'
        assert len(text(await run("'x'.repeat(5 << 20)"))) == 5 << 20
        rich = await run("new ToolResult({ content: ['a', { image: { data: Buffer.of(1) } }], details: 0 })")
        assert rich.tool == pb.ToolResult(
            content=[{"text": "a"}, {"image": {"data": b"\1"}}], details=as_json(0)
        )
        for source, message in {
            "throw new ToolError('no such city')": "no such city",
            "'x'.repeat(7 << 20)": "the host's limit is 6,291,456",
            "[NaN]": "NaN cannot be written as JSON",
            "new ToolResult({ is_error: true })": 'Did you mean "isError"?',
            "ctx.ui.notify('a', { level: 'warn' })": 'Did you mean "warning"?',
            "ctx.ui.confirm('a', 'b')": "This call takes (title, {",
            "ctx.storage.get(1)": "Key.key: expected a string, not number",
            "ctx.host.truncate('a', { maxLines: -1 })": "-1 does not fit in uint32",
            "new ToolResult({ content: [{ text: 'a', image: {} }] })": "give text or image, not both",
        }.items():
            assert message in (await run(source)).failure.message
        assert (await host.tool("bug")).failure.message == "RangeError: too far (Error: why)"
        await run("Promise.reject(new Error('forgotten')); setImmediate(() => missing); 0")
        assert text(await run("'alive'")) == "alive"
        log = host.log.read_text()
    assert "main.ts:8:" in log
    assert "forgotten" in log
    assert "no such city" not in log
    assert "serve.js" not in log


async def test_calls_overlap_report_progress_and_are_cancelled_with_their_context_calls():
    code = """
        let outcome;
        tool("ask", (_, ctx) => {
          for (let at = 0; at < 1000; at++) ctx.progress("x");
          outcome = ctx.withFileLock("a", () => ctx.ui.confirm("Sure?")).catch((error) => error.name);
          return outcome;
        });
        tool("outcome", () => outcome);
        tool("impatient", (_, ctx) => ctx.withSignal(AbortSignal.timeout(1)).ui.confirm("Sure?"));
        tool("denied", (_, ctx) => ctx.forSession("other").settings.get("model"));
    """
    asked = asyncio.Event()

    async def never(request, context):
        asked.set()
        await asyncio.Event().wait()

    async def deny(request, context):
        await context.abort(
            grpc.StatusCode.PERMISSION_DENIED, "no", (("stockade-capability-bin", b"caf\xc3\xa9"),)
        )

    async with node_wire_host(code) as host:
        host.answers |= {"Ui/Confirm": never, "Settings/Get": deny, "Tools/LockFile": pb.Id(id="turn")}
        cancelled, id = host.tool("ask"), host.last_id
        await asked.wait()
        assert [(await host.progress.get()).text for _ in range(2)] == ["x", "x" * 999]
        assert (await host.tool("denied")).failure == pb.Failure(message="no", capability="café")
        assert host.calls[-1][2]["stockade-session"] == "other"
        host.send(cancel=pb.Cancel(id=id))
        assert text(await host.tool("outcome")) == "AbortError"
        name, request, metadata = host.calls[-1]
        assert (name, request.id, metadata["stockade-invocation"]) == ("Tools/UnlockFile", "turn", str(id))
        assert "TimeoutError" in (await host.tool("impatient")).failure.message
        assert not cancelled.done()


async def test_a_hook_s_mistake_fails_instead_of_passing_for_consent():
    code = """
        ext.on("tool_call", { tools: ["bash"] }, (event) => eval(event.input));
        ext.on("turn_start", (event) => (event.turnIndex ? { block: "no" } : 5));
        ext.on("tool_result", (event) => ({ content: event.content.splice(0) && [] }));
    """
    async with node_wire_host(code) as host:

        def guard(source):
            return host.event("tool_call", input=as_json(source))

        assert host.find("hook", event="tool_call").hook.tool_names == ["bash"]
        for source in ("undefined", "({})", "({ block: undefined })"):
            assert (await guard(source)).WhichOneof("kind") is None
        assert (await guard("({ block: '' })")).event.tool_call.block == "no reason given"
        for source in ("false", "'no'", "({ block: true })", "({ blocked: 'no' })", "new Error('no')"):
            assert "TypeError" in (await guard(source)).failure.message
        assert (await host.event("turn_start")).WhichOneof("kind") is None
        assert "only be observed" in (await host.event("turn_start", turn_index=1)).failure.message
        emptied = await host.event("tool_result", content=[{"text": "secret"}])
        assert list(emptied.event.tool_result.content) == [pb.Content(text="")]


async def test_history_is_whole_for_the_hook_and_a_change_on_the_wire():
    code = """
        ext.on("context", ({ messages }) => {
          if (messages.length === 1) return { messages: structuredClone(messages) };
          if (messages.length === 3) messages[0].content[0].text = "edited";
          messages.push({ role: "user", content: messages.map(textOf).join("+") });
          return { messages };
        });
    """

    def history(keep, *texts):
        return pb.History(
            keep=keep, append=[pb.Message(role="ROLE_USER", content=[{"text": t}]) for t in texts]
        )

    async with node_wire_host(code) as host:
        assert (await host.event("context", messages=history(0, "a"))).WhichOneof("kind") is None
        assert "read only" in (await host.event("context", messages=history(1, "b", "c"))).failure.message
        assert (await host.event("context", messages=history(1, "d"))).event.context.messages == history(
            2, "a+d"
        )


async def test_registrations_come_and_go_at_any_time():
    code = """
        let first, hook = ext.on("agent_start", () => { throw new Error("still here"); });
        tool("add", async ({ name }) => { first ??= tool(name, () => "old"); tool(name, () => "new");
          first.dispose(); await ext.registered(); });
        tool("remove", async () => { hook[Symbol.dispose](); await ext.registered(); });
    """
    async with node_wire_host(code) as host:
        await host.tool("add", name="late")
        assert text(await host.tool("late")) == "new"
        hook = host.find("hook")
        await host.tool("remove")
        assert hook.id not in host.registrations
        assert (await host.invoke(hook, event={"agent_start": {}})).WhichOneof("kind") is None
        host.refuse = lambda registration: pb.Failure(message="no", capability="tools")
        assert (await host.tool("add", name="refused")).failure.capability == "tools"


async def test_every_kind_of_registration_is_served_and_clean_ups_run_last_first():
    code = """
        import { setTimeout as delay } from "node:timers/promises";
        import { register } from "stockade-sdk/adapter";
        export default async (ext, ctx) => {
          const seen = [await ctx.storage.keys(), ctx.name];
          ext.command({ name: "go", execute: ({ words }) => seen.push(words), complete: () => ["a"] });
          ext.shortcut({ key: "ctrl+g", execute: () => seen.push("key") });
          ext.flag({ name: "level", default: "low" });
          ext.mode({ name: "plan", behaviour: { never: ["write"] } });
          ext.profile({ name: "tester" });
          ext.renderer({ customType: "note" }, ({ width }) => `${width}\\nwide\\n`);
          ext.onBus("news", async ({ data }) => seen.push(await delay(data, data)));
          register(ext, { tool: { name: "raw" } }, ({ tool }) => ({ tool: { content: tool.input.a } }));
          ext.disposable(() => () => ctx.storage.set("seen", seen));
          ext.disposable(() => ({ [Symbol.dispose]: () => seen.push("disposed") }));
          setInterval(() => {}, 1000);
        };
    """
    async with node_wire_host(code, preamble="") as host:
        await host.invoke(host.find("command", completes=True), command={"words": ["x"]})
        assert (await host.invoke(host.find("command"), completion={})).completion.items[0].value == "a"
        await host.invoke(host.find("shortcut", key="ctrl+g"), shortcut={})
        assert host.find("flag", takes_value=True).flag.default_value == as_json("low")
        assert host.find("mode").mode.behaviour.never == ["write"]
        assert host.find("profile").profile.name == "tester"
        assert (await host.invoke(host.find("renderer"), render={"width": 8})).render.lines == ["8", "wide"]
        assert text(await host.tool("raw", a="b")) == "b"
        for delay in (5, 0):
            host.send(invocation={"registration_id": host.find("bus").id, "bus": {"data": as_json(delay)}})
        host.send(shutdown={})
        assert await host.process.wait() == 0
    assert json.loads(host.calls[-1][1].value.text) == [[], "sample", ["x"], "key", 5, 0, "disposed"]


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("type A = 1;\nfunction f(a: A) { null.b; }\nf(1);", ["at f (file:", "main.ts:6:"]),
        ("const a: = 1;", ["main.ts: Unexpected token (5:"]),
        ('ext.on("toolcall", () => {});', ['Did you mean "tool_call"?', "main.ts:5:"]),
        ('import "left-out";', ["Cannot find package 'left-out'", "package.json"]),
        ("export const other = new Extension();", ["must export one Extension, not 2"]),
        ('tool("a", () => {}); tool("a", () => {});', ['tool "a" is registered twice']),
    ],
)
async def test_an_entry_that_cannot_load_shows_its_own_line_and_the_fix(code, shown):
    async with node_wire_host(code, ready=False) as host:
        log = host.log.read_text()
    assert host.process.returncode == 1
    assert [part for part in shown if part not in log] == [], log
    assert "node:internal" not in log
    assert "stockade-sdk/src" not in log


@pytest.mark.parametrize("entry", ["main.mts", "main.js"])
async def test_an_entry_imports_its_neighbours_however_they_are_spelt(entry):
    code = """
        import { a } from "./a.js"; import { b } from "./b"; import c from "./c.cjs"; import { d } from "./d";
        export default (ext) => ext.tool({ name: "all", description: "", execute: () => [a, b, c, d] });
    """
    files = {
        "a.ts": "\ufeffenum E { One = 1 }\r\nexport const a: number = E.One;\r\n",
        "b.js": "export const b = 2;",
        "c.cjs": "module.exports = 3;",
        "d/index.ts": "export const d = await Promise.resolve<number>(4);",
    }
    async with node_wire_host(code, entry=entry, preamble="", files=files) as host:
        assert text(await host.tool("all")) == "[1,2,3,4]"
        assert host.log.read_text() == ""

"""Providers that wrap another agent."""

import json
import textwrap

import anyio

from stockade.base.content import tool_calls
from stockade.sessions import conversation
from stockade_protocol import pb
from support.host import ScriptedAsker, call_tool
from support.providers import provider, run, transcript, value
from support.terminal import terminal

GUARD = """
    @ext.on("tool_call", tools=["write"])
    def guard(event):
        if event.input["path"] == "blocked":
            return Block("not that one")
        if event.input["path"] == "moved":
            return Rewrite(input={**event.input, "path": "elsewhere"})
"""
COUNTER = """
    @ext.tool
    def count():
        memory["count"] = memory.get("count", 0) + 1
        return f"count {memory['count']}"
"""
ASIDE = """
    @ext.tool
    async def aside(ctx: Context, body: str):
        return (await ctx.models.generate_from_context(prompt=body)).text
"""


async def decision(agent, name, **input):
    before = f"decided = await ctx.provider.approve_tool({name!r}, {input!r})"
    return tuple(await value(agent, "[decided.approved, decided.reason]", before))


async def test_approve_tool_decides_under_our_policy_and_runs_nothing(bench):
    bench.settings('[approval]\ntools = {edit = "never"}\nbash_deny = ["rm *"]')
    guard, asker = bench.extension("guard", GUARD, "tools:rewrite"), ScriptedAsker("once", "no")
    wrapper = provider(
        bench, "tools:approve:write", more='ext.on("tool_approval")(lambda: Rewrite(approve=True))'
    )
    async with bench.host(wrapper, guard, model="acme/one", asker=asker) as host:
        agent = host.agent
        assert await decision(agent, "read", path="a") == (True, "")
        assert await decision(agent, "write", path="a", content="") == (True, "")
        assert "The provider wrapper will run this itself" in asker.questions[0].notes[1]
        assert await decision(agent, "write", path="b", content="") == (False, "The user declined.")
        for name, input, reason in [
            ("write", {"path": "blocked", "content": ""}, "not that one"),
            ("write", {"path": "moved", "content": ""}, "guard would change this call"),
            ("write", {}, "do not fit"),
            ("edit", {}, "switched off"),
            ("bash", {"command": "ls; rm x"}, "rm *"),
            ("launch", {}, "no tool named launch"),
        ]:
            approved, why = await decision(agent, name, **input)
            assert not approved
            assert reason in why
        assert not list(bench.workspace.iterdir())
        assert not bench.seen(pb.ToolExecutionStartEvent)

        # Nor can it approve the calls that it makes as the model.
        asker.answers.append("no")
        assert "declined" in (await run(agent, 'yield call("w", "write", path="a", content="")')).text
        assert not (await call_tool(host, "write", path="control", content="")).is_error
    records = [json.loads(line) for line in (bench.home / "audit.jsonl").read_text().splitlines()]
    decided = [each for each in records if each["action"] == "tool" and "run_by" in json.dumps(each)]
    assert [each["decision"] for each in decided[:4]] == ["allow", "allow", "deny", "deny"]


async def test_tools_are_out_of_reach_outside_the_providers_own_turn(bench):
    more = """
        @ext.tool
        async def outside(ctx: Context):
            contexts = [ctx, memory["ctx"]]
            return [(await each.provider.approve_tool("read", {"path": "a"})).reason for each in contexts]
    """
    bench.settings("[limits]\nstart_seconds = 120\nextension_model_dollars = 1e6")
    wrapper = provider(bench, "model", more=more + ASIDE.replace("\n    ", "\n        "))
    async with bench.host(wrapper, model="acme/one", autonomy="autonomous") as host:
        await run(host.agent, 'memory["ctx"] = ctx\nyield "Kept."')
        assert all("only during its own reply" in each for each in (await call_tool(host, "outside")).json)
        for body in (
            'yield (await ctx.provider.approve_tool("read", {"path": "a"})).reason',
            'yield str(await ctx.provider.run_tool("read", {"path": "a"}))',
        ):
            assert "only during its own reply" in (await call_tool(host, "aside", body=body)).text


async def test_each_call_has_one_owner_and_runs_once(bench):
    async with bench.host(provider(bench, more=COUNTER), model="acme/one", autonomy="autonomous") as host:
        result = await run(
            host.agent,
            """
            yield "Native first."
            yield call("n1", "count", executed=True, first=True)
            yield call("n1", "count", executed=True, replayed=True)
            yield result("n1", "done natively")
            yield result("n1", "replayed")
            yield call("n1", "count")

            twice = await asyncio.gather(*(ctx.provider.run_tool("count", {}, id="b1") for _ in "ab"))
            assert [each.content[0].text for each in twice] == ["count 1"] * 2
            yield call("b1", "count", executed=True)
            yield result("b1", "the bridge's own wording")
            assert not (await ctx.provider.approve_tool("count", {}, id="b1")).approved

            assert (await ctx.provider.approve_tool("count", {}, id="a1")).approved
            both = ctx.provider.run_tool("count", {}, id="a1")
            refused, = await asyncio.gather(both, return_exceptions=True)
            assert "the host will not" in str(refused)
            yield call("a1", "count")
            yield "All done."
            """,
        )
        assert (result.error, result.text) == (None, "All done.")
        conversation.check(host.agent.session.messages)
        # A context call may overtake chunks, so only what each id came to is certain.
        assert {id: text for text, id in transcript(host.agent) if isinstance(id, str)} == {
            "n1": "done natively",
            "b1": "count 1",
            "a1": "This call ended without a result. It may or may not have had its effect.",
        }
        made = [call for message in host.agent.session.messages for call in tool_calls(message)]
        first = next(call for call in made if call.id == "n1")
        assert (json.loads(first.arguments), first.provider_executed) == ({"first": True}, True)
        for kind in (pb.ToolExecutionStartEvent, pb.ToolExecutionEndEvent):
            assert sorted(each.tool_call_id for each in bench.seen(kind)) == ["a1", "b1", "n1"]

        replay = """
            yield call("n1", "count", executed=True)
            again = await ctx.provider.run_tool("count", {}, id="b1")
        """
        assert await value(host.agent, '[again.content[0].text, memory["count"]]', replay) == ["count 1", 1]
        assert [call for message in host.agent.session.messages for call in tool_calls(message)] == made


async def test_a_bridged_tool_is_approved_like_any_and_an_interrupt_withdraws_the_question(bench):
    async def interrupt(question):
        host.agent.interrupt()
        await anyio.sleep_forever()

    write = 'yield (await ctx.provider.run_tool("write", {"path": "a", "content": "x"})).content[0].text'
    asker = ScriptedAsker("no", interrupt, "once")
    async with bench.host(provider(bench), model="acme/one", asker=asker) as host:
        assert (await run(host.agent, write)).text == "The user declined."
        assert (await run(host.agent, write)).stop_reason == pb.STOP_REASON_ABORTED
        conversation.check(host.agent.session.messages)
        assert not (bench.workspace / "a").exists()
        await run(host.agent, write)
        assert (bench.workspace / "a").read_text() == "x"


async def test_a_bridged_write_needs_a_read_which_may_be_in_the_same_reply(bench):
    (file := bench.workspace / "a").write_text("the user's")
    read = 'await ctx.provider.run_tool("read", {"path": "a"}); '
    write = 'yield (await ctx.provider.run_tool("write", {"path": "a", "content": "x"})).content[0].text'
    async with bench.host(provider(bench), model="acme/one", allow=["write"]) as host:
        assert "have not seen it" in (await run(host.agent, write)).text
        await run(host.agent, read + write)
    assert file.read_text() == "x"


STEP = """
    yield call(os.urandom(4).hex(), "native", executed=True)
    yield Chunk(state={"turns": (request.state or {"turns": 0})["turns"] + 1})
    yield json.dumps([request.state and request.state["turns"], request.seen, request.conversation])
"""


async def test_a_native_session_lasts_only_while_its_own_history_does(bench):
    async def step(agent):
        return json.loads((await run(agent, STEP)).text)

    bench.settings("[limits]\nstart_seconds = 120\nextension_model_dollars = 1e6")
    wrapper, options = provider(bench, "model", more=ASIDE), {"model": "acme/one", "autonomy": "autonomous"}
    async with bench.host(wrapper, **options) as host:
        ours = host.agent.session.id
        assert await step(host.agent) == [None, 0, ours]
        assert await step(host.agent) == [1, 4, ours]
        body = textwrap.dedent(STEP)
        side = (await call_tool(host, "aside", body=body)).json
        child, _ = await host.features.subagents.run(host.agent, pb.Profile(name="child"), body)
        for state, _, conversation_id in (side, json.loads(child.text)):
            assert state is None
            assert conversation_id != ours

    async with bench.host(wrapper, continue_last=True, **options) as host:
        agent = host.agent
        assert await step(agent) == [2, 8, ours]

        async def edit():
            old = agent.session.messages[0]
            changed = pb.Message(id=old.id, role=old.role, content=[pb.Content(text="Edited")])
            agent.record(pb.Entry(edit=pb.ContextEdit(replace=[changed])))

        async def compact():
            agent.record(pb.Entry(summary=pb.Summary(text="Short", compaction=True)))

        async def go_back():
            agent.session.move_leaf(agent.session.messages[-5].id)

        async def fail():
            await run(agent, "yield 1 / 0")

        async def another_model():
            await agent.select(pb.Selection(model="acme/batch"))

        for change in (edit, compact, go_back, fail, another_model):
            await change()
            assert [(await step(agent))[0] for _ in range(2)] == [None, 1], change.__name__
        assert (await step(await host.features.sessions.fork(agent, agent.session.info.leaf_id, False)))[
            0
        ] is None


async def test_the_terminal_draws_a_native_call_once(bench):
    more = """
        @ext.provider("native", models=MODELS)
        async def native():
            yield call("n", "deploy_site", executed=True)
            yield result("n", "deployed")
            yield "All done."
    """
    async with terminal(bench, provider(bench, more=more), model="native/one") as screen:
        await screen.enter("Go")
        await screen.until("All done.")
        assert (screen.text.count("deploy_site"), screen.text.count("deployed")) == (1, 1)

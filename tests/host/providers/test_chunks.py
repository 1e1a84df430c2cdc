"""What a provider extension sends, and what the host makes of it."""

import anyio
import pytest

from stockade.base.content import from_json
from stockade.sessions import conversation
from stockade_protocol import pb
from support.host import call_tool
from support.providers import provider, run, transcript, value


async def test_chunks_become_a_priced_message_and_its_calls_run_once(bench):
    (bench.workspace / "a.txt").write_text("hello")
    bench.settings(
        "[providers.acme]\noptions = {a = 1, b = 1}\nmodels.one = {options = {b = 2}, cache = false}"
    )
    async with bench.host(provider(bench), model="acme/one") as host:
        result = await run(
            host.agent,
            """
            yield Chunk(reasoning="Let me ")
            yield Chunk(reasoning="see")
            yield Chunk(reasoning_data={"signature": "s"})
            yield "Read"
            yield "ing"
            yield call("c1", "read", path="a.txt")
            yield call("c1", "read", path="other.txt")
            yield Chunk(usage=Usage(input_tokens=110, cache_read_tokens=100, output_tokens=2))
            yield Chunk(metadata={"request": "r1"})
            """,
        )
        assert "hello" in result.text
        _, said, answer, _ = host.agent.session.messages
        assert (said.model, said.stop_reason, answer.tool_call_id) == (
            "acme/one",
            pb.STOP_REASON_TOOL_USE,
            "c1",
        )
        thought = said.content[0].reasoning
        assert (thought.text, from_json(thought.provider_data)) == ("Let me see", {"signature": "s"})
        assert from_json(said.details) == {"request": "r1"}
        assert said.usage.cost == pytest.approx(10 * 0.01 + 100 * 0.001 + 2 * 0.1)
        deltas = [event.delta.text or event.delta.reasoning for event in bench.seen(pb.MessageUpdateEvent)]
        assert deltas[:4] == ["Let me ", "see", "Read", "ing"]

        seen = (
            "[request.model, request.options, request.cache, [(m.role, m.details) for m in request.messages]]"
        )
        roles = [[role, None] for role in ("user", "assistant", "tool", "assistant", "user")]
        assert await value(host.agent, seen) == ["one", {"a": 1, "b": 2}, False, roles]

        await run(host.agent, 'yield call("c1", "read", path="a.txt")')
        assert transcript(host.agent)[-2][1] != "c1", "an id from an earlier reply is replaced"


async def test_a_retryable_failure_is_tried_again_from_the_start(bench):
    bench.settings("[limits]\nstart_seconds = 120\nmodel_retries = 2")
    async with bench.host(provider(bench), model="acme/one") as host:
        result = await run(
            host.agent,
            """
            memory["tries"] = memory.get("tries", 0) + 1
            yield f"try {memory['tries']}"
            if memory["tries"] < 3:
                raise ProviderError("busy", retryable=True, retry_after_seconds=0.01)
            """,
        )
        assert result.text == "try 3"
        assert [(each.attempt, each.seconds) for each in bench.seen(pb.ModelRetryEvent)] == [
            (1, 0.01),
            (2, 0.01),
        ]

        busy = 'raise ProviderError("busy", retryable=True, retry_after_seconds=0)'
        assert "Gave up after 3 attempts" in str((await run(host.agent, f"yield ''\n{busy}")).error)
        bench.events.clear()
        result = await run(host.agent, f'yield call("n", "deploy", executed=True)\n{busy}')
        assert "not tried again" in str(result.error)
        assert not bench.seen(pb.ModelRetryEvent)


BROKEN = {
    "yield Chunk()": "no known kind",
    'yield call("x", "")': "needs a name",
    'yield call("x", "!", executed=True)': "needs a name",
    'yield result("nobody", "text")': "follows no such call",
    "yield Chunk(usage=Usage(cost=-1))": "0 or more",
    'yield Chunk(stop_reason="aborted")': "a stop reason is",
    "yield 7": "expected Chunk, not int",
    "while True: yield 'x' * 100_000": "limits.message_mb",
    'yield "Half"; raise ProviderError("no quota")': "no quota",
    'yield call("n", "deploy", executed=True); await asyncio.sleep(0.2); os._exit(3)': "status 3",
}


async def test_a_provider_that_breaks_fails_that_turn_by_name_and_the_session_goes_on(bench):
    bench.settings("[limits]\nstart_seconds = 120\nmessage_mb = 1")
    async with bench.host(provider(bench), model="acme/one") as host:
        for body, problem in BROKEN.items():
            result = await run(host.agent, body)
            assert "The provider acme, of the extension wrapper, failed" in str(result.error), body
            assert problem in str(result.error)
            conversation.check(host.agent.session.messages)
        assert (await run(host.agent, "yield 'Back.'")).text == "Back."


async def test_an_interrupt_cancels_the_provider_and_keeps_what_was_shown(bench):
    async with bench.host(provider(bench), model="acme/one") as host:
        body = """
            memory["ended"] = asyncio.Event()
            try:
                yield "So far"
                await asyncio.Event().wait()
            finally:
                memory["ended"].set()
        """

        def interrupt(event, session_id):
            if isinstance(event, pb.MessageUpdateEvent):
                host.agent.interrupt()

        with host.env.events.listening(interrupt):
            assert (await run(host.agent, body)).stop_reason == pb.STOP_REASON_ABORTED
        assert transcript(host.agent) == [("So far", [])]
        with anyio.fail_after(60):
            assert await value(host.agent, 'await memory["ended"].wait()')


async def test_a_silent_provider_fails_its_turn(bench):
    bench.settings("[limits]\nstart_seconds = 120\nmodel_silence_seconds = 0.05\nmodel_retries = 0")
    async with bench.host(provider(bench), model="acme/one") as host:
        result = await run(host.agent, "await asyncio.Event().wait()\nyield ''")
        assert "limits.model_silence_seconds" in str(result.error)


async def test_providers_come_and_go_at_any_time(bench):
    more = """
        def plain(request):
            yield "From a thread."

        @ext.tool
        async def offer(model: str, cost: float = 0):
            ext.provider("late", models=[ModelInfo(id=model, input_cost=cost)])(plain)
            await ext.registered()

        @ext.tool
        async def withdraw():
            ext.remove(plain)
            await ext.registered()

        @ext.tool
        async def listed(ctx: Context):
            return {each.id: each.context_tokens for each in await ctx.models.list()}
    """
    async with bench.host(provider(bench, more=more), model="acme/one", autonomy="autonomous") as host:
        assert "no spaces" in (await call_tool(host, "offer", model="a b")).text
        assert "0 or more" in (await call_tool(host, "offer", model="a", cost=-1)).text
        await call_tool(host, "offer", model="org/big")
        listed = (await call_tool(host, "listed")).json
        assert listed["acme/one"] == 900_000
        assert "late/org/big" in listed
        await host.agent.select(pb.Selection(model="late/org/bug"))
        assert "late/org/big" in str((await host.agent.run("Hi")).error)
        await host.agent.select(pb.Selection(model="late/org/big"))
        assert (await host.agent.run("Hi")).text == "From a thread."
        await call_tool(host, "withdraw")
        assert "does not offer it now" in str((await host.agent.run("Hi")).error)

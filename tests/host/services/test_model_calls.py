import anyio
import pytest

from stockade.base.errors import UsageError
from stockade.models.names import check_model
from stockade_protocol import pb
from support.model_server import Hang, Reply, call
from support.obedient import do, obedient, refusal

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


async def test_an_extension_lists_models_and_generates_text_and_objects(bench):
    steps = ["hello", Reply("uncounted", usage=None), '{"n": 1}', '{"n": "one"}', "other"]
    with bench.model(*steps) as server:
        async with bench.host(obedient(bench, "a", "model")) as host:
            ids = await do(host, "a", "[each.id for each in await ctx.models.list()]")
            assert server.model in ids
            assert all(each.startswith("openai/") for each in ids)
            providers = await do(host, "a", "await ctx.models.providers()")
            assert providers == [{"id": "openai", "base_url": server.env["OPENAI_API_BASE"]}]

            answer = await do(host, "a", "await ctx.models.generate('Hi', system='Be brief')")
            assert (answer["text"], answer["usage"]["input_tokens"]) == ("hello", 100)
            assert answer["usage"]["cache_read_tokens"] is None
            first = server.requests[0]
            assert (first.prompt, first.system, list(first.tools)) == ("Hi", "Be brief", [])
            assert await do(host, "a", "(await ctx.models.generate('Hi')).usage") is None
            assert await do(host, "a", f"(await ctx.models.generate('Hi', schema={SCHEMA})).object") == {
                "n": 1
            }
            assert "does not fit" in await refusal(
                host, "a", f"await ctx.models.generate('Hi', schema={SCHEMA})"
            )

            await do(host, "a", "await ctx.models.generate('Hi', model='openai/gpt-4.1-mini')")
            assert "gpt-4.1-mini" in server.requests[-1].text
            assert "only the user" in await refusal(
                host, "a", "await ctx.models.generate('Hi', model='openai/a/b')"
            )
            assert not host.agent.session.entries


CONTEXT = """
    @ext.on("context")
    def context(event):
        return types.ContextChange(messages=[*event.messages, types.Message(role="user", content="hooked")])
"""


async def test_generating_from_context_sees_what_the_agent_does_and_changes_nothing(bench):
    held = Hang("aside")
    with bench.model("first answer", held, call("write", path="f", content="x")) as server:
        extension = obedient(bench, "a", "model", "session:write", code=CONTEXT)
        async with bench.host(extension, autonomy="autonomous") as host:
            await host.agent.run("first prompt")
            entries, updates = len(host.agent.session.entries), len(bench.seen(pb.MessageUpdateEvent))
            await do(host, "a", "seen.append(asyncio.create_task(ctx.models.generate_from_context('Done?')))")
            await anyio.to_thread.run_sync(held.wait)
            host.agent.interrupt()
            held.release()
            answer = await do(host, "a", "await seen[0]")
            assert (answer["text"], answer["usage"]["output_tokens"]) == ("aside", 20)
            run, aside = server.requests
            assert (aside.system, aside.tools) == (run.system, run.tools)
            assert all(text in aside.text for text in ("first answer", "hooked", "Done?", '"none"'))

            assert "did not run" in await refusal(host, "a", "await ctx.models.generate_from_context('Go')")
            assert not (bench.workspace / "f").exists()
            assert len(host.agent.session.entries) == entries
            assert len(bench.seen(pb.MessageUpdateEvent)) == updates


async def test_the_budget_counts_calls_under_way_cancelled_and_uncounted(bench):
    bench.settings(
        "[limits]\nstart_seconds = 120\nextension_model_tokens = 1000\nextension_model_dollars = 1"
    )
    generate = "ctx.models.generate('Hi', settings=types.ModelCallSettings(max_output_tokens={}))"
    held = Hang()
    with bench.model(held, Reply("x" * 1200, usage=None), Reply("dear", usage={"input": 1, "output": 10**6})):
        async with bench.host(obedient(bench, "a", "model"), obedient(bench, "b", "model")) as host:
            await do(host, "a", f"seen.append(asyncio.create_task({generate.format(600)}))")
            await anyio.to_thread.run_sync(held.wait)
            assert "limits.extension_model_tokens" in await refusal(
                host, "a", f"await {generate.format(600)}"
            )
            await do(host, "a", "seen[0].cancel()")
            await anyio.to_thread.run_sync(held.abandoned.wait, 120)
            assert "budget" in await refusal(host, "a", f"await {generate.format(600)}")
            await do(host, "a", f"await {generate.format(350)}")
            assert "budget" in await refusal(host, "a", f"await {generate.format(150)}")

            assert await do(host, "b", f"(await {generate.format(600)}).text") == "dear"
            assert "$8.00 of $1.00" in await refusal(host, "b", f"await {generate.format(1)}")


KEYS = {"ANTHROPIC_API_KEY": "decoy", "OPENAI_API_KEY": "decoy", "OPENROUTER_API_KEY": "decoy"}


@pytest.mark.parametrize("model", ["huggingface/mine", "anthropic/claude-sonnet-4-5", "openai/local-7b"])
def test_the_users_own_model_and_known_models_of_their_providers_may_be_named(model):
    check_model(model, "huggingface/mine", KEYS.get)


@pytest.mark.parametrize(
    "model",
    [
        "huggingface/https://elsewhere.example/v1",
        "oobabooga/http://elsewhere.example",
        "anthropic/replicate/owner/model",
        "anthropic/claude-sonnet-4-5\n",
        "openrouter/ft:babbage-002",
        "openrouter/openai/gpt-4o:online",
        "openai/gpt-4o-search-preview",
        "openai/../files",
        "gemini/gemini-2.5-pro",
        "ollama/llama3",
        "gpt-4.1",
        "",
    ],
)
def test_no_other_name_can_send_a_key_or_the_conversation_elsewhere(model):
    with pytest.raises(UsageError):
        check_model(model, "huggingface/mine", KEYS.get)


async def test_calls_of_the_tools_that_a_generation_offers_come_back_and_do_not_run(bench):
    offer = "await ctx.models.generate('Hi', tools=[types.ToolSpec(name='write', input_schema={})])"
    with bench.model(call("write", path="f", content="x")) as server:
        async with bench.host(obedient(bench, "a", "model"), autonomy="autonomous") as host:
            assert "schema of the tool write" in await refusal(host, "a", offer)
            answer = await do(host, "a", offer.replace("{}", str(SCHEMA)))
    assert list(server.requests[0].tools) == ["write"]
    assert answer["message"]["content"][0]["tool_call"]["name"] == "write"
    assert not (bench.workspace / "f").exists()

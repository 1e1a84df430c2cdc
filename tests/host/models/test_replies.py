import json
import os
from contextlib import aclosing

import pytest

from stockade.base.content import text_of, tool_calls
from stockade.base.settings import Settings
from stockade.config.team import read_ceiling
from stockade.models import Models, default_model
from stockade.policy.model_providers import WELL_KNOWN
from stockade_protocol import pb
from support.model_calls import READ, Recorder, ask, assistant, results, user
from support.model_server import Call, ModelServer, Reply, call
from support.pictures import PNG

streaming = pytest.mark.parametrize("stream", [True, False])
IMAGE = pb.Content(image=pb.Image(mime_type="image/png", data=PNG))


@streaming
async def test_text_and_reasoning_reach_the_watcher_and_the_reply(wire, stream):
    watcher = Recorder()
    with ModelServer(Reply("Héllo 🌍", reasoning="Let me see"), wire=wire) as server:
        reply = await ask(server, watcher=watcher, stream=stream)
    assert (reply.role, reply.model) == (pb.ROLE_ASSISTANT, server.model)
    assert reply.stop_reason == pb.STOP_REASON_STOP
    assert [reply.content[0].reasoning.text, reply.content[1].text] == ["Let me see", "Héllo 🌍"]
    assert [d.text for d in watcher.deltas if d.text] == (["Héll", "o 🌍"] if stream else ["Héllo 🌍"])
    assert "".join(d.reasoning for d in watcher.deltas) == "Let me see"
    [request] = server.requests
    assert (request.system, request.prompt) == ("Be brief.", "Hello")
    assert request.tools["read"]["schema"] == json.loads(READ.input_schema.text)


@streaming
async def test_parallel_calls_are_answered_in_order(wire, stream):
    with ModelServer([call("read", path="a"), call("ls")], "Done.", wire=wire) as server:
        reply = await ask(server, stream=stream)
        await ask(server, user("Hello"), reply, *reversed(results(reply)))
    assert reply.stop_reason == pb.STOP_REASON_TOOL_USE
    assert [(c.name, c.arguments) for c in tool_calls(reply)] == [("read", '{"path": "a"}'), ("ls", "{}")]
    assert [result.tool for result in server.requests[1].results] == ["read", "ls"]


@pytest.mark.parametrize(
    ("ids", "same_index"), [("ab", True), (["", ""], True), (["", ""], False), ("aa", False), ("oo", False)]
)
async def test_calls_stay_apart_with_unique_ids_however_they_are_streamed(ids, same_index):
    earlier = assistant(pb.Content(tool_call=pb.ToolCall(id="o", name="read", arguments="{}")))
    calls = [Call("read", {"path": path}, id) for path, id in zip("12", ids, strict=True)]
    with ModelServer(Reply(calls=calls, same_index=same_index)) as server:
        made = tool_calls(await ask(server, user("Hello"), earlier, *results(earlier)))
    assert [json.loads(c.arguments)["path"] for c in made] == ["1", "2"]
    assert len({c.id for c in made} - {"", "o"}) == 2


async def test_malformed_arguments_are_kept_as_written_and_do_not_break_the_next_request(wire):
    with ModelServer(Call("read", '{"path": "a'), "Sorry.", wire=wire) as server:
        reply = await ask(server)
        await ask(server, user("Hello"), reply, *results(reply, "Not JSON."))
    assert tool_calls(reply)[0].arguments == '{"path": "a'
    assert server.requests[1].result.text == "Not JSON."


async def test_a_reply_that_meets_the_output_limit_says_so(wire):
    with ModelServer(Reply("Once", [Call("read", '{"pa')], truncated=True), wire=wire) as server:
        assert (await ask(server)).stop_reason == pb.STOP_REASON_LENGTH


@streaming
async def test_reasoning_returns_to_the_model_that_wrote_it(wire, stream):
    step = Reply(calls=[call("read")], reasoning="Think hard", redacted="b3BhcXVl")
    options = {"settings": pb.ModelCallSettings(thinking="low"), "stream": stream}
    with ModelServer(step, "Done.", wire=wire) as server:
        reply = await ask(server, **options)
        await ask(server, user("Hello"), reply, *results(reply), **options)
    assert server.requests[1].messages[1].reasoning == "Think hard"
    if wire == "anthropic":
        assert server.requests[1].body["thinking"]["type"] == "enabled"
        assert step.signature in server.requests[1].text
        assert step.redacted in server.requests[1].text


async def test_reasoning_is_dropped_when_the_model_changes(wire):
    with ModelServer(Reply(calls=[call("read")], reasoning="Private"), wire="anthropic") as first:
        reply = await ask(first)
    with ModelServer("Done.", wire=wire, name="claude-haiku-4-5") as second:
        await ask(second, user("Hi"), reply, *results(reply), settings=pb.ModelCallSettings(thinking="low"))
    assert "Private" not in second.requests[0].text
    # Anthropic rejects thinking in a turn whose calls came without it.
    assert "thinking" not in second.requests[0].body


@streaming
async def test_a_thought_signature_returns_with_its_call(stream):
    with ModelServer(Call("read", signature="c2lnbmVk"), "Done.") as server:
        reply = await ask(server, stream=stream)
        await ask(server, user("Hello"), reply, *results(reply))
    assert server.requests[1].messages[1].calls[0].signature == "c2lnbmVk"


async def test_images_travel_in_user_messages_and_tool_results(wire):
    with ModelServer([call("read"), call("read")], "A cat.", wire=wire) as server:
        reply = await ask(server)
        await ask(server, user("Look", IMAGE), reply, *results(reply, "A file", IMAGE))
    images = [image for turn in server.requests[1].messages for image in turn.images]
    assert images == [("image/png", IMAGE.image.data)] * 3


async def test_a_model_known_not_to_take_images_gets_a_note():
    with ModelServer("Pardon?", name="gpt-3.5-turbo") as server:
        await ask(server, user("Look", IMAGE))
    assert not server.requests[0].messages[0].images
    assert "does not take images" in server.requests[0].prompt


async def test_only_claude_gets_cache_breakpoints(wire):
    with ModelServer(call("read"), "Done.", wire=wire) as server:
        reply = await ask(server)
        await ask(server, user("Hello"), reply, *results(reply))
    body = server.requests[1].body
    if wire == "anthropic":
        parts = [body["system"], *(message["content"] for message in body["messages"])]
        assert ["cache_control" in part[-1] for part in parts] == [True, True, False, True]
    else:
        assert "cache_control" not in server.requests[1].text


@streaming
async def test_usage_counts_cached_tokens_and_prices_them(stream):
    usage = {"input": 1000, "output": 50, "cache_read": 700, "cache_write": 200}
    with ModelServer(Reply("Hi", reasoning="Hmm hmm", usage=usage), wire="anthropic") as server:
        reply = await ask(server, stream=stream)
    assert reply.usage.cost == pytest.approx((100 * 3 + 700 * 0.3 + 200 * 3.75 + 50 * 15) / 1e6)
    reply.usage.ClearField("cost")
    assert reply.usage == pb.Usage(
        input_tokens=1000, output_tokens=50, cache_read_tokens=700, cache_write_tokens=200
    )


@streaming
async def test_counts_and_prices_that_are_not_known_are_absent(stream):
    counted = Reply("Hi", usage={"input": 9, "output": 5, "reasoning": 2})
    with ModelServer(Reply("Hi", usage=None), counted, name="home-made") as server:
        assert not (await ask(server, stream=stream)).HasField("usage")
        usage = (await ask(server, stream=stream)).usage
    assert usage == pb.Usage(input_tokens=9, output_tokens=5, reasoning_tokens=2)


async def test_call_settings_reach_each_provider_that_has_them(wire):
    shared = {"temperature": 0, "top_k": 5, "max_output_tokens": 77, "stop_sequences": ["END"]}
    extra = {"seed": 3, "presence_penalty": 0.5, "frequency_penalty": 0.25}
    with ModelServer("Hi", "Hi", wire=wire) as server:
        await ask(server, settings=pb.ModelCallSettings(**shared, **extra))
        await ask(server, settings=pb.ModelCallSettings(top_p=0.5))
    body = server.requests[0].body
    expected = {"stop": ["END"]} | extra if wire == "openai" else {"stop_sequences": ["END"], "top_k": 5}
    sent = {k: v for k, v in body.items() if k not in ("model", "messages", "system", "tools")}
    assert {k: v for k, v in sent.items() if "stream" not in k} == {
        "temperature": 0,
        "max_tokens": 77,
    } | expected
    assert server.requests[1].body["top_p"] == 0.5


async def test_thinking_comes_from_the_call_or_else_from_the_settings():
    with ModelServer("Hi", "Hi", name="home-made") as server:
        await ask(server, config={"thinking": "high"})
        await ask(server, config={"thinking": "high"}, settings=pb.ModelCallSettings(thinking="low"))
    assert [request.body["reasoning_effort"] for request in server.requests] == ["high", "low"]


async def test_thinking_gives_way_to_a_small_output_limit_and_overrides_sampling():
    with ModelServer("Hi", "Hi", wire="anthropic") as server:
        await ask(server, settings=pb.ModelCallSettings(thinking="high", max_output_tokens=500))
        await ask(server, settings=pb.ModelCallSettings(thinking="high", temperature=0.2, top_k=3))
    assert server.requests[0].body["max_tokens"] == 500
    assert {"thinking", "temperature", "top_k"} & server.requests[1].body.keys() == {"thinking"}


async def test_tools_can_be_shown_but_not_callable(wire):
    with ModelServer("Hi", wire=wire) as server:
        await ask(server, tools_callable=False)
    assert "read" in server.requests[0].tools
    assert server.requests[0].body["tool_choice"] in ("none", {"type": "none"})


@streaming
@pytest.mark.parametrize("name", ["openai/gpt-4.1", "anthropic/claude-sonnet-4-5", "anthropic/older"])
async def test_structured_output_is_the_text_of_the_reply(name, stream):
    def answer(request):
        assert "the_answer" in request.text
        # Without native support, the schema is offered as a tool.
        return Call(*request.tools, {"the_answer": 42}) if request.tools else '{"the_answer": 42}'

    wire, name = name.split("/")
    schema = {"type": "object", "properties": {"the_answer": {"type": "integer"}}}
    with ModelServer(answer, wire=wire, name=name) as server:
        reply = await ask(server, tools=[], output_schema=schema, stream=stream)
    assert json.loads(text_of(reply.content)) == {"the_answer": 42}
    assert reply.stop_reason == pb.STOP_REASON_STOP


async def test_info_gives_what_the_price_list_knows_and_nothing_else():
    async with aclosing(Models(Settings(), os.environ.get, read_ceiling())) as models:
        known = await models.info("anthropic/claude-sonnet-4-5")
        assert (known.context_tokens, known.input_cost, known.images) == (200_000, 3e-6, True)
        assert await models.info("openai/home-made") == pb.ModelInfo(id="openai/home-made")


@pytest.mark.parametrize("provider", WELL_KNOWN)
async def test_a_key_makes_its_providers_models_available_and_picks_a_listed_default(provider):
    key = {WELL_KNOWN[provider].variables[-1]: "decoy"}.get
    async with aclosing(Models(Settings(), key, read_ceiling())) as models:
        available = [model.id for model in await models.available()]
    assert {model.split("/")[0] for model in available} == {provider}
    assert default_model(key) in available


def test_there_is_no_default_model_without_a_key():
    assert default_model({}.get) is None

import json

import pytest

from stockade.base.content import text_of, tool_calls
from stockade_protocol import pb
from support.model_calls import READ, Recorder, ask, assistant, models_for, results, user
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


@pytest.mark.parametrize("wire", ["openai", "responses", "anthropic", "litellm"])  # The others send objects.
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
    if wire == "gemini":
        assert server.requests[1].messages[1].calls[0].signature == step.signature
    else:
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
    given = {"temperature": 0, "top_k": 5, "max_output_tokens": 77, "stop_sequences": ["END"], "seed": 3}
    chat = {"temperature": 0, "max_tokens": 77, "stop": ["END"], "seed": 3}
    expected = {
        "openai": chat,
        "litellm": {"temperature": 0, "stop": ["END"], "seed": 3},
        "responses": {"max_output_tokens": 77},
        "anthropic": {"temperature": 0, "max_tokens": 77, "stop_sequences": ["END"], "top_k": 5},
        "gemini": {"temperature": 0, "maxOutputTokens": 77, "stopSequences": ["END"], "topK": 5, "seed": 3},
        "ollama": {"temperature": 0, "num_predict": 77, "stop": ["END"], "top_k": 5, "seed": 3},
    }
    with ModelServer("Hi", wire=wire) as server:
        await ask(server, settings=pb.ModelCallSettings(**given))
    body = server.requests[0].body
    sent = body.get("generationConfig") or body.get("options") or body
    assert expected[wire].items() <= sent.items()
    assert wire != "openai" or "top_k" not in sent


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
    body = server.requests[0].body
    if wire == "ollama":  # It has no way to forbid calls, so it is not shown the tools.
        assert "tools" not in body
    else:
        assert "read" in server.requests[0].tools
        choice = body.get("tool_choice") or body["toolConfig"]["functionCallingConfig"]
        assert choice in ("none", {"type": "none"}, {"mode": "NONE"})


@streaming
async def test_structured_output_is_the_text_of_the_reply(wire, stream):
    schema = {"type": "object", "properties": {"the_answer": {"type": "integer"}}}
    with ModelServer('{"the_answer": 42}', wire=wire) as server:
        reply = await ask(server, tools=[], output_schema=schema, stream=stream)
    assert "the_answer" in server.requests[0].text
    assert server.requests[0].prompt == "Hello"
    assert json.loads(text_of(reply.content)) == {"the_answer": 42}


@pytest.mark.parametrize(("wire", "name"), [("anthropic", None), ("anthropic", "older"), ("deepseek", None)])
async def test_a_schema_that_the_api_cannot_enforce_is_given_in_words(wire, name):
    schema = {"type": "object", "properties": {"the_answer": {"type": "integer", "minimum": 1}}}
    with ModelServer("{}", wire=wire, name=name) as server:
        await ask(server, output_schema=schema)
    assert json.dumps(schema) in server.requests[0].prompt
    assert not {"output_config", "response_format"} & server.requests[0].body.keys()


@streaming
async def test_usage_is_counted_and_text_with_odd_line_ends_arrives_whole(wire, stream):
    text = "a\u2028b\x85c\r\nd"
    with ModelServer(Reply(text, usage={"input": 1000, "output": 50}), wire=wire) as server:
        reply = await ask(server, stream=stream)
    assert (text_of(reply.content), reply.usage.input_tokens, reply.usage.output_tokens) == (text, 1000, 50)
    assert (reply.usage.cost > 0) == (wire != "ollama")


@pytest.mark.parametrize(
    "second", ["openai", "responses", "anthropic", "gemini", "ollama", "litellm", "deepseek", "mistral"]
)
async def test_another_provider_can_take_over_in_the_middle_of_a_turn(wire, second):
    calls = [
        Call("read", {"path": "a"}, None if wire == "anthropic" else "functions.read:0"),
        call("read", path="b"),
    ]
    if wire == second == "responses":
        calls[0].id = None
    thinking = pb.ModelCallSettings(thinking="high")
    with ModelServer(Reply("Looking.", calls, "Private"), wire=wire) as first:
        reply = await ask(first, settings=thinking)
    with ModelServer("Done.", wire=second) as server:
        await ask(
            server, user("Hello"), reply, *results(reply, "A file", IMAGE), user("And?"), settings=thinking
        )
    [request] = server.requests
    assert [made.arguments["path"] for made in request.messages[1].calls] == ["a", "b"]
    assert [turn.text.split("\n")[0] for turn in request.messages if turn.role == "tool"] == ["A file"] * 2
    assert first.model == server.model or "Private" not in request.text


async def test_tools_past_the_providers_limit_are_left_out_and_named_once():
    tools, watcher = [pb.ToolSpec(name=f"tool_{n}") for n in range(140)], Recorder()
    with ModelServer("Hi", "Hi") as server:
        async with models_for(server) as models:
            for _ in range(2):
                await ask(server, tools=tools, watcher=watcher, models=models)
    assert list(server.requests[0].tools) == [tool.name for tool in tools[:128]]
    [notice] = watcher.notices
    assert "these 12 were left out: tool_128, " in notice

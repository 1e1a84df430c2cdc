"""Thinking levels, and the reasoning that each provider wants back."""

import json

import pytest

from stockade.base.content import text_of, to_json
from stockade.models import ModelError
from stockade_protocol import pb
from support.model_calls import READ, Recorder, ask, assistant, models_for, results, user
from support.model_server import ModelServer, Reply, Status, call
from support.model_wires.anthropic import BINDING_MODEL

streaming = pytest.mark.parametrize("stream", [True, False])
INTERLEAVED = Reply("one", [call("read")], "First", then=[Reply("two", [call("read")], "Second")])


def thinking(level, **settings):
    return pb.ModelCallSettings(thinking=level, **settings)


def claude(*thoughts):
    steps = [
        Reply(calls=[call("read")], reasoning=each) if isinstance(each, str) else each for each in thoughts
    ]
    return ModelServer(*steps, wire="anthropic", name=BINDING_MODEL)


async def turn(server, history, **options):
    reply = await ask(server, *history, **options)
    history += [reply, *results(reply)]
    return [each.reasoning for each in server.requests[-1].messages if each.reasoning]


@streaming
@pytest.mark.parametrize(
    ("wire", "order"),
    [
        ("anthropic", ["thinking", "text", "tool_use"]),
        ("responses", ["reasoning", "message", "function_call"]),
    ],
)
async def test_a_reply_goes_back_in_the_order_that_it_came(wire, order, stream):
    with ModelServer(INTERLEAVED, "Done.", wire=wire) as server:
        reply = await ask(server, stream=stream)
        await ask(server, user("Hello"), reply, *results(reply))
    body = server.requests[1].body
    sent = body["messages"][1]["content"] if wire == "anthropic" else body["input"][1:7]
    assert [block["type"] for block in sent] == order * 2
    assert text_of(reply.content) == "one\ntwo"
    assert wire == "anthropic" or [sent[1]["phase"], sent[4]["phase"]] == ["commentary"] * 2


async def test_geminis_signature_on_a_text_returns_with_that_text():
    step = Reply("Hi", reasoning="Hmm")
    with ModelServer(step, "Done.", wire="gemini") as server:
        await ask(server, user("Hello"), await ask(server), user("And?"))
    assert server.requests[1].body["contents"][1]["parts"] == [
        {"text": "Hi", "thoughtSignature": step.signature}
    ]


async def test_openrouters_fragments_of_reasoning_go_back_as_one_block():
    with ModelServer(
        Reply(calls=[call("read")], reasoning="Think hard"), "Done.", wire="openrouter"
    ) as server:
        reply = await ask(server, settings=thinking("high"))
        await ask(server, user("Hello"), reply, *results(reply))
    [detail] = server.requests[1].body["messages"][2]["reasoning_details"]
    assert (detail["text"], reply.content[0].reasoning.text) == ("Think hard", "Think hard")
    assert server.requests[0].body["reasoning"] == {"effort": "high"}


CHANGES = {
    "system prompt": lambda history, options: options.update(system="Be kind."),
    "tools": lambda history, options: options.update(tools=[READ, pb.ToolSpec(name="other")]),
    "compaction": lambda history, options: history.__setitem__(slice(3), [user("A summary")]),
    "first message": lambda history, options: history.__setitem__(0, user("Edited")),
}


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("change", CHANGES)
async def test_claude_gets_back_only_the_thinking_whose_prefix_still_holds(change, restart):
    with claude("a", "b", "c", "d", "e") as server:
        async with models_for(server) as models:
            history, options = [user("Go")], {"models": None if restart else models}
            assert await turn(server, history, **options) == []
            assert await turn(server, history, **options) == ["a"]
            CHANGES[change](history, options)
            assert await turn(server, history, **options) == []
            assert await turn(server, history, **options) == ["c"]
            assert await turn(server, history, **options) == ["c", "d"]
    assert len(server.requests) == 5


async def test_thinking_from_before_an_edited_message_is_kept():
    with claude("a", "b", "c", "d") as server:
        history = [user("Go")]
        await turn(server, history)
        await turn(server, history)
        history[2:3] = results(history[1], "Shortened")
        assert await turn(server, history) == ["a"]
        assert await turn(server, history) == ["a", "c"]


async def test_the_scripted_claude_refuses_thinking_whose_prefix_a_hook_changed_and_the_call_recovers():
    class Changer(Recorder):
        wants_transport = True

        async def payload(self, payload):
            return payload | {"system": "Changed on the way."}

    with claude("a", "b", "c") as server:
        async with models_for(server) as models:
            history = [user("Go")]
            await turn(server, history, models=models)
            assert await turn(server, history, models=models, watcher=Changer()) == []
            assert await turn(server, history, models=models, watcher=Changer()) == ["b"]
        [refusal] = server.refusals()
    assert "bound to a different conversation" in str(refusal)


async def test_a_refusal_of_thinking_is_not_tried_again_without_end():
    refusal = Status(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    with claude("a", refusal, refusal) as server:
        history = [user("Go")]
        await turn(server, history)
        with pytest.raises(ModelError, match="signature"):
            await turn(server, history)


async def test_thinking_that_the_first_release_stored_does_not_break_a_session():
    stored = to_json({"version": 1, "signature": Reply(reasoning="Old").signature})
    thought = pb.Content(reasoning=pb.Reasoning(text="Old", provider_data=stored))
    for name, expected in [(BINDING_MODEL, ""), ("claude-sonnet-4-5", "Old")]:
        with ModelServer("Hi", wire="anthropic", name=name) as server:
            await ask(server, user("Go"), assistant(thought, "Yes", model=server.model), user("And?"))
        assert server.requests[0].messages[1].reasoning == expected


@pytest.mark.parametrize(
    ("wire", "name", "level", "sent", "notice"),
    [
        (
            "gemini",
            "gemini-3.5-flash",
            "xhigh",
            '"thinkingLevel": "HIGH"',
            "no thinking level xhigh, so high",
        ),
        ("gemini", "gemini-next", "xhigh", '"thinkingLevel": "HIGH"', "no thinking level xhigh, so high"),
        ("gemini", "gemini-2.5-flash", "none", '"thinkingBudget": 0', ""),
        ("anthropic", BINDING_MODEL, "xhigh", '"effort": "xhigh"', ""),
        ("anthropic", BINDING_MODEL, "none", '"effort": "low"', "no thinking level none, so low"),
        ("anthropic", "claude-sonnet-4-5", "medium", '"budget_tokens": 8192', ""),
        ("responses", "gpt-5.5", "minimal", '"effort": "low"', "no thinking level minimal, so low"),
        ("deepseek", None, "xhigh", '"reasoning_effort": "max"', ""),
        ("deepseek", None, "none", '"thinking": {"type": "disabled"}', ""),
        ("ollama", None, "low", '"think": true', ""),
        ("openai", "gpt-4.1", "high", "", "level high was left out"),
        ("openai", "gpt-4.1", "none", "", ""),
    ],
)
async def test_a_model_gets_the_nearest_level_that_it_has_and_the_user_is_told(
    wire, name, level, sent, notice
):
    watcher = Recorder()
    with ModelServer("Hi", wire=wire, name=name) as server:
        await ask(server, settings=thinking(level, temperature=0.5), watcher=watcher)
    body = json.dumps(server.requests[0].body)
    assert sent in body if sent else "effort" not in body
    assert [notice in each for each in watcher.notices] == [True] * bool(notice)


def test_the_user_sees_that_a_thinking_level_was_left_out(bench):
    with bench.model("Hi") as server:
        bench.settings('thinking = "high"')
        done = bench.command("--model", server.model, "-p", "Go")
    assert "openai/gpt-4.1: The thinking level high was left out" in done.stderr


@streaming
async def test_a_model_that_litellm_reaches_through_responses_gets_its_reasoning_back(stream):
    with ModelServer(INTERLEAVED, "Done.", wire="responses") as server:
        azure = {"AZURE_API_BASE": server.url, "AZURE_API_KEY": server.key}
        options = {"model": "azure/gpt-5.5", "env": azure, "stream": stream}
        reply = await ask(server, **options)
        answer = await ask(server, user("Hello"), reply, *results(reply), **options)
    assert server.requests[1].messages[1].reasoning == "FirstSecond"
    assert (text_of(answer.content), answer.usage.input_tokens) == ("Done.", 100)

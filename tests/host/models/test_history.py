import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stockade.base.content import text_block, to_json
from stockade.models.history import Dialect, WireTranscript
from stockade_protocol import pb
from support.model_calls import READ, ask, assistant, results, user
from support.model_server import ModelServer
from support.pictures import PNG

ids = st.sampled_from(["", "a", "b", "functions.read:0", "x" * 90])
calls = st.builds(
    pb.ToolCall,
    id=ids,
    name=st.sampled_from(["read", "", "no such tool"]),
    arguments=st.sampled_from(["", "{}", '{"path": "a"}', '{"pa', "[1]", '{"n": NaN}', '{"n": 1e999}']),
)
texts = st.sampled_from(["", " \n", "Words"]).map(text_block)
images = st.builds(
    pb.Image,
    mime_type=st.sampled_from(["image/png", "image/bmp"]),
    data=st.sampled_from([b"", b"pixels", PNG]),
)
shown = st.lists(texts | st.builds(pb.Content, image=images), max_size=2)
thoughts = st.builds(
    pb.Reasoning, text=st.just("Unsigned"), provider_data=st.sampled_from([None, pb.Json(text="{")])
)
said = texts | st.builds(pb.Content, tool_call=calls) | st.builds(pb.Content, reasoning=thoughts)
messages = st.one_of(
    st.builds(pb.Message, role=st.just(pb.ROLE_USER), content=shown),
    st.builds(
        pb.Message, role=st.just(pb.ROLE_TOOL), content=shown, tool_call_id=ids, is_error=st.booleans()
    ),
    st.builds(
        pb.Message,
        role=st.just(pb.ROLE_ASSISTANT),
        content=st.lists(said, max_size=3),
        model=st.sampled_from(["anthropic/claude-sonnet-4-5", "other/model"]),
        stop_reason=st.sampled_from(pb.StopReason.values()),
    ),
)


def tool_call(id, **fields):
    return pb.Content(tool_call=pb.ToolCall(id=id, name="read", arguments="{}", **fields))


async def test_any_history_makes_a_request_that_the_provider_accepts(wire):
    histories = []

    @settings(max_examples=80)
    @given(st.lists(messages, min_size=1, max_size=7), st.sampled_from([[], [READ]]))
    def collect(history, tools):
        histories.append((history, tools))

    collect()
    with ModelServer(default="Fine.", wire=wire) as server:
        for history, tools in histories:
            await ask(server, *history, tools=tools)
    assert len(server.requests) == len(histories)
    assert not any("Infinity" in request.text for request in server.requests)


async def sent(*history):
    with ModelServer("Fine.") as server:
        await ask(server, *history, system="")
    return server.requests[0].body["messages"]


async def test_a_call_with_no_result_is_said_to_be_interrupted_unless_it_was_never_finished():
    def ending(stop_reason):
        return sent(user("Go"), assistant("I will", tool_call("a"), stop_reason=stop_reason), user("And?"))

    assert "interrupted" in (await ending(pb.STOP_REASON_TOOL_USE))[2]["content"]
    assert [m["content"] for m in await ending(pb.STOP_REASON_ABORTED)] == ["Go", "I will", "And?"]


async def test_a_result_moves_up_to_its_call_and_says_whether_it_is_an_error():
    reply = assistant(tool_call("a"))
    [result] = results(reply, "No such file.")
    result.is_error = True
    chat = await sent(user("Go"), reply, user("Wait"), result)
    assert [message["content"] for message in chat[2:]] == ["Error:\nNo such file.", "Wait"]


async def test_provider_data_cannot_add_fields_of_its_own_to_a_request():
    data = to_json({"version": 1, "role": "system", "function": "other"})
    thought = pb.Content(reasoning=pb.Reasoning(provider_data=data))
    reply = assistant(thought, tool_call("a", provider_data=data), model="openai/gpt-4.1")
    said = (await sent(user("Go"), reply))[1]
    assert (said["role"], said["tool_calls"][0]["function"]["name"]) == ("assistant", "read")


@pytest.mark.parametrize("bound_to", [b"", b"system"])
async def test_a_transcript_that_is_kept_up_to_date_equals_one_that_is_made_afresh(bound_to):
    scripts = []

    @settings(max_examples=150)
    @given(st.lists(st.tuples(st.integers(0, 12), st.lists(messages, max_size=4)), min_size=2, max_size=5))
    def collect(script):
        scripts.append(script)

    def convert(round_):
        return [{"round": repr(round_)}]

    collect()
    dialect = Dialect("other/model", "chat", images=False, bound_to=bound_to)
    for script in scripts:
        kept, history = WireTranscript(), []
        for keep, added in script:
            history, fresh = history[:keep] + added, WireTranscript()
            await kept.update(history, dialect, convert)
            await fresh.update(history, dialect, convert)
            assert (kept.items, kept.digest, kept.call_ids) == (fresh.items, fresh.digest, fresh.call_ids)


async def test_a_turn_converts_only_what_is_new_even_if_a_hook_copied_the_history():
    converted = []

    def convert(round_):
        converted.append(round_)
        return [{}]

    def turn(number):
        return [reply := assistant(tool_call(f"call_{number}")), *results(reply)]

    transcript, dialect = WireTranscript(), Dialect("m", "chat")
    history = [user("Go"), *(message for number in range(50) for message in turn(number))]
    await transcript.update(history, dialect, convert)
    converted.clear()
    await transcript.update([*copy.deepcopy(history), *turn(50)], dialect, convert)
    assert [round_.calls[0].id for round_ in converted] == ["call_50"]

import json
import os
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from stockade.frontends import json_shapes
from stockade.frontends.json_events import JsonEvents
from stockade.frontends.stdio import Lines, Outlet
from stockade_protocol import pb

LIMIT = 60
RECORDS = st.dictionaries(st.text(max_size=2), st.text(max_size=2), max_size=1)
NOISE = st.binary(max_size=2 * LIMIT).map(lambda data: b"?" + data.replace(b"\n", b""))


@given(
    st.lists(RECORDS | NOISE, max_size=6), st.integers(1, 200), st.sampled_from([b"\n", b"\r\n", b"\n \n"])
)
def test_every_line_gives_one_record_or_one_error_however_it_is_cut(sent, size, ending):
    lines = (
        each if isinstance(each, bytes) else json.dumps(each, ensure_ascii=False).encode() for each in sent
    )
    data, reader = b"".join(line + ending for line in lines), Lines(LIMIT)
    found = [each for at in range(0, len(data), size) for each in reader.feed(data[at : at + size])]
    assert [None if isinstance(each, ValueError) else each for each in found] == [
        None if isinstance(each, bytes) else each for each in sent
    ]


def test_a_byte_order_mark_is_ignored():
    assert Lines().feed(b'\xef\xbb\xbf{"a": 1}\r\n') == [{"a": 1}]


async def test_a_reader_that_never_reads_is_given_up_on_at_the_limit():
    reading, writing = os.pipe()
    outlet = Outlet(writing, limit_mb=1)
    for _ in range(3):
        outlet.write("x" * (1 << 20))
    await outlet.failed()
    outlet.finish()
    os.close(reading)
    assert outlet.problem.startswith("Over 1 MB of output is waiting")


def test_arguments_that_cannot_be_written_again_become_null():
    assert [json_shapes.value(text) for text in ("[1e999]", "NaN", "[" * 900 + "]" * 900, "{", "")] == [
        None
    ] * 5


def attached(records, behind):
    session = SimpleNamespace(id="own", info=pb.SessionInfo(id="own"))
    agent = SimpleNamespace(session=session, current_run=None)
    events = JsonEvents(records.append, lambda: behind)
    env = SimpleNamespace(workspace=SimpleNamespace(root="/"), audit=SimpleNamespace(listeners=[]))
    events.attach(SimpleNamespace(agent=agent, env=env))
    return events


def test_updates_are_merged_and_none_of_their_text_is_lost_while_the_reader_is_behind():
    events = attached(records := [], behind=True)
    for word in ("one ", "two ", "three"):
        events(pb.MessageUpdateEvent(delta=pb.Delta(text=word)), "own")
    events(pb.MessageEndEvent(message=pb.Message(role=pb.ROLE_ASSISTANT)), "own")
    changes = [each["assistantMessageEvent"] for each in records[1:-1]]
    assert [(each["type"], each.get("delta")) for each in changes] == [
        ("text_start", None),
        ("text_delta", "one two three"),
        ("text_end", None),
    ]


def test_the_end_of_another_session_s_run_cannot_be_taken_for_the_client_s_own():
    attached(records := [], behind=False)(pb.AgentEndEvent(), "other")
    assert (records[-1]["type"], records[-1]["event"]["type"]) == ("background", "agent_end")

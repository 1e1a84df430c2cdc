import re

from hypothesis import given
from hypothesis import strategies as st

from stockade_mcp.content import valid_names
from stockade_mcp.events import Event, EventParser

LINES = st.lists(st.text("ab :é", min_size=1).map(str.encode), min_size=1, max_size=3)


@given(st.lists(st.text() | st.text("a._", max_size=70)))
def test_every_tool_gets_a_distinct_valid_name_and_a_valid_one_is_kept(names):
    chosen = valid_names(names)
    assert len(set(chosen.values())) == len(set(names))
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in chosen.values())
    assert all(chosen[name] == name for name in names if re.fullmatch(r"a[a_]{0,63}", name))


@given(st.lists(LINES, max_size=4), st.sampled_from([b"\n", b"\r\n", b"\r"]), st.integers(1, 9))
def test_events_are_the_same_however_the_stream_is_cut(events, newline, size):
    lines = [line for data in events for line in (b": comment", *(b"data: " + each for each in data), b"")]
    stream, parser = b"".join(line + newline for line in lines), EventParser()
    parsed = [event for at in range(0, len(stream), size) for event in parser.feed(stream[at : at + size])]
    assert parsed == [Event("message", b"\n".join(data)) for data in events]

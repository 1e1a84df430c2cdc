import itertools
import json
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.base.errors import UsageError
from stockade.boundary.secrets.drawn import DrawnTextScrubber
from stockade.boundary.secrets.scrubber import REDACTED, Scrubber
from stockade.native.adapter import Start
from stockade.native.catalogue import BUNDLED
from stockade.native.escapes import WholeSequences, drawing_only
from stockade.native.manifest import ManifestAdapter
from stockade.native.policy import AgentPolicy, AgentRequest, Approval, Filesystem, Network, choose
from stockade.native.screen import AgentScreen, without

AXES = {"approval": get_args(Approval), "filesystem": get_args(Filesystem), "network": get_args(Network)}
VALUES = {axis: st.sampled_from(values) for axis, values in AXES.items()}


@given(
    st.lists(st.builds(AgentPolicy, **VALUES)),
    st.builds(AgentRequest, **VALUES, confined=st.booleans(), strictest=st.booleans()),
)
def test_a_chosen_mode_never_exceeds_the_request_and_none_that_fits_is_missed(modes, request):
    def fits(mode):
        judged = ["approval"] if request.confined else AXES
        return all(
            AXES[axis].index(getattr(mode, axis)) <= AXES[axis].index(getattr(request, axis))
            for axis in judged
        )

    chosen, fitting = choose(modes, request), list(filter(fits, modes))
    assert chosen in (fitting or [None])
    if chosen:
        assert request.effective(chosen).within(request)
        assert request.strictest or chosen is fitting[0]


@given(st.binary(max_size=200), st.lists(st.integers(0, 300), max_size=8))
def test_a_limit_phrase_is_found_in_any_bytes_however_they_are_split(noise, cuts):
    # The bell and the letter end whatever sequence the noise left open.
    data = noise + b"\x07m \x1b[1;31mQUOTA\x1b[0m\x1b]0;title\x07\x1b[2C  \r\nExhausted"
    screen, sequences, text = AgentScreen(["quota exhausted"]), WholeSequences(), ""
    for start, end in itertools.pairwise([0, *sorted(cuts), len(data) + 300]):
        text += screen.feed(sequences.feed(data[start:end]))
    assert screen.shows_limit
    assert "\x1b" not in text


def test_other_text_is_no_limit_and_carried_context_holds_no_phrase():
    screen = AgentScreen(["quota exhausted"])
    screen.feed(without("the Quota\nexhausted us", ["quota exhausted"]))
    assert (screen.shows_limit, screen.transcript()) == (False, "the […] us")


def test_a_limit_phrase_stops_counting_once_the_agent_has_gone_on_working():
    screen = AgentScreen(["quota exhausted"])
    screen.feed('raise Error("quota exhausted")\n' + "the same prompt box, drawn again\n" * 100)
    assert screen.shows_limit
    screen.feed("".join(f"the result of step {number}\n" for number in range(100)))
    assert not screen.shows_limit


def test_redrawing_does_not_push_earlier_work_out_of_the_transcript():
    screen = AgentScreen([])
    screen.feed("the plan\n" + "\x1b[2K\x1b[1;1Hthinking..." * 20_000 + "\n")
    assert screen.transcript() == "the plan\nthinking..."


def test_words_that_are_placed_one_by_one_along_a_row_form_one_line():
    screen = AgentScreen([])
    screen.feed("\x1b[3;1Hto\x1b[3;4Hbe\x1b[3;7Hor\x1b[4;1Hnot\x1b[4;5Hto\x1b[4;8Hbe")
    assert screen.transcript() == "to be or\nnot to be"


KEY = "sk-decoy-9f3a7c41d2e85b60aa17"


@given(st.lists(st.integers(1, len(KEY) - 1), max_size=6), st.sampled_from(["\n", " │\n│ ", "\n    ", " "]))
def test_a_known_secret_is_scrubbed_wherever_it_is_wrapped(cuts, gap):
    drawn = gap.join(KEY[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), len(KEY)]))
    scrubber = DrawnTextScrubber(Scrubber({KEY: REDACTED}), {})
    assert scrubber.text(f"before {drawn} after") == "before [redacted] after"


def test_a_piece_of_a_secret_is_scrubbed_only_if_the_agent_was_given_that_secret():
    known, drawn = Scrubber({KEY: REDACTED}), f"key: {KEY[:-1]}\nworking\nrest: {KEY[12:]}!"
    scrubbed = DrawnTextScrubber(known, {"MY_API_KEY": KEY}).text(drawn)
    assert scrubbed == "key: [redacted]\nworking\nrest: [redacted]!"
    assert DrawnTextScrubber(known, {}).text(drawn) == drawn


DRAWING = "é\x1b[1;31m\x1b[?1049h\x1b[2J\x1b[6n\x1b]0;title\x07\x1b]8;;https://a.test\x1b\\\x1b7\x1b[18t\r\n"
BEYOND_DRAWING = ["\x1b]52;c;aGk=\x07", "\x1bPtmux;x\x1b\\", "\x1b_Gt=f;eA==\x1b\\", "\x1b[21t", "\x1b[5i"]


@given(st.sampled_from(BEYOND_DRAWING), st.lists(st.integers(0, 200), max_size=8))
def test_only_sequences_that_draw_reach_the_terminal_however_they_are_split(sequence, cuts):
    data, sequences = f"{DRAWING}{sequence}{DRAWING}".encode(), WholeSequences()
    pieces = (data[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), 500]))
    assert "".join(drawing_only(sequences.feed(piece)) for piece in pieces) == DRAWING * 2


@given(st.lists(st.sampled_from([*"\x1b\x9d\x07\\]P[t", "52;c;", *BEYOND_DRAWING]), max_size=10).map("".join))
def test_removing_a_sequence_never_forms_another(text):
    shown = drawing_only(text)
    assert drawing_only(shown) == shown
    assert not any(start in shown for start in ("\x1b]52", "\x1bP", "\x9d"))


def test_a_prompt_is_never_searched_for_placeholders():
    start = Start("{session} $(x)", "resume", "{prompt}")
    assert start.filled(["--p={prompt}", "{session}"]) == ["--p={session} $(x)", "{prompt}"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"executables": ["agent.CMD"]}, "script shim"),
        ({"executables": ["./agent"]}, "absolute"),
        ({"id": "My Agent"}, "id"),
        ({"interrupts": 4}, "interrupts"),
        ({"prompt_args": ["--prompt"]}, "must hold {prompt}"),
        ({"promt_args": []}, "prompt_args"),
        ({"modes": "reversed"}, "loosest first"),
    ],
)
def test_a_bad_manifest_is_refused_with_the_reason(tmp_path, change, reason):
    manifest = json.loads((BUNDLED / "claude.json").read_text())
    file = tmp_path / "é a.json"
    file.write_bytes(b"\xef\xbb\xbf" + json.dumps(manifest, indent=1).replace("\n", "\r\n").encode())
    assert ManifestAdapter(file).id == "claude"
    file.write_text(
        json.dumps(manifest | ({"modes": manifest["modes"][::-1]} if "modes" in change else change))
    )
    with pytest.raises(UsageError) as raised:
        ManifestAdapter(file)
    assert str(raised.value).startswith(str(file))
    assert reason in str(raised.value)

import itertools
import json
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.base.errors import UsageError
from stockade.native.adapter import Start
from stockade.native.catalogue import BUNDLED
from stockade.native.manifest import ManifestAdapter
from stockade.native.policy import Approval, Filesystem, Network, Policy, Request, choose
from stockade.native.screen import Screen, without

AXES = {"approval": get_args(Approval), "filesystem": get_args(Filesystem), "network": get_args(Network)}
VALUES = {axis: st.sampled_from(values) for axis, values in AXES.items()}


@given(
    st.lists(st.builds(Policy, **VALUES)),
    st.builds(Request, **VALUES, confined=st.booleans(), strictest=st.booleans()),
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
    screen, text = Screen(["quota exhausted"]), ""
    for start, end in itertools.pairwise([0, *sorted(cuts), len(data) + 300]):
        text += screen.feed(data[start:end])
    assert screen.limit_reached
    assert "\x1b" not in text


def test_other_text_is_no_limit_and_carried_context_holds_no_phrase():
    screen = Screen(["quota exhausted"])
    screen.feed(without("the Quota\nexhausted us", ["quota exhausted"]).encode())
    assert (screen.limit_reached, screen.transcript()) == (False, "the […] us")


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

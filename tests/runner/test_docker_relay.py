"""The host's end of the relay, against what a hostile image might send."""

import socket
import struct
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade_runner.container.guest import frames
from stockade_runner.container.link import ContainerLink
from stockade_runner.docker.attachment import Attachment


@given(
    st.lists(st.tuples(st.integers(0, 255), st.integers(0, 2**32 - 1), st.binary(max_size=40))),
    st.integers(1, 50),
)
def test_frames_survive_any_split(sent, size):
    data = b"".join(frames.frame(*each) for each in sent)
    parser = frames.Parser(40)
    assert [each for at in range(0, len(data), size) for each in parser.feed(data[at : at + size])] == sent


@pytest.mark.parametrize(
    "data",
    [
        frames.HEADER.pack(frames.DATA, 0, 1 << 31),
        frames.frame(frames.OPEN, 1, b"/a/path/of/its/own"),
        frames.frame(frames.OPEN, frames.OUTPUT, b"GIVEN"),
        frames.frame(frames.EXIT, 0, b"nonsense"),
        frames.frame(frames.HELLO) * 3,
        frames.frame(99),
        frames.frame(frames.DATA, 0, bytes(frames.CHUNK)) * 25,
    ],
    ids=["huge", "unnamed socket", "reused channel", "bad exit", "chatter", "unknown", "past the window"],
)
async def test_a_breach_of_the_protocol_ends_the_link(data):
    ours, theirs = socket.socketpair()
    attachment = Attachment(SimpleNamespace(_sock=ours, _response=ours))
    link = ContainerLink(attachment, {"GIVEN": Path("/absent")})
    with theirs, anyio.fail_after(60):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(
                anyio.to_thread.run_sync, theirs.sendall, struct.pack("!B3xI", 1, len(data)) + data
            )
            await link.serve(tasks)
    assert link.exit.status == 137

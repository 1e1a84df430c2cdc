"""Standard input, a line at a time, whether it is a terminal, a pipe or a file."""

import os
import sys
from collections.abc import Callable

import anyio


async def read_lines(deliver: Callable[[str], None]) -> None:
    """Returns at the end of input."""
    pending = b""
    while sys.stdin and (chunk := await anyio.to_thread.run_sync(_read, abandon_on_cancel=True)):
        *lines, pending = (pending + chunk).split(b"\n")
        for line in lines:
            deliver(_decoded(line))
    if pending:
        deliver(_decoded(pending))


def _read() -> bytes:
    """Not through sys.stdin, whose lock would keep Python from exiting."""
    try:
        return os.read(sys.stdin.fileno(), 1 << 20)
    except OSError:
        return b""


def _decoded(line: bytes) -> str:
    return line.decode("utf-8-sig", "replace").removesuffix("\r")

"""Ends the interface when its terminal goes away, as when a window is closed or a connection drops."""

import io
import os
import signal
import sys
from contextlib import suppress
from typing import Any

import anyio

_CHECK_SECONDS = 0.5


class _Screen(io.FileIO):
    def write(self, data: Any, /) -> int:
        with suppress(OSError):
            return super().write(data)
        return memoryview(data).nbytes


def drop_output_after_hangup() -> None:
    """Makes a write to a terminal that is gone succeed.

    Textual draws to `sys.__stderr__` from a thread, through a short queue. An error would end that thread,
    and the event loop would then wait for ever for room in the queue, deaf to every signal.
    """
    screen = io.BufferedWriter(_Screen(sys.stderr.fileno(), "w", closefd=False))
    stream = io.TextIOWrapper(screen, sys.stderr.encoding, "backslashreplace", line_buffering=True)
    sys.stderr = sys.__stderr__ = stream  # type: ignore[misc]


async def signal_hangup() -> None:
    """Raises SIGHUP once the terminal is gone. The kernel tells only the shell, which may not pass it on."""
    while os.isatty(0):
        await anyio.sleep(_CHECK_SECONDS)
    signal.raise_signal(signal.SIGHUP)

"""Standard input, a line at a time, whether it is a terminal, a pipe or a file."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress

import anyio


async def read_lines(deliver: Callable[[str], None]) -> None:
    """Returns at the end of input."""
    loop, ended = asyncio.get_running_loop(), anyio.Event()

    def pass_on(line: str) -> None:
        if not ended.is_set():
            deliver(line)

    def read() -> None:
        with suppress(RuntimeError):  # the loop has closed
            # Not sys.stdin, whose lock would keep Python from exiting.
            with suppress(OSError), open(0, encoding="utf-8-sig", errors="replace", closefd=False) as lines:
                for line in lines:
                    loop.call_soon_threadsafe(pass_on, line.removesuffix("\n"))
            loop.call_soon_threadsafe(ended.set)

    # A read cannot be cancelled, and Python would wait at exit for a worker of anyio's.
    threading.Thread(target=read, daemon=True).start()
    try:
        await ended.wait()
    finally:
        ended.set()

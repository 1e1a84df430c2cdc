"""Stretches a deadline while the machine is busy, which is no fault of an extension's."""

import os
from contextlib import suppress
from pathlib import Path

import anyio

# An extension can make the machine busy itself, so it gains no more than this.
_MOST_SLOWDOWN = 12
_STEP_SECONDS = 0.25


def slowdown() -> float:
    """How many times longer work takes now than on an idle machine."""
    runnable = os.getloadavg()[0]
    # The average takes a minute to notice a burst. Linux also says how many threads can run at this moment.
    with suppress(OSError):
        runnable = max(runnable, int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]))
    return min(max(runnable / (os.cpu_count() or 1), 1), _MOST_SLOWDOWN)


async def wait_for(event: anyio.Event, seconds: float) -> bool:
    """Waits for as long as `seconds` of work on an idle machine takes. Returns whether the event came."""
    while seconds > 0 and not event.is_set():
        with anyio.move_on_after(_STEP_SECONDS):
            await event.wait()
        seconds -= _STEP_SECONDS / slowdown()
    return event.is_set()

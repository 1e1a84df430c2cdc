"""Makes sure that an extension which the team requires misses no event unnoticed."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

import anyio
from google.protobuf.message import Message

_MAX_WAITING = 100_000
_MAX_WAITING_BYTES = 64 << 20


class Attendance:
    """The streamed events that a required extension has yet to handle, and why it missed one, if it did.

    Other extensions get streamed events with no reply, and lose them in a restart. These wait here, and each
    is sent once the one before has been answered.
    """

    def __init__(self) -> None:
        # It is cleared once it has stopped a run that no other run waits for.
        self.missed = ""
        self._waiting: deque[tuple[Message, str, int]] = deque()
        self._bytes = 0
        self._added, self._handled = asyncio.Event(), asyncio.Event()

    def add(self, event: Message, handle: str) -> None:
        size = event.ByteSize()
        if len(self._waiting) >= _MAX_WAITING or self._bytes > _MAX_WAITING_BYTES:
            self.missed = "it fell too far behind the events that it hooks"
            return
        self._waiting.append((event, handle, size))
        self._bytes += size
        self._added.set()

    async def deliver(self, run_hooks: Callable[[Message, str], Awaitable[None]]) -> None:
        """Passes each event and its session's handle on, in order, until it is cancelled."""
        while True:
            await self._added.wait()
            while self._waiting:
                event, handle, size = self._waiting[0]
                await run_hooks(event, handle)
                self._waiting.popleft()
                self._bytes -= size
                self._handled.set()
            self._added.clear()

    async def caught_up(self, seconds: float) -> None:
        """Waits for the events that are waiting now, but no longer than `seconds` for any one of them.

        The hook's own deadline is not enough. It pauses in some calls, one of which waits for the run to end.
        """
        last = self._waiting[-1] if self._waiting else None
        while last and self._waiting:
            current = self._waiting[0]
            self._handled.clear()
            with anyio.move_on_after(seconds) as wait:
                await self._handled.wait()
            if wait.cancelled_caught:
                self.missed = self.missed or f"it has not handled an event within {seconds:g} s"
            if wait.cancelled_caught or current is last:
                return

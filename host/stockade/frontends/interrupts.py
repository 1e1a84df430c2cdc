"""Runs a front end so that Ctrl-C and other signals end it cleanly."""

import signal
from collections.abc import Awaitable, Callable

import anyio

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Interrupts:
    """Turns signals into an orderly end.

    The first signal calls `gently`, if it is set, and any other cancels the work. A repeated SIGHUP is
    ignored, because one closed terminal can send several and they must not cut the clean-up short.
    """

    def __init__(self) -> None:
        self.gently: Callable[[], object] | None = None
        self.signal = 0

    def run(self, work: Callable[[], Awaitable[int]]) -> int:
        """Gives the work's exit status, or the signal's."""
        return anyio.run(self._run, work)

    async def _run(self, work: Callable[[], Awaitable[int]]) -> int:
        status = 0
        with anyio.open_signal_receiver(*_SIGNALS) as signals:
            async with anyio.create_task_group() as tasks:

                async def listen() -> None:
                    async for number in signals:
                        first, self.signal = not self.signal, self.signal or number
                        if first and self.gently:
                            self.gently()
                        elif first or number != signal.SIGHUP:
                            tasks.cancel_scope.cancel()

                tasks.start_soon(listen)
                status = await work()
                tasks.cancel_scope.cancel()
        return 128 + self.signal if self.signal else status

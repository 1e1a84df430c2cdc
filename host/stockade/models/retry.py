"""Tries a model call again after failures that may pass."""

import random
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from itertools import count

import anyio

from stockade.models.interface import ModelError, Watcher

FIRST_DELAY = 0.5
LONGEST_DELAY = 30
# A provider that asks for more has a spent quota, and the user should hear of it now.
LONGEST_RETRY_AFTER = 300


class Transient(ModelError):
    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a response asks us to wait, if it says."""
    readers: list[Callable[[], float]] = [
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    ]
    for read in readers:
        with suppress(KeyError, ValueError, OverflowError):
            return max(0.0, read())
    return None


class Retries:
    def __init__(self) -> None:
        self.enabled = True
        self._waits: set[anyio.CancelScope] = set()

    def give_up(self) -> None:
        """Fails the calls that are waiting to try again."""
        for wait in self._waits:
            wait.cancel()

    async def run(self, attempt: Callable[[], Awaitable[None]], retries: int, watcher: Watcher) -> None:
        for number in count(1):
            try:
                return await attempt()
            except Transient as failure:
                reason, delay = str(failure), failure.retry_after
            if number > retries or not self.enabled:
                raise ModelError(f"{reason} Gave up after {number} attempts." if number > 1 else reason)
            if delay is None:
                delay = min(FIRST_DELAY * 2 ** min(number - 1, 16), LONGEST_DELAY) * random.uniform(0.75, 1)
            elif delay > LONGEST_RETRY_AFTER:
                raise ModelError(
                    f"{reason} It asks for a wait of {delay:.0f} s: try later, or another model."
                )
            watcher.retrying(number, delay, reason)
            if not await self._wait(delay):
                raise ModelError(f"{reason} The retry was called off.")

    async def _wait(self, seconds: float) -> bool:
        with anyio.CancelScope() as wait:
            self._waits.add(wait)
            try:
                await anyio.sleep(seconds)
            finally:
                self._waits.remove(wait)
        return not wait.cancel_called

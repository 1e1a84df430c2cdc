"""Notices a flood."""

import time


class Meter:
    def __init__(self, per_minute: int) -> None:
        self._limit = per_minute
        self._used = 0
        self._until = 0.0

    def exceeded_by(self, amount: int = 1) -> bool:
        if (now := time.monotonic()) > self._until:
            self._used, self._until = 0, now + 60
        self._used += amount
        return self._used > self._limit

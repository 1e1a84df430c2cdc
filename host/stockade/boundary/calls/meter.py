"""A limit on how much an extension may do in a minute."""

import time


class Meter:
    """Adds up amounts over one minute, and says when the total is over the limit."""

    def __init__(self, per_minute: int) -> None:
        self._limit = per_minute
        self._used = 0
        self._until = 0.0

    def exceeded_by(self, amount: int = 1) -> bool:
        if (now := time.monotonic()) > self._until:
            self._used, self._until = 0, now + 60
        self._used += amount
        return self._used > self._limit

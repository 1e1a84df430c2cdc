"""The time that one frame may spend on costly text. What is left over is drawn plain, until a later frame."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Allowance:
    def __init__(self) -> None:
        self.put_off = 0  # how often something has been left for later
        self._until = math.inf

    @contextmanager
    def frame(self, again: Callable[[], None], seconds: float = 0.015) -> Iterator[None]:
        """Calls `again` if the frame was left unfinished."""
        self._until, before = time.thread_time() + seconds, self.put_off
        try:
            yield
        finally:
            self._until = math.inf
        if self.put_off != before:
            again()

    def refuses(self) -> bool:
        refused = time.thread_time() > self._until
        self.put_off += refused
        return refused


ALLOWANCE = Allowance()

"""What a keeper needs from each way of confining."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable

from .calls import Handler
from .plan import Plan
from .tree import Tree


class Confinement(ABC):
    @abstractmethod
    def spawn(self, plan: Plan, child: Callable[[], None]) -> int:
        """Runs `child` in a new process, which the keeper can wait for."""

    @abstractmethod
    def prepare(self, plan: Plan) -> None:
        """In that process: takes away the files."""

    @abstractmethod
    def execute(self, plan: Plan) -> None:
        """In that process: takes away the rest, and becomes the program."""

    @abstractmethod
    def tree(self) -> Tree: ...

    @abstractmethod
    def handlers(self, plan: Plan) -> dict[str, Handler]:
        """The answer to each mediated call."""


def fork(body: Callable[[], None]) -> int:
    """Runs `body` in a child that never returns into the parent's code."""
    if pid := os.fork():
        return pid
    try:
        body()
        os._exit(0)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(125)

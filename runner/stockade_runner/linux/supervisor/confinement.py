"""What a keeper needs from each way of confining."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable

from .calls import Handler, SystemCall
from .plan import LaunchPlan
from .tree import Tree


class ConfinementMethod(ABC):
    """The steps in which confinement by namespaces differs from confinement by Landlock."""

    @abstractmethod
    def spawn(self, plan: LaunchPlan, child: Callable[[], None]) -> int:
        """Runs `child` in a new process, which the keeper can wait for."""

    @abstractmethod
    def prepare(self, plan: LaunchPlan) -> None:
        """Runs in the new process, and removes its access to every file that was not granted."""

    @abstractmethod
    def execute(self, plan: LaunchPlan) -> None:
        """Runs in the new process after `prepare`.

        It applies the remaining restrictions and executes the launch's program, so it does not return.
        """

    @abstractmethod
    def tree(self) -> Tree:
        """Returns the means to list, measure and kill the launch's processes."""

    @abstractmethod
    def handlers(self, plan: LaunchPlan) -> dict[str, Handler]:
        """Returns the handler for each system call that the launch must ask the keeper to make."""

    def passes(self, call: SystemCall) -> bool:
        """Returns whether a suspended call needs no handler after all, and may go on to the kernel."""
        return False

    def protect(self, mounts: list[tuple[str, str, str]], pins: list[str]) -> None:
        """Adds these mounts and pins to the running launch. A method without mounts has none to add."""
        assert not mounts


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

"""Finds, measures and kills the processes of one launch."""

import os
import signal
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress

from . import kernel


class Tree(ABC):
    """The processes of one launch, as a /proc folder shows them."""

    def __init__(self, proc: str) -> None:
        self._proc = proc

    @abstractmethod
    def members(self) -> list[int]: ...

    @abstractmethod
    def kill(self) -> None:
        """Kills the current members. They may be forking, so the caller repeats this until none is left."""

    @abstractmethod
    def is_one_program(self) -> bool:
        """Returns whether the launch's program is certain to be its only process."""

    def threads(self, pid: int) -> list[str]:
        """Lists the /proc folders of a process's threads.

        Once its first thread has ended, its state shows only under the others.
        """
        try:
            return [f"{self._proc}/{pid}/task/{tid}" for tid in os.listdir(f"{self._proc}/{pid}/task")]
        except OSError:
            return []

    def threads_from_first(self, pid: int) -> Iterator[str]:
        """Yields the same, but lists the other threads only if the first one does not satisfy the caller."""
        yield f"{self._proc}/{pid}"
        yield from self.threads(pid)

    def memory(self, members: list[int] | None = None, *, exact: bool = True) -> int:
        """Returns the bytes of memory that no file backs, for `members` if they have just been listed.

        Without `exact` it is faster, but counts a shared page once for each process that shares it.
        """
        total = 0
        for pid in self.members() if members is None else members:
            for thread in self.threads_from_first(pid):
                with suppress(OSError, KeyError):
                    found = kernel.fields(f"{thread}/status")
                    size = sum(int(found[name]) for name in (b"RssAnon", b"RssShmem", b"VmSwap"))
                    if exact:
                        with suppress(OSError, KeyError):
                            found = kernel.fields(f"{thread}/smaps_rollup")
                            size = sum(int(found[name]) for name in (b"Pss_Anon", b"Pss_Shmem", b"SwapPss"))
                    total += size * 1024
                    break
        return total


class Descendants(Tree):
    """All processes below this one. None can leave, because this process adopts orphans."""

    def __init__(self) -> None:
        super().__init__("/proc")
        self._listed = os.path.exists("/proc/thread-self/children")

    def members(self) -> list[int]:
        by_parent: dict[int, list[int]] = {}
        if not self._listed:
            for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
                by_parent.setdefault(_parent(pid), []).append(pid)
        found = [os.getpid()]
        for pid in found:
            found += self._children(pid) if self._listed else by_parent.pop(pid, [])
        return found[1:]

    def is_one_program(self) -> bool:
        # A process that is adopted between two reads is missed by one look, and found by the next.
        return all(len(self.members()) == 1 for _ in range(2))

    def _children(self, pid: int) -> list[int]:
        children: list[int] = []
        for thread in self.threads(pid):
            with suppress(OSError):
                children += map(int, kernel.read(f"{thread}/children").split())
        return children

    def includes(self, pid: int) -> bool:
        """Returns whether the process or thread with this id is one of them."""
        while pid > 1:
            pid = _parent(pid)
            if pid == os.getpid():
                return True
        return False

    def kill(self) -> None:
        for pid in self.members():
            with suppress(OSError):
                # Killing the whole group at once stops it however fast it forks. A group in another session
                # than ours holds only the launch's processes.
                if os.getsid(pid) != os.getsid(0):
                    os.killpg(os.getpgid(pid), signal.SIGKILL)
                os.kill(pid, signal.SIGKILL)


class NamespaceMembers(Tree):
    """The processes in a sandbox that share this keeper's UTS namespace.

    Each launch has its own, and seccomp stops a process from leaving it.
    """

    def __init__(self, proc: str) -> None:
        super().__init__(proc)
        self._mark = os.readlink("/proc/self/ns/uts")

    def members(self) -> list[int]:
        try:
            pids = [int(name) for name in os.listdir(self._proc) if name.isdigit()]
        except OSError:
            return []
        return [pid for pid in pids if self._marked(pid)]

    def is_one_program(self) -> bool:
        """That leaves two processes: bubblewrap, whose parent is outside the namespace, and its child."""
        parents = {}
        try:
            for pid in filter(str.isdigit, os.listdir(self._proc)):
                if os.readlink(f"{self._proc}/{pid}/ns/uts") == self._mark:
                    parents[int(pid)] = _parent(int(pid), self._proc)
        except OSError:
            return False  # A process that has just ended may have left a child that was not listed.
        return len(parents) == 2 and 0 in parents.values() and not parents.keys().isdisjoint(parents.values())

    def _marked(self, pid: int) -> bool:
        for thread in self.threads_from_first(pid):
            with suppress(OSError):
                return os.readlink(f"{thread}/ns/uts") == self._mark
        return False

    def kill(self) -> None:
        for pid in reversed(self.members()):
            with suppress(OSError):
                process = os.open(f"{self._proc}/{pid}", os.O_RDONLY | os.O_DIRECTORY)
                try:
                    kernel.signal_process(process, signal.SIGKILL)
                finally:
                    os.close(process)


def _parent(pid: int, proc: str = "/proc") -> int:
    try:
        return int(kernel.read(f"{proc}/{pid}/stat").rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return 0

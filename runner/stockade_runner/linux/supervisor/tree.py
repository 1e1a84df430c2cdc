"""Finds, measures and kills the processes of one launch."""

import os
import signal
from abc import ABC, abstractmethod
from contextlib import suppress

from . import kernel


class Tree(ABC):
    def __init__(self, proc: str) -> None:
        self._proc = proc

    @abstractmethod
    def members(self) -> list[int]: ...

    @abstractmethod
    def kill(self) -> None:
        """One pass. The caller repeats it until none is left."""

    def threads(self, pid: int) -> list[str]:
        """A process whose first thread has ended shows its state only under the others."""
        try:
            return [f"{self._proc}/{pid}/task/{tid}" for tid in os.listdir(f"{self._proc}/{pid}/task")]
        except OSError:
            return []

    def memory(self, *, exact: bool = True) -> int:
        """Bytes that no file backs. Unless `exact`, which is slower, shared pages count for each sharer."""
        total = 0
        for pid in self.members():
            for thread in self.threads(pid):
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
    """Everything below this process, which adopts orphans."""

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

    def _children(self, pid: int) -> list[int]:
        children: list[int] = []
        for thread in self.threads(pid):
            with suppress(OSError):
                children += map(int, kernel.read(f"{thread}/children").split())
        return children

    def includes(self, pid: int) -> bool:
        """For a process or a thread."""
        while pid > 1:
            pid = _parent(pid)
            if pid == os.getpid():
                return True
        return False

    def kill(self) -> None:
        for pid in self.members():
            with suppress(OSError):
                # A group dies at once, however fast it forks. It holds no stranger: the session is new.
                if os.getsid(pid) != os.getsid(0):
                    os.killpg(os.getpgid(pid), signal.SIGKILL)
                os.kill(pid, signal.SIGKILL)


class Marked(Tree):
    """The processes in a sandbox's /proc that share this process's UTS namespace, which none can leave."""

    def __init__(self, proc: str) -> None:
        super().__init__(proc)
        self._mark = os.readlink("/proc/self/ns/uts")

    def members(self) -> list[int]:
        try:
            pids = [int(name) for name in os.listdir(self._proc) if name.isdigit()]
        except OSError:
            return []
        return [pid for pid in pids if self._marked(pid)]

    def _marked(self, pid: int) -> bool:
        for thread in self.threads(pid):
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


def _parent(pid: int) -> int:
    try:
        return int(kernel.read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return 0

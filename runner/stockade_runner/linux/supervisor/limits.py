"""Limits a launch's memory and processes.

It uses a cgroup if the user has been delegated one, and otherwise resource limits and a watchdog.
"""

import os
import resource
import time
from contextlib import suppress

from . import kernel
from .plan import LaunchPlan
from .tree import Tree

# The kernel does not announce that a launch has grown, so the watchdog polls. In a cgroup the kernel enforces
# the limits on memory and tasks, and polling is needed only to count processes apart from threads.
_BUSY_SECONDS, _IDLE_SECONDS, _IDLE_SECONDS_IN_CGROUP = 0.05, 0.5, 60.0
# The kernel's limits count threads as processes, and their stacks as data. They are therefore set this much
# wider than the launch's limits, and only bound what can happen between two checks by the watchdog.
_THREADS_EACH = 8
_SPARE_TASKS = 2048
_SPARE_BYTES = 1 << 30


class Cgroup:
    """A cgroup that holds one launch, in which the kernel enforces its limits."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    @classmethod
    def create(cls, plan: LaunchPlan, root: str = "/sys/fs/cgroup") -> "Cgroup | None":
        """Creates the cgroup, or returns None if this user has not been delegated any.

        It is a sibling of our own cgroup, because a cgroup that holds processes cannot have children with
        limits. It is made only in the user's delegated subtree: root could write anywhere, and would escape
        the limits that stockade itself was started under.
        """
        group = None
        try:
            own = os.fsdecode(kernel.read("/proc/self/cgroup")).rpartition("0::")[2].strip()
            if f"/user@{os.getuid()}.service/" not in own:
                return None
            group = cls(f"{root}{os.path.dirname(own)}/stockade-{os.getpid()}")
            os.mkdir(group.folder)
            if plan.memory_bytes:
                group.set("memory.max", plan.memory_bytes)
                group.set("memory.oom.group", 1)
                with suppress(FileNotFoundError):
                    group.set("memory.swap.max", 0)
            if plan.processes:
                group.set("pids.max", (plan.processes + 8) * _THREADS_EACH)
        except OSError:
            if group:
                group.remove()
            return None
        return group

    def set(self, name: str, value: int) -> None:
        with open(os.open(f"{self.folder}/{name}", os.O_WRONLY), "wb", buffering=0) as file:
            file.write(b"%d" % value)

    def populated(self) -> bool:
        try:
            return kernel.fields(f"{self.folder}/cgroup.events").get(b"populated") == b"1"
        except OSError:
            return False

    def limit_met(self) -> str | None:
        for limit, file, event in (("memory", "memory", b"oom_kill"), ("processes", "pids", b"max")):
            with suppress(OSError, KeyError):
                if int(kernel.fields(f"{self.folder}/{file}.events")[event]):
                    return limit
        return None

    def remove(self) -> None:
        with suppress(OSError):
            os.rmdir(self.folder)


class Watchdog:
    """Applies a launch's limits when it starts, and then checks from time to time that it keeps to them."""

    def __init__(self, plan: LaunchPlan) -> None:
        self._memory, self._processes = plan.memory_bytes, plan.processes
        self._reservations = plan.limits_reservations
        self._active = bool(self._memory or self._processes)
        self._cgroup = Cgroup.create(plan) if self._active else None
        self._pause = _BUSY_SECONDS
        self._due = time.monotonic() + self._pause
        self._last = (0, 0)

    def enter(self) -> None:
        """Applies the limits to the calling process, which is the launch's first and is not yet confined."""
        _lower(resource.RLIMIT_CORE, 0)
        if self._memory:
            # If the machine runs out of memory first, the kernel kills these processes before the user's.
            with suppress(OSError), open("/proc/self/oom_score_adj", "wb", buffering=0) as score:
                score.write(b"1000")
        if self._cgroup:
            with suppress(OSError):
                self._cgroup.set("cgroup.procs", 0)
                return
        if self._memory and self._reservations:
            # A limit on the address space would also count the large ranges that Node and Go only reserve.
            _lower(resource.RLIMIT_DATA, 2 * self._memory + _SPARE_BYTES)
        if self._processes:
            running = int(kernel.read("/proc/loadavg").split()[3].partition(b"/")[2])
            _lower(resource.RLIMIT_NPROC, running + self._processes * _THREADS_EACH + _SPARE_TASKS)

    def milliseconds_left(self) -> float | None:
        return max(0, self._due - time.monotonic()) * 1000 if self._active else None

    def expect_change(self) -> None:
        """Brings the next check forward, because a launch that was idle has become busy."""
        self._due = min(self._due, time.monotonic() + _IDLE_SECONDS)

    def exceeded(self, tree: Tree) -> str | None:
        """Returns the limit that the launch has passed, if a check is due.

        Checks are frequent while the launch is changing, and grow rarer while it is not.
        """
        if not self._active or time.monotonic() < self._due:
            return None
        members = tree.members()
        now = count, size = len(members), tree.memory(members, exact=False)
        longest = _IDLE_SECONDS_IN_CGROUP if self._cgroup and self._cgroup.populated() else _IDLE_SECONDS
        self._pause = min(self._pause * 1.5, longest) if now == self._last else _BUSY_SECONDS
        self._last, self._due = now, time.monotonic() + self._pause
        if self._processes and count > self._processes:
            return "processes"
        if self._memory and size > self._memory and tree.memory() > self._memory:
            return "memory"
        return None

    def enforced(self) -> str | None:
        """Returns the limit that the kernel itself enforced, if any."""
        return self._cgroup.limit_met() if self._cgroup else None

    def close(self) -> None:
        if self._cgroup:
            self._cgroup.remove()


def _lower(which: int, value: int) -> None:
    current = resource.getrlimit(which)[0]
    if current != resource.RLIM_INFINITY:
        value = min(value, current)
    resource.setrlimit(which, (value, value))

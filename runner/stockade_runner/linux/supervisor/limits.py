"""Ceilings on a tree: a cgroup where one is delegated, else resource limits and a watchdog."""

import os
import resource
import time
from contextlib import suppress

from . import kernel
from .plan import Plan
from .tree import Tree

# Nothing tells of a growing tree, so the watchdog must look. In a cgroup the kernel holds the memory and
# the tasks, and the looks only tell processes from threads.
_BUSY_SECONDS, _IDLE_SECONDS, _IDLE_SECONDS_IN_CGROUP = 0.05, 0.5, 60.0
# The kernel counts threads as processes, and their stacks as data. Its limits are set this much wider
# than the ceilings, and only bound what can happen between two looks of the watchdog.
_THREADS_EACH = 8
_SPARE_TASKS = 2048
_SPARE_BYTES = 1 << 30


class Cgroup:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    @classmethod
    def create(cls, plan: Plan, root: str = "/sys/fs/cgroup") -> "Cgroup | None":
        """Beside our own, since one that holds processes cannot have limited children.

        Only in a subtree that was given to this user: root could write anywhere, and would escape the
        limits that it was started under.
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
    def __init__(self, plan: Plan) -> None:
        self._memory, self._processes = plan.memory_bytes, plan.processes
        self._active = bool(self._memory or self._processes)
        self._cgroup = Cgroup.create(plan) if self._active else None
        self._pause = _BUSY_SECONDS
        self._due = time.monotonic() + self._pause
        self._last = (0, 0)

    def enter(self) -> None:
        """In the first process, before it is confined."""
        _lower(resource.RLIMIT_CORE, 0)
        if self._cgroup:
            with suppress(OSError):
                self._cgroup.set("cgroup.procs", 0)
                return
        if self._memory:
            # Unlike the address space, this leaves out the ranges that Node and Go merely reserve.
            _lower(resource.RLIMIT_DATA, 2 * self._memory + _SPARE_BYTES)
        if self._processes:
            running = int(kernel.read("/proc/loadavg").split()[3].partition(b"/")[2])
            _lower(resource.RLIMIT_NPROC, running + self._processes * _THREADS_EACH + _SPARE_TASKS)

    def milliseconds_left(self) -> float | None:
        return max(0, self._due - time.monotonic()) * 1000 if self._active else None

    def exceeded(self, tree: Tree) -> str | None:
        """Looks when it is time to: often while the tree changes, seldom while it does not."""
        if not self._active or time.monotonic() < self._due:
            return None
        now = count, size = len(tree.members()), tree.memory(exact=False)
        longest = _IDLE_SECONDS_IN_CGROUP if self._cgroup and self._cgroup.populated() else _IDLE_SECONDS
        self._pause = min(self._pause * 1.5, longest) if now == self._last else _BUSY_SECONDS
        self._last, self._due = now, time.monotonic() + self._pause
        if self._processes and count > self._processes:
            return "processes"
        if self._memory and size > self._memory and tree.memory() > self._memory:
            return "memory"
        return None

    def enforced(self) -> str | None:
        """The ceiling that the kernel itself applied, if any."""
        return self._cgroup.limit_met() if self._cgroup else None

    def close(self) -> None:
        if self._cgroup:
            self._cgroup.remove()


def _lower(which: int, value: int) -> None:
    current = resource.getrlimit(which)[0]
    if current != resource.RLIM_INFINITY:
        value = min(value, current)
    resource.setrlimit(which, (value, value))

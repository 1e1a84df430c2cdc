"""What this process, and those that it started, hold of the machine."""

import asyncio
import gc
import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Child:
    pid: int
    started: str  # tells it from a later process with its id

    @property
    def alive(self):
        fields = _status(self.pid)
        return bool(fields) and fields[19] == self.started and fields[0] != "Z"

    @property
    def command(self):
        with suppress(OSError):
            return Path(f"/proc/{self.pid}/cmdline").read_text(errors="replace")
        return ""


def _status(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    return []


def descendants():
    """Parents first, and zombies included."""
    children = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        if fields := _status(pid):
            children.setdefault(int(fields[1]), []).append(Child(int(pid), fields[19]))
    found = children.get(os.getpid(), [])
    for each in found:
        found += children.get(each.pid, [])
    return found


def resident_mb(pid):
    return int(_status(pid)[21]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def counts():
    """Each of these must come back exactly."""
    gc.collect()
    return {
        "descriptors": len(os.listdir("/proc/self/fd")),
        "tasks": len(asyncio.all_tasks()),
        "processes": len(descendants()),
        "temporary folders": len(os.listdir(tempfile.gettempdir())),
    }

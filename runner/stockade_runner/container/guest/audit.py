"""Checks from the inside that the engine did as it was asked, before anything is started."""

from __future__ import annotations

import os
from typing import Any, NamedTuple


class Mounted(NamedTuple):
    number: int
    device: bytes
    root: str  # what is mounted, as a path on its device
    writable: bool


def mounts() -> dict[str, Mounted]:
    found = {}
    with open("/proc/self/mountinfo", "rb") as lines:
        for line in lines:
            number, _, device, root, point, options = line.split(b" ")[:6]
            found[_path(point)] = Mounted(int(number), device, _path(root), options.startswith(b"rw"))
    return found


def _path(escaped: bytes) -> str:
    return os.fsdecode(escaped.decode("unicode_escape").encode("latin-1"))


def fault(launch: dict[str, Any]) -> str | None:
    """Returns why the container does not confine the launch, or None if it does."""
    with open("/proc/self/status") as lines:
        status = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    mounted = mounts()
    if os.getuid() == 0 or int(status["CapBnd"], 16) or status.get("NoNewPrivs") == "0":
        return "the container is privileged"
    if status.get("Seccomp") != "2":
        return "the container has no seccomp filter"
    if mounted["/"].writable:
        return "the container's root is writable"
    # The engine follows symlinks when it mounts, and an earlier command may have replaced a path with one
    # since the host checked it. Each mount is therefore compared with what it should be.
    for point, above in launch["mounts"].items():
        if point not in mounted:
            return f"{point} was not mounted in its place"
        if above:
            inner, outer = mounted[point], mounted[above]
            expected = os.path.join(outer.root, os.path.relpath(point, above))
            if (inner.device, inner.root) != (outer.device, expected):
                return f"{point} is on another filesystem, or was replaced while the container started"
    return None

"""The bwrap runner: namespaces and seccomp."""

import functools
import os
import platform
import shutil
import stat

from stockade_runner.interface import Ability, Finding
from stockade_runner.linux import advice, seccomp, system
from stockade_runner.linux.base import LinuxRunner
from stockade_runner.linux.supervisor.plan import Plan
from stockade_runner.linux.view import View, above

_SHARED_MEMORY_BYTES = 1 << 30
_STANDARD_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
    "/dev/ptmx": "pts/ptmx",
}


def find_bwrap() -> str | None:
    """Only in the system's folders: PATH can lead into a workspace, and this program runs unconfined."""
    found = shutil.which("bwrap", path=":".join((*system.SEARCH, "/run/current-system/sw/bin")))
    return os.path.realpath(found) if found else None


class BwrapRunner(LinuxRunner):
    name = "bwrap"

    def __init__(self) -> None:
        super().__init__()
        self._program = find_bwrap() or ""

    def _missing(self) -> Finding | None:
        if not self._program:
            return Finding(False, "bubblewrap is not installed", advice.install("bubblewrap"))
        return None

    def _explain(self, ability: Ability, reason: str) -> Finding:
        if reason.startswith("bwrap:"):
            # bubblewrap goes on to advise a machine-wide switch.
            cause = reason.partition(", likely because")[0].partition(". ")[0].rstrip(".")
            return Finding(False, f"it is denied namespaces ({cause})", advice.user_namespaces(self._program))
        return Finding(False, reason, "It needs Linux 5.12 or later. Try the landlock or docker runner.")

    def _detail(self) -> str:
        return f"{self._program or 'no bubblewrap'}, Linux {platform.release()}"

    def _filters(self, judged: seccomp.Judged = "nothing") -> seccomp.Filters:
        return seccomp.filters(namespaces=True, judged=judged)

    def _supervisor_arguments(self) -> tuple[str, ...]:
        return (self._program,)

    def _lay_out(self, plan: Plan, files: View, temporary: str) -> None:
        plan.temporary = "/run/stockade/tmp" if "/tmp" in files.rules else "/tmp"
        mounts = {
            "/": ("folder", ""),
            **{path: _mount(path, access) for path, access in files.rules.items()},
            **{path: ("device", path) for path in (*system.DEVICES, "/dev/tty") if os.path.exists(path)},
            **{path: ("link", target) for path, target in _STANDARD_LINKS.items()},
            "/dev/pts": ("terminals", ""),
            # Read-only, since root needs no capability to write the kernel's settings there.
            "/proc": ("read", "/proc"),
            **dict.fromkeys(_privileged_proc_files(), ("blank", "")),
            plan.temporary: ("temporary", temporary),
        }
        for path, source in files.stand_ins.items():
            if mounts.get(path) == ("blank", ""):
                mounts[path] = ("read", source)
        mounts.setdefault("/dev/shm", ("memory", str(plan.memory_bytes or _SHARED_MEMORY_BYTES)))

        def covered(path: str) -> bool:
            return next(mounts[at][0] for at in (path, *above(path)) if at in mounts) in ("read", "write")

        for path, target in files.links.items():
            if not covered(path):
                mounts.setdefault(path, ("link", target))
        if not covered(plan.cwd):
            mounts.setdefault(plan.cwd, ("place", ""))
        if plan.temporary == "/tmp":
            # The way to a path under /tmp gets a mount of its own, so that no launch can rearrange it.
            for path in [path for path in mounts if path.startswith("/tmp/")]:
                mounts.setdefault("/".join(path.split("/")[:3]), ("folder", ""))
        plan.mounts = [(kind, path, source) for path, (kind, source) in sorted(mounts.items())]
        plan.pins = list(files.pins)
        if plan.processes:
            plan.processes += 1  # bubblewrap itself


def _mount(path: str, access: str) -> tuple[str, str]:
    if access != "hidden":
        return access, path
    return "hidden" if os.path.isdir(path) else "blank", ""


@functools.cache
def _privileged_proc_files() -> list[str]:
    """What root could read there and others cannot, and the names of the user's keys."""
    files = [entry for entry in os.scandir("/proc") if entry.is_file(follow_symlinks=False)]
    return [entry.path for entry in files if entry.name == "keys" or not entry.stat().st_mode & stat.S_IROTH]

"""The bwrap runner: namespaces and seccomp."""

import functools
import os
import platform
import shutil
import stat

from stockade_runner.interface import Ability, Finding
from stockade_runner.linux import advice, seccomp, system
from stockade_runner.linux.base import LinuxRunner
from stockade_runner.linux.supervisor.plan import LaunchPlan
from stockade_runner.linux.view import LaunchView, above

_SHARED_MEMORY_BYTES = 1 << 30
_STANDARD_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
    "/dev/ptmx": "pts/ptmx",
}


def find_bwrap() -> str | None:
    """Looks for bubblewrap in the system's folders only.

    PATH can lead into a workspace, and the program that is found here runs unconfined.
    """
    found = shutil.which("bwrap", path=":".join((*system.SEARCH, "/run/current-system/sw/bin")))
    return os.path.realpath(found) if found else None


class BwrapRunner(LinuxRunner):
    """Confines a launch in namespaces, with a root folder that holds only what was granted."""

    name = "bwrap"
    _mounts = True

    def __init__(self) -> None:
        super().__init__()
        self._program = find_bwrap() or ""

    def _missing(self) -> Finding | None:
        if not self._program:
            return Finding(False, "bubblewrap is not installed", advice.install("bubblewrap"))
        return None

    def _explain(self, ability: Ability, reason: str) -> Finding:
        if reason.startswith("bwrap:"):
            # The rest of bubblewrap's message advises a machine-wide switch, so it is cut off.
            cause = reason.partition(", likely because")[0].partition(". ")[0].rstrip(".")
            return Finding(False, f"it is denied namespaces ({cause})", advice.user_namespaces(self._program))
        return Finding(False, reason, "It needs Linux 5.12 or later. Try the landlock or docker runner.")

    def _detail(self) -> str:
        return f"{self._program or 'no bubblewrap'}, Linux {platform.release()}"

    def _filters(
        self, judged: seccomp.Judged = "nothing", serves: bool = False, watched: seccomp.Watched = "nothing"
    ) -> seccomp.SeccompPrograms:
        return seccomp.filters(namespaces=True, judged=judged, serves=serves, watched=watched)

    def _supervisor_arguments(self) -> tuple[str, ...]:
        return (self._program,)

    def _lay_out(self, plan: LaunchPlan, files: LaunchView, temporary: str) -> None:
        plan.temporary = "/run/stockade/tmp" if "/tmp" in files.rules else "/tmp"
        mounts = {
            "/": ("folder", ""),
            **{path: _mount(path, access) for path, access in files.rules.items()},
            **{path: ("device", path) for path in (*system.DEVICES, "/dev/tty") if os.path.exists(path)},
            **{path: ("link", target) for path, target in _STANDARD_LINKS.items()},
            "/dev/pts": ("terminals", ""),
            # /proc is read-only, because root needs no capability to change the kernel's settings there.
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
            # All launches of a sandbox can write /tmp. A folder there that leads to a mount gets a mount of
            # its own, so that another launch cannot replace it with a symlink.
            for path in [path for path in mounts if path.startswith("/tmp/")]:
                mounts.setdefault("/".join(path.split("/")[:3]), ("folder", ""))
        plan.mounts = [(kind, path, source) for path, (kind, source) in sorted(mounts.items())]
        plan.pins = list(files.pins)
        if plan.processes:
            # bubblewrap counts as one of the launch's processes.
            plan.processes += 1


def _mount(path: str, access: str) -> tuple[str, str]:
    if access != "hidden":
        return access, path
    return "hidden" if os.path.isdir(path) else "blank", ""


@functools.cache
def _privileged_proc_files() -> list[str]:
    """Lists the files in /proc that only root can read, and the one that names the user's keys."""
    files = [entry for entry in os.scandir("/proc") if entry.is_file(follow_symlinks=False)]
    return [entry.path for entry in files if entry.name == "keys" or not entry.stat().st_mode & stat.S_IROTH]

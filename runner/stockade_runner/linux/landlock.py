"""The landlock runner: Landlock and seccomp, with nothing to install."""

import os
import platform
from collections.abc import Iterator
from contextlib import suppress

from stockade_runner.interface import Ability, Finding, LaunchRefused
from stockade_runner.launch import Launch
from stockade_runner.linux import advice, seccomp, system
from stockade_runner.linux.base import LinuxRunner
from stockade_runner.linux.bwrap import find_bwrap
from stockade_runner.linux.supervisor import landlock
from stockade_runner.linux.supervisor.plan import LaunchPlan
from stockade_runner.linux.view import LaunchView, above

# Under older versions of Landlock, no file can be renamed into another folder.
_OLDEST_ABI = 2
_SIGNAL_SCOPE_ABI = 6
_MACHINE_FACTS = ("cpuinfo", "meminfo", "stat", "loadavg", "uptime", "version", "filesystems")


class LandlockRunner(LinuxRunner):
    """Confines a launch with Landlock rules, for machines that do not allow user namespaces.

    A Landlock rule can only add access, so this runner cannot protect a path inside a writable folder.
    """

    name = "landlock"

    def __init__(self, max_abi: int | None = None) -> None:
        """With `max_abi`, it behaves as on an older kernel."""
        super().__init__()
        self._abi = landlock.abi() if max_abi is None else min(landlock.abi(), max_abi)

    def _missing(self) -> Finding | None:
        if self._abi < _OLDEST_ABI:
            return Finding(False, "it needs Linux 5.19 or later, with Landlock switched on", _use_bwrap())
        return None

    def _explain(self, ability: Ability, reason: str) -> Finding:
        return Finding(False, reason, _use_bwrap())

    def _detail(self) -> str:
        return f"Landlock ABI {self._abi}, Linux {platform.release()}"

    def _filters(
        self, judged: seccomp.Judged = "nothing", serves: bool = False, watched: seccomp.Watched = "nothing"
    ) -> seccomp.SeccompPrograms:
        scoped = self._abi >= _SIGNAL_SCOPE_ABI
        return seccomp.filters(
            namespaces=False, scoped_signals=scoped, judged=judged, serves=serves, watched=watched
        )

    def _refusal(self, launch: Launch, files: LaunchView) -> LaunchRefused | None:
        exposed = [*(path for path in files.rules if _in_writable(files, path)), *files.pins]
        if not exposed or launch.accept_unprotected:
            return None
        return LaunchRefused(
            self.name,
            4,
            f"it cannot protect {exposed[0]} inside a writable folder",
            f"Pass --accept-unprotected-workspace to go ahead without that protection. {_use_bwrap()}",
        )

    def _lay_out(self, plan: LaunchPlan, files: LaunchView, temporary: str) -> None:
        plan.abi, plan.temporary = self._abi, temporary
        # The launch has no UDP, so the C library must ask for names over TCP.
        plan.env["RES_OPTIONS"] = "use-vc"
        if plan.serves:
            plan.grants.append(("device", "/dev/ptmx"))
            # Java ignores TMPDIR, and this is the only variable that every Java program reads.
            plan.env["JAVA_TOOL_OPTIONS"] = f'-Djava.io.tmpdir="{temporary}"'
        if files.access("/etc/gitconfig") == "hidden":
            # Landlock makes a hidden file fail with "permission denied", which git treats as fatal.
            plan.env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
        hidden = [path for path, access in files.rules.items() if access == "hidden"]
        split = {folder for path in hidden for folder in above(path)}
        # The right to list a folder also covers every folder beneath it, so one that holds a hidden folder
        # goes without. A runtime is the exception: Python cannot start unless it can list its library.
        closed = (path for path in hidden if os.path.isdir(path) and files.runtime.isdisjoint(above(path)))
        unlisted = {folder for path in closed for folder in above(path)}

        def around(path: str) -> Iterator[tuple[str, str]]:
            """Hides paths by granting their neighbours, since a grant covers everything beneath it."""
            if path not in split:
                yield "read", path
                return
            if path not in unlisted:
                yield "list", path
            with suppress(OSError):
                for entry in list(os.scandir(path)):
                    if entry.path not in files.rules and not entry.is_symlink():
                        yield from around(entry.path)

        for path, access in files.rules.items():
            if access != "hidden":
                plan.grants += around(path) if access == "read" else [("write", path)]
        plan.grants += [("device", path) for path in system.DEVICES]
        plan.grants += [("read", f"/proc/{name}") for name in _MACHINE_FACTS]
        plan.grants.append(("write", temporary))


def _in_writable(files: LaunchView, path: str) -> bool:
    return any(files.rules.get(folder) == "write" for folder in above(path))


def _use_bwrap() -> str:
    if find_bwrap():
        return "The bwrap runner can do this, where it is allowed user namespaces."
    return f"The bwrap runner can do this. {advice.install('bubblewrap')}"

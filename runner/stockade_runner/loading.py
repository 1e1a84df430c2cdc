"""Finds a runner by name, importing only that one."""

import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import get_args

from stockade_runner.interface import Ability, Finding, LaunchRefused, Report, Runner, RunnerError, Sandbox
from stockade_runner.launch import Image, Launch, Platform

NAMES = ("bwrap", "landlock", "docker")  # in order of preference


def load(name: str, *, oci_runtime: str | None = None) -> Runner:
    """A runner that cannot work on this machine still loads, and says why when it is probed."""
    if name not in NAMES:
        raise RunnerError(f"there is no runner {name!r}; choose from {', '.join(NAMES)}")
    if name == "docker":
        from stockade_runner.docker import DockerRunner

        return DockerRunner(oci_runtime=oci_runtime)
    if not sys.platform.startswith("linux"):
        return _NeedsLinux(name)
    if name == "bwrap":
        from stockade_runner.linux.bwrap import BwrapRunner

        return BwrapRunner()
    from stockade_runner.linux.landlock import LandlockRunner

    return LandlockRunner()


class _NeedsLinux:
    _FINDING = Finding(False, "it runs only on Linux", "Use the docker runner (--runner docker).")

    def __init__(self, name: str) -> None:
        self.name = name

    async def probe(self) -> Report:
        return Report(self.name, sys.platform, dict.fromkeys(get_args(Ability), self._FINDING))

    async def prepare(self, image: Image | None, progress: Callable[[str], None]) -> Platform | None:
        return None

    async def check(self, launch: Launch) -> None:
        raise self._refusal()

    def open(self, label: str) -> AbstractAsyncContextManager[Sandbox]:
        raise self._refusal()

    def _refusal(self) -> LaunchRefused:
        return LaunchRefused(self.name, 3, self._FINDING.reason, self._FINDING.fix)

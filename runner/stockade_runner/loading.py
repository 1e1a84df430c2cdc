"""Finds a runner by name, importing only that one."""

import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from importlib import import_module
from importlib.util import find_spec
from typing import Any, get_args

from stockade_runner.interface import Ability, Finding, LaunchRefused, Report, Runner, RunnerError, Sandbox
from stockade_runner.launch import Image, Launch, Platform


def load(name: str, **options: Any) -> Runner:
    """Creates `NameRunner` from `stockade_runner.name`, or else from `stockade_runner.linux.name`.

    A runner that cannot work on this machine still loads, and says why when it is probed.
    """
    module = f"stockade_runner.{name}"
    if not find_spec(module):
        module = f"stockade_runner.linux.{name}"
        if not find_spec(module):
            raise RunnerError(f"there is no runner {name!r}")
        if not sys.platform.startswith("linux"):
            return _NeedsLinux(name)
    runner: Runner = getattr(import_module(module), f"{name.title()}Runner")(**options)
    return runner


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

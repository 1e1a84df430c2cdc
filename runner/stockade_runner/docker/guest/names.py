"""Protects files by name, which a mount cannot: it is lost when the host saves the file anew.

The judging is the Linux runners' own code, which the host sends with such a launch.
"""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from stockade_runner.docker.guest import connections, filters

SUPERVISOR = "stockade_runner.linux.supervisor"
# Other ways to make a change that is judged. Programs fall back from these errors.
_UNJUDGED = {
    **dict.fromkeys(("utime", "utimes", "futimesat", "fchmodat2"), filters.FAIL | errno.ENOSYS),
    **{
        f"{kind}{verb}xattr": filters.FAIL | errno.EOPNOTSUPP
        for kind in ("", "l", "f")
        for verb in ("set", "remove")
    },
}


class _Importer:
    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = {f"{SUPERVISOR}.{name}": text for name, text in sources.items()}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self._sources else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self._sources[module.__name__], module.__name__, "exec"), vars(module))


class Names:
    def __init__(self, order: dict[str, Any]) -> None:
        for package in ("stockade_runner", SUPERVISOR):
            sys.modules.setdefault(package, ModuleType(package)).__path__ = []
        sys.meta_path.insert(0, _Importer(order["sources"]))
        from stockade_runner.linux.supervisor import files, metadata, plan

        self._plan = plan.Plan()
        vars(self._plan).update(order["plan"])
        self._writes = "write" in self._plan.rules.values()
        self._calls = ["connect", *files.OPENS, *([*files.CHANGES, *metadata.CALLS] if self._writes else [])]

    def trap(self) -> int:
        """In the launch's first process. Its calls are judged from the second of these filters on."""
        filters.install(_UNJUDGED if self._writes else {})
        return filters.install(dict.fromkeys(self._calls, filters.NOTIFY))

    def answerer(self, listener: int, private_mounts: set[int]) -> Callable[[], None]:
        """In process 1, which has the launch's own mounts, user and lack of capabilities."""
        from stockade_runner.linux.supervisor import calls, files

        def connect(call: calls.Call) -> None:
            arguments = call.integer(0), call.args[1], call.integer(2)
            connections.connect(call.thread, *arguments, private_mounts, call.confirm)

        handlers = files.Files(self._plan, restrain=lambda: None, prepare=lambda: None).handlers()
        names = {number: name for name, number in filters.numbers(os.uname().machine).items()}
        return calls.Mediator(listener, names, {**handlers, "connect": connect}).answer

"""Protects files in shared folders by their names. A mount cannot do that, because it is lost when an editor
on the host replaces the file.

The judging is done by the Linux runners' own code, which the host sends along with such a launch.
"""

from __future__ import annotations

import errno
import os
import socket
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from stockade_runner.container.guest import audit, filters
from stockade_runner.linux.supervisor.calls import Handler, SystemCall

SUPERVISOR = "stockade_runner.linux.supervisor"
# These calls also change a file, but have no handler. They fail with errors that make programs use other
# calls.
_UNJUDGED = {
    **dict.fromkeys(("utime", "utimes", "futimesat", "fchmodat2"), filters.FAIL | errno.ENOSYS),
    **{
        f"{kind}{verb}xattr": filters.FAIL | errno.EOPNOTSUPP
        for kind in ("", "l", "f")
        for verb in ("set", "remove")
    },
}


class _Importer:
    """Imports the supervisor's modules from the source text that the host sent."""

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


class NameGuard:
    """Diverts the launch's calls on files to the guest, and answers them with the supervisor's handlers."""

    def __init__(self, order: dict[str, Any]) -> None:
        for package in ("stockade_runner", SUPERVISOR):
            sys.modules.setdefault(package, ModuleType(package)).__path__ = []
        sys.meta_path.insert(0, _Importer(order["sources"]))
        from stockade_runner.linux.supervisor import files, metadata, plan

        self._plan = plan.LaunchPlan()
        vars(self._plan).update(order["plan"])
        self._writes = "write" in self._plan.rules.values()
        self._calls = [*files.OPENS, *([*files.CHANGES, *metadata.CALLS] if self._writes else [])]

    def divert_calls(self, others: Sequence[str]) -> int:
        """Runs in the launch's first process, and returns the descriptor on which its calls arrive.

        It always installs two filters, because the handlers judge a process only once it has two more than
        the guest.
        """
        filters.install(_UNJUDGED if self._writes else {})
        return filters.install(dict.fromkeys((*others, *self._calls), filters.NOTIFY))

    def handlers(self) -> dict[str, Handler]:
        """Returns the handler for each call on files.

        The guest has the same mounts and user as the launch and no capabilities, so it needs no further
        restraint.
        """
        from stockade_runner.linux.supervisor import files

        return files.FileCalls(self._plan, restrain=lambda: None, prepare=lambda: None).handlers()


class LateGuard(NameGuard):
    """Guards a launch that has a referee. Its mounts protect it, until the host finds more to protect.

    A running container's mounts cannot change. So from then on, each call on files is judged by its path.
    """

    def __init__(self, order: dict[str, Any], referee: str) -> None:
        super().__init__(order)
        from stockade_runner.linux.supervisor import files, referrals

        def dial() -> socket.socket:
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(referee)
            return connection

        self._calls = ["truncate", *files.OPENS, *files.CHANGES]
        self._numbers = {number: name for name, number in filters.numbers(os.uname().machine).items()}
        self._mounted = dict(self._plan.rules)
        self._mounted_stand_ins = set(self._plan.stand_ins)
        self._referrals = referrals.Referrals(self._numbers, self._plan.rules, dial, None)
        self._late: dict[str, Handler] = {}
        # A change of mode or time reveals nothing, so those calls are left to the kernel.
        self._writes = False

    def protect(self, order: dict[str, Any]) -> None:
        from stockade_runner.linux.supervisor import files

        # A mount falls off when the host replaces its file.
        rules, points = order["rules"], audit.mounts()
        wanted = {path: "hidden" if path in order["stand_ins"] else rules[path] for path in rules}
        had = {
            path: "hidden" if path in self._mounted_stand_ins else self._mounted[path]
            for path in self._mounted
        }
        late = {
            path: access
            for path, access in wanted.items()
            if access != "write" and (path not in points or had.get(path) != access)
        }
        self._referrals.rules = rules
        if late or self._late:
            self._plan.rules, self._plan.stand_ins = {**rules, **late}, order["stand_ins"]
            self._late = files.FileCalls(self._plan, restrain=lambda: None, prepare=lambda: None).handlers()

    def handlers(self) -> dict[str, Handler]:
        referred = self._referrals.handlers()

        def handle(call: SystemCall) -> bool | int | None:
            name = self._numbers[call.number]
            result = referred[name](call) if name in referred else True
            return self._late[name](call) if result is True and self._late else result

        return dict.fromkeys(self._calls, handle)

    def passes(self, call: SystemCall) -> bool:
        """Returns True for a call that only reads a file, for as long as the mounts are enough."""
        index = {"open": 1, "openat": 2}.get(self._numbers[call.number])
        return not self._late and index is not None and not call.args[index] & os.O_ACCMODE

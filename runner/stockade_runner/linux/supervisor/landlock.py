"""Confinement by Landlock, with the keeper standing in for what Landlock leaves open."""

import errno
import os
import socket
import stat
import struct
from collections.abc import Callable
from contextlib import suppress

from . import kernel, metadata, targets
from .calls import Call, Handler, failure
from .confinement import Confinement, fork
from .files import OWN_ENTRIES, Files
from .lookup import Lookup
from .network import Address, connector, dial
from .plan import Plan
from .tree import Descendants, Tree

_EXECUTE, _WRITE, _READ, _LIST, _TRUNCATE, _IOCTL = 1, 2, 4, 8, 1 << 14, 1 << 15
_MAKE_DEVICES = 1 << 6 | 1 << 11
_ON_FILES = _EXECUTE | _WRITE | _READ | _TRUNCATE | _IOCTL
_RIGHTS = {
    "list": _LIST,
    "read": _EXECUTE | _READ | _LIST,
    "device": _READ | _WRITE | _TRUNCATE | _IOCTL,
    "write": ~(_MAKE_DEVICES | _IOCTL),
}
_TCP = _SCOPES = 0b11
_CLONE_FS = 0x200


def abi() -> int:
    """The kernel's Landlock ABI, or 0."""
    try:
        return kernel.call("landlock_create_ruleset", None, 0, 1)
    except OSError:
        return 0


class Landlock(Confinement):
    def spawn(self, plan: Plan, child: Callable[[], None]) -> int:
        self._handled = (1 << (16 if plan.abi >= 5 else 15 if plan.abi >= 3 else 14)) - 1
        self._ruleset = self._rules(plan, plan.grants)
        # The keeper acts for the launch, so it must be able to do no more than the launch's user.
        kernel.drop_capabilities()
        return fork(child)

    def _rules(self, plan: Plan, grants: list[tuple[str, str]]) -> int:
        attributes = struct.pack("QQQ", self._handled, _TCP * (plan.abi >= 4), _SCOPES * (plan.abi >= 6))
        ruleset = kernel.call("landlock_create_ruleset", attributes, len(attributes), 0)
        for kind, path in grants:
            self._grant(ruleset, kind, path)
        return ruleset

    def _grant(self, ruleset: int, kind: str, path: str) -> None:
        with suppress(FileNotFoundError, PermissionError):
            handle = kernel.locate(path)
            rights = _RIGHTS[kind] & self._handled
            if not stat.S_ISDIR(os.fstat(handle).st_mode):
                rights &= _ON_FILES
            if rights:
                kernel.call("landlock_add_rule", ruleset, 1, struct.pack("=Qi", rights, handle), 0)
            os.close(handle)

    def prepare(self, plan: Plan) -> None:
        os.chdir(plan.cwd)
        # All of /proc would show every process's command line, so only the first process sees itself.
        for name in OWN_ENTRIES:
            self._grant(self._ruleset, "read", f"/proc/{os.getpid()}/{name}")
        kernel.call("landlock_restrict_self", self._ruleset, 0)

    def execute(self, plan: Plan) -> None:
        kernel.install_filter(plan.refused)
        name = plan.argv[0]
        paths = [name] if "/" in name else [f"{folder}/{name}" for folder in plan.env["PATH"].split(":")]
        for path in paths[:-1]:
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                os.execve(path, plan.argv, plan.env)
        os.execve(paths[-1], plan.argv, plan.env)

    def tree(self) -> Tree:
        return Descendants()

    def handlers(self, plan: Plan) -> dict[str, Handler]:
        writable = [path for kind, path in plan.grants if kind == "write"]
        files = metadata.handlers(_inside(writable))
        if plan.shared:
            # Without the shared folders, so that one that is moved is closed rather than left unjudged.
            shared = _inside(list(plan.shared))
            rest = self._rules(plan, [(kind, path) for kind, path in plan.grants if not shared(path)])
            files = Files(
                plan, restrain=lambda: kernel.call("landlock_restrict_self", rest, 0), prepare=lambda: None
            ).handlers(_inside(writable))
        servers = _Servers(self._ruleset)
        return {
            "connect": connector(plan, servers.connect),
            "bind": servers.bind,
            **files,
            **targets.handlers(Descendants()),
        }


def _inside(folders: list[str]) -> Callable[[str], bool]:
    starts = tuple(folder.rstrip("/") + "/" for folder in folders)
    return lambda path: f"{path}/".startswith(starts)


class _Servers:
    """Unix sockets that the launch itself serves in its writable folders. There is no other kind."""

    def __init__(self, ruleset: int) -> None:
        self._ruleset = ruleset
        self._bound: set[tuple[int, int]] = set()

    def bind(self, call: Call) -> None:
        """Also listens: seccomp cannot tell a Unix socket from a TCP one, so `listen` does nothing."""
        path = Address(call).path
        if not path:
            raise failure(errno.EACCES)
        with socket.socket(socket.AF_UNIX) as server:
            kernel.call("unshare", _CLONE_FS)
            os.chdir(f"/proc/{call.thread}/cwd")
            os.umask(0o077)
            call.replace(0, server.fileno())
            # This thread ends with the call. Until then, Landlock judges it as it would the caller.
            kernel.call("landlock_restrict_self", self._ruleset, 0)
            server.bind(path)
            server.listen(socket.SOMAXCONN)
            made = os.lstat(path)
            self._bound.add((made.st_dev, made.st_ino))

    def connect(self, call: Call, address: Address) -> None:
        if not address.path:
            raise failure(errno.EACCES)
        with Lookup(call) as lookup:
            handle = os.dup(lookup.file(address.path))
        found = os.fstat(handle)
        if (found.st_dev, found.st_ino) not in self._bound:
            os.close(handle)
            raise failure(errno.EACCES)
        with dial(handle) as connection:
            # A file can be swapped, and its number reused. Who listens cannot be faked.
            if connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED) != os.getpid():
                raise failure(errno.EACCES)
            call.replace(0, connection.fileno())

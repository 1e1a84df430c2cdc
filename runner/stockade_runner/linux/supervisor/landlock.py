"""Confines a launch with Landlock. The keeper makes the calls that Landlock cannot restrict."""

import errno
import os
import socket
import stat
import struct
from collections.abc import Callable
from contextlib import suppress

from . import kernel, metadata, targets
from .calls import Handler, SystemCall, failure
from .confinement import ConfinementMethod, fork
from .files import OWN_ENTRIES, FileCalls
from .lookup import Lookup
from .network import Network, dial
from .plan import LaunchPlan
from .shared_devices import SharedDevices
from .shared_loopback import SharedLoopback, own_addresses
from .sockets import Address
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


class Landlock(ConfinementMethod):
    """Confines a launch by rules on what it may use, without giving it any namespace."""

    def __init__(self, folder: str) -> None:
        """Takes the sandbox's own folder, of which a launch can reach only the temporary folder inside."""
        self._shared_memory, self._addresses = f"{folder}/shm", own_addresses()
        self._devices: SharedDevices | None = None

    def spawn(self, plan: LaunchPlan, child: Callable[[], None]) -> int:
        self._handled = (1 << (16 if plan.abi >= 5 else 15 if plan.abi >= 3 else 14)) - 1
        self._ruleset = self._rules(plan, plan.grants)
        # The keeper acts for the launch, so it must be able to do no more than the launch's user.
        kernel.drop_capabilities()
        return fork(child)

    def _rules(self, plan: LaunchPlan, grants: list[tuple[str, str]]) -> int:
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

    def prepare(self, plan: LaunchPlan) -> None:
        """Puts the Landlock rules in force. That cannot be undone, so the last rules are added first."""
        os.chdir(plan.cwd)
        # Granting all of /proc would show every process's command line. Only the first process's id is known
        # before the rules are fixed, so only that process can read its own entries.
        for name in OWN_ENTRIES:
            self._grant(self._ruleset, "read", f"/proc/{os.getpid()}/{name}")
        kernel.call("landlock_restrict_self", self._ruleset, 0)

    def execute(self, plan: LaunchPlan) -> None:
        kernel.install_filter(plan.refused)
        name = plan.argv[0]
        paths = [name] if "/" in name else [f"{folder}/{name}" for folder in plan.env["PATH"].split(":")]
        for path in paths[:-1]:
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                os.execve(path, plan.argv, plan.env)
        os.execve(paths[-1], plan.argv, plan.env)

    def passes(self, call: SystemCall) -> bool:
        return self._devices is not None and self._devices.passes(call)

    def tree(self) -> Tree:
        return Descendants()

    def handlers(self, plan: LaunchPlan) -> dict[str, Handler]:
        writable = [path for kind, path in plan.grants if kind == "write"]
        files = metadata.handlers(_inside(writable))
        if plan.shared:
            # Without the shared folders, so that one that is moved is closed rather than left unjudged.
            shared = _inside(list(plan.shared))
            # The keeper takes on these rules for a call outside the shared folders. They leave those folders
            # out, so that a folder which was moved, and no longer matches its path, is refused and not left
            # unjudged.
            rest = self._rules(plan, [(kind, path) for kind, path in plan.grants if not shared(path)])
            files = FileCalls(
                plan, restrain=lambda: kernel.call("landlock_restrict_self", rest, 0), prepare=lambda: None
            ).handlers(_inside(writable))
        servers, loopback = _Servers(self._ruleset), SharedLoopback(self._addresses if plan.serves else {})
        network = Network.of(plan, loopback, servers.connect)

        def bind(call: SystemCall) -> None:
            address = Address(call)
            if not address.host:
                servers.bind(call, address)
            elif listening := loopback.bind(call, address):
                network.announce(listening)

        readable = _inside([path for kind, path in plan.grants if kind != "device"])
        if plan.serves:
            self._devices = SharedDevices(self._shared_memory, plan.calls, readable)
            # A launch whose files are judged by name needs those handlers for every open.
            files = self._devices.handlers() | files
            self._devices = None if plan.shared else self._devices
        return {
            **network.handlers(),
            **loopback.handlers(),
            "bind": bind,
            **files,
            **targets.handlers(Descendants()),
        }


def _inside(folders: list[str]) -> Callable[[str], bool]:
    starts = tuple(folder.rstrip("/") + "/" for folder in folders)
    return lambda path: f"{path}/".startswith(starts)


class _Servers:
    """Lets a launch serve Unix sockets in its writable folders, and connect only to those."""

    def __init__(self, ruleset: int) -> None:
        self._ruleset = ruleset
        self._bound: set[tuple[int, int]] = set()

    def bind(self, call: SystemCall, address: Address) -> None:
        """Binds a Unix socket for the caller, and also listens on it.

        The launch's own `listen` does nothing for a Unix socket. This way the keeper is the process that
        listens, by which `connect` recognises the launch's own sockets.
        """
        path = address.path
        if not path:
            raise failure(errno.EACCES)
        with socket.socket(socket.AF_UNIX) as server:
            # This gives the thread a working folder and umask of its own, apart from the keeper's other
            # threads.
            kernel.call("unshare", _CLONE_FS)
            os.chdir(f"/proc/{call.thread}/cwd")
            os.umask(0o077)
            call.replace(0, server.fileno())
            # This thread takes on the launch's rules, so it can create the socket only where the launch
            # could. The restriction ends with the thread, when the call is answered.
            kernel.call("landlock_restrict_self", self._ruleset, 0)
            server.bind(path)
            server.listen(socket.SOMAXCONN)
            made = os.lstat(path)
            self._bound.add((made.st_dev, made.st_ino))

    def connect(self, call: SystemCall, address: Address) -> None:
        if not address.path:
            raise failure(errno.EACCES)
        with Lookup(call) as lookup:
            handle = os.dup(lookup.file(address.path))
        found = os.fstat(handle)
        if (found.st_dev, found.st_ino) not in self._bound:
            os.close(handle)
            raise failure(errno.EACCES)
        with dial(handle) as connection:
            # The socket's file could have been replaced by one with the same inode number. The id of the
            # listening process cannot be faked, and for the launch's own sockets it is the keeper's.
            if connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED) != os.getpid():
                raise failure(errno.EACCES)
            call.replace(0, connection.fileno())

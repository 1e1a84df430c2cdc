"""Confines a launch with namespaces.

bubblewrap creates the user namespaces and enters each launch's root, because it is the program that
distributions allow to do so.

The launches of one sandbox share a network and a process namespace, so that a command can call or kill a
server that an earlier one started. Each launch has its own mounts and its own user namespace, which keeps it
out of the other launches' entries in /proc. The supervisor and the keepers stay outside the process
namespace, where no launch can signal them.
"""

import errno
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from . import kernel
from .calls import Handler, SystemCall, failure
from .confinement import ConfinementMethod, fork
from .files import FileCalls
from .lookup import Lookup
from .mounts import Covers, Root, clone
from .network import Network, dial
from .plan import LaunchPlan
from .sockets import Address, Loopback, borrow
from .tree import NamespaceMembers, Tree
from .unix_servers import is_served_here

_MOUNT, _UTS, _IPC, _USER, _PID, _NET = 0x20000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
_FOLLOW_HOST_MOUNTS = 0x84000  # MS_SLAVE | MS_REC
_START_SECONDS = 2
_PROC_FLAGS = 0xE  # MS_NOSUID | MS_NODEV | MS_NOEXEC


class Namespaces(ConfinementMethod):
    """Holds the namespaces that a sandbox's launches share, and starts each launch inside them."""

    def __init__(self, bwrap: str, folder: str, lifeline: int) -> None:
        self._bwrap, self._stage = bwrap, f"{folder}/stage"
        os.mkdir(self._stage)
        # The user namespace comes first, because it gives the capabilities that creating the others needs.
        _join_new_namespaces(bwrap)
        init = _start_init(lifeline)
        self._init = kernel.open_process(init)
        self._proc = f"/proc/self/fd/{os.open(f'/proc/{init}/root/proc', os.O_PATH)}"

    def spawn(self, plan: LaunchPlan, child: Callable[[], None]) -> int:
        # The keeper takes a new UTS namespace before it forks, and recognises the launch's processes by it.
        kernel.call("unshare", _UTS | _IPC)
        self._pinned = _identities(plan.pins)
        return _fork_into_namespace(lambda: kernel.call("setns", self._init, _PID), child)

    def prepare(self, plan: LaunchPlan) -> None:
        # The launch starts from process 1's mounts, whose /proc shows only the sandbox. It then takes a copy
        # of them, so that the mounts of its root are seen by no other launch.
        kernel.call("setns", self._init, _MOUNT)
        kernel.call("unshare", _MOUNT)
        root = Root(self._stage)
        root.build(plan.mounts, plan.pins)
        self._root = root.path

    def execute(self, plan: LaunchPlan) -> None:
        options = ["--unshare-user", "--unshare-cgroup-try", "--cap-drop", "ALL", "--new-session"]
        options += [
            "--dev-bind",
            self._root,
            "/",
            "--chdir",
            plan.cwd,
            "--seccomp",
            _descriptor_with(plan.refused),
        ]
        # The variables are passed as options. In bubblewrap's own environment, LD_PRELOAD would run the
        # launch's code before it is confined.
        for name, value in plan.env.items():
            options += ["--setenv", name, value]
        # The options go through a descriptor, because other users can list a process's arguments.
        packed = _descriptor_with(b"".join(os.fsencode(option) + b"\0" for option in options))
        os.execve(self._bwrap, ["bwrap", "--args", packed, "--", *plan.argv], {})

    def tree(self) -> Tree:
        return NamespaceMembers(self._proc)

    def protect(self, mounts: list[tuple[str, str, str]], pins: list[str]) -> None:
        """A helper process makes the mounts, because a process with threads cannot enter a namespace."""
        namespace, pinned, (hear, say) = self._mount_namespace(), _identities(pins), os.pipe()

        def add() -> None:
            try:
                # The stand-ins are out of the launch's sight, so they are picked up before entering.
                kernel.call("setns", self._init, _MOUNT)
                stand_ins = {at: clone(source) for _, at, source in mounts if source not in ("", at)}
                kernel.call("setns", namespace, _MOUNT)
                for kind, target, _ in mounts:
                    with suppress(FileNotFoundError, NotADirectoryError):
                        Covers().cover(kind, target, stand_ins.get(target))
                Covers().pin(sorted(path for path, *_ in pinned - self._pinned))
            except OSError as error:
                os.write(say, os.fsencode(str(error)))

        failed = os.waitpid(fork(add), 0)[1]
        os.close(namespace)
        os.close(say)
        with open(hear, "rb") as stream:
            if (problem := stream.read()) or failed:
                raise OSError(os.fsdecode(problem) or "the process that makes mounts was killed")
        self._pinned = pinned

    def _mount_namespace(self) -> int:
        """Opens the mount namespace of the launch's programs.

        bubblewrap makes that namespace, and installs the second seccomp filter once it is complete.
        """
        tree, confined = self.tree(), int(kernel.fields("/proc/self/status")[b"Seccomp_filters"]) + 2
        deadline = time.monotonic() + _START_SECONDS
        while True:
            for thread in (thread for pid in tree.members() for thread in tree.threads(pid)):
                with suppress(OSError):
                    if int(kernel.fields(f"{thread}/status")[b"Seccomp_filters"]) >= confined:
                        return os.open(f"{thread}/ns/mnt", os.O_RDONLY)
            if time.monotonic() > deadline or not tree.members():
                raise ProcessLookupError("its processes could not be found")
            time.sleep(0.001)

    def handlers(self, plan: LaunchPlan) -> dict[str, Handler]:
        def connect_inside(call: SystemCall, address: Address) -> None:
            if address.path:
                _connect_own_socket(call, address.path, plan.temporary)
            else:
                _connect_in_namespace(call, address)

        found = Network.of(plan, Loopback(), connect_inside).handlers()
        if plan.shared:
            # The keeper's handles are on the launch's own mounts, which already restrain whoever uses them.
            found |= FileCalls(
                plan, restrain=lambda: None, prepare=kernel.drop_thread_capabilities
            ).handlers()
        return found


def _identities(paths: list[str]) -> set[tuple[str, int]]:
    """Pairs each path with its inode number, which tells a pinned folder from one that took its place."""
    found = set()
    for path in paths:
        with suppress(OSError):
            found.add((path, os.lstat(path).st_ino))
    return found


def _connect_own_socket(call: SystemCall, path: str, temporary: str) -> None:
    """Connects the caller to a socket file, but only one that the sandbox serves.

    Any in its temporary folder counts. That folder is a mount of its own, so a socket from outside cannot be
    hard-linked into it.
    """
    with Lookup(call) as lookup:
        mounts = []
        for handle in map(lookup.file, (temporary, path)):
            mounts.append(kernel.fields(f"/proc/self/fdinfo/{handle}")[b"mnt_id"])
        if mounts[0] != mounts[1] and not is_served_here(handle):
            raise failure(errno.EACCES)
        with dial(os.dup(handle)) as connection:
            call.replace(0, connection.fileno())


def _connect_in_namespace(call: SystemCall, address: Address) -> None:
    """Connects the caller's own socket to an address that is not a path.

    This needs no check, because the socket belongs to the sandbox's private network.
    """
    with borrow(call) as theirs:
        kernel.call("connect", theirs.fileno(), address.raw, len(address.raw))


def _descriptor_with(data: bytes) -> str:
    """Puts data in a file in memory, and returns the number of a descriptor that bubblewrap will inherit."""
    descriptor = kernel.memory_file("options")
    os.set_inheritable(descriptor, True)
    with open(descriptor, "wb", closefd=False) as file:
        file.write(data)
    os.lseek(descriptor, 0, os.SEEK_SET)
    return str(descriptor)


def _join_new_namespaces(bwrap: str) -> None:
    """Has bubblewrap create a user and a network namespace, and moves this process into them.

    A shell inside them prints its process id, and keeps them alive until this process has joined.
    """
    (wait, release), (hear, say) = os.pipe(), os.pipe()
    command = [
        bwrap,
        "--unshare-user",
        "--unshare-net",
        "--bind",
        "/",
        "/",
        "/bin/sh",
        "-c",
        "echo $$; read _",
    ]
    streams = [(os.POSIX_SPAWN_DUP2, source, target) for source, target in ((wait, 0), (say, 1), (say, 2))]
    maker = os.posix_spawn(bwrap, command, {}, file_actions=streams)
    os.close(wait)
    os.close(say)
    try:
        with open(hear, "rb") as stream:
            line = stream.readline().decode(errors="replace").strip()
        if not line.isdigit():
            raise OSError(line or "bwrap failed, and did not say why")
        member = kernel.open_process(int(line))
        kernel.call("setns", member, _USER | _NET)
        os.close(member)
    finally:
        os.close(release)
        os.waitpid(maker, 0)


def _start_init(lifeline: int) -> int:
    """Starts process 1 of the sandbox, which ends when `lifeline` closes.

    The kernel then kills every other process in the namespace.
    """
    hear, say = os.pipe()

    def init() -> None:
        kernel.close_others(lifeline, say)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        try:
            kernel.call("unshare", _MOUNT)
            kernel.call("mount", None, "/", None, _FOLLOW_HOST_MOUNTS, None)
            kernel.call("mount", "proc", "/proc", "proc", _PROC_FLAGS, None)
        except OSError as error:
            os.write(say, f"cannot mount a private /proc ({error.strerror})".encode())
            return
        os.close(say)
        os.read(lifeline, 1)

    pid = _fork_into_namespace(lambda: kernel.call("unshare", _PID), init)
    os.close(say)
    with open(hear, "rb") as stream:
        if problem := stream.read():
            raise OSError(problem.decode())
    return pid


def _fork_into_namespace(choose_namespace: Callable[[], object], child: Callable[[], None]) -> int:
    """Starts `child` in another process namespace, and returns its id.

    A short-lived process in between chooses the namespace, because a process that has done so can start no
    more threads.
    """
    hear, say = os.pipe()

    def go_between() -> None:
        choose_namespace()
        os.write(say, b"%d" % fork(child))

    failed = os.waitpid(fork(go_between), 0)[1]
    os.close(say)
    try:
        if failed:
            raise OSError("cannot start a process in the sandbox's process namespace")
        return int(os.read(hear, 32))
    finally:
        os.close(hear)

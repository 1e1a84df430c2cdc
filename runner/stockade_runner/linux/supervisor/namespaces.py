"""Confinement by namespaces.

bubblewrap makes the user namespaces, being the program that distributions allow to, and enters each
launch's root. The launches of a sandbox share a network and a process namespace, so that one can call
and kill another's server. Each has its own mounts and its own user namespace, which keeps it out of the
others' entries in /proc. The supervisor and the keepers stay outside the process namespace, where no
signal from it can reach them.
"""

import errno
import os
import signal
from collections.abc import Callable
from contextlib import ExitStack

from . import kernel
from .calls import Call, Handler, failure
from .confinement import Confinement, fork
from .files import Files
from .lookup import Lookup
from .mounts import Root
from .network import Address, connector, dial
from .plan import Plan
from .tree import Marked, Tree

_MOUNT, _UTS, _IPC, _USER, _PID, _NET = 0x20000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
_FOLLOW_HOST_MOUNTS = 0x84000  # MS_SLAVE | MS_REC
_PROC_FLAGS = 0xE  # MS_NOSUID | MS_NODEV | MS_NOEXEC


class Namespaces(Confinement):
    def __init__(self, bwrap: str, folder: str, lifeline: int) -> None:
        self._bwrap, self._stage = bwrap, f"{folder}/stage"
        os.mkdir(self._stage)
        _join_new_namespaces(bwrap)
        init = _start_init(lifeline)
        self._init = kernel.open_process(init)
        self._proc = f"/proc/self/fd/{os.open(f'/proc/{init}/root/proc', os.O_PATH)}"

    def spawn(self, plan: Plan, child: Callable[[], None]) -> int:
        kernel.call("unshare", _UTS | _IPC)
        return _fork_after(lambda: kernel.call("setns", self._init, _PID), child)

    def prepare(self, plan: Plan) -> None:
        kernel.call("setns", self._init, _MOUNT)
        kernel.call("unshare", _MOUNT)
        root = Root(self._stage)
        root.build(plan.mounts, plan.pins)
        self._root = root.path

    def execute(self, plan: Plan) -> None:
        options = ["--unshare-user", "--unshare-cgroup-try", "--cap-drop", "ALL", "--new-session"]
        options += ["--dev-bind", self._root, "/", "--chdir", plan.cwd, "--seccomp", _holding(plan.refused)]
        # Not in bubblewrap's own environment, where LD_PRELOAD would act before the confinement does.
        for name, value in plan.env.items():
            options += ["--setenv", name, value]
        packed = _holding(b"".join(os.fsencode(option) + b"\0" for option in options))
        os.execve(self._bwrap, ["bwrap", "--args", packed, "--", *plan.argv], {})

    def tree(self) -> Tree:
        return Marked(self._proc)

    def handlers(self, plan: Plan) -> dict[str, Handler]:
        def connect_inside(call: Call, address: Address) -> None:
            if address.path:
                _connect_own_socket(call, address.path, plan.temporary)
            else:
                _connect_in_namespace(call, address)

        found = {"connect": connector(plan, connect_inside)}
        if plan.shared:
            # The handles are on the launch's own mounts, which bind the keeper too.
            found |= Files(plan, restrain=lambda: None, prepare=kernel.drop_thread_capabilities).handlers()
        return found


def _connect_own_socket(call: Call, path: str, temporary: str) -> None:
    """Only on the mount of the temporary folder, into which no one else's socket can be linked."""
    with Lookup(call) as lookup:
        mounts = []
        for handle in map(lookup.file, (temporary, path)):
            mounts.append(kernel.fields(f"/proc/self/fdinfo/{handle}")[b"mnt_id"])
        if mounts[0] != mounts[1]:
            raise failure(errno.EACCES)
        with dial(os.dup(handle)) as connection:
            call.replace(0, connection.fileno())


def _connect_in_namespace(call: Call, address: Address) -> None:
    """Any address but a path means something only in the socket's own, private, network."""
    with ExitStack() as stack:
        process = kernel.open_process(int(kernel.fields(f"/proc/{call.thread}/status")[b"Tgid"]))
        stack.callback(os.close, process)
        call.confirm()
        theirs = kernel.call("pidfd_getfd", process, call.integer(0), 0)
        stack.callback(os.close, theirs)
        kernel.call("connect", theirs, address.raw, len(address.raw))


def _holding(data: bytes) -> str:
    descriptor = kernel.memory_file("options")
    os.set_inheritable(descriptor, True)
    with open(descriptor, "wb", closefd=False) as file:
        file.write(data)
    os.lseek(descriptor, 0, os.SEEK_SET)
    return str(descriptor)


def _join_new_namespaces(bwrap: str) -> None:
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
    """Process 1 of the sandbox. When it ends, the kernel kills every other."""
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

    pid = _fork_after(lambda: kernel.call("unshare", _PID), init)
    os.close(say)
    with open(hear, "rb") as stream:
        if problem := stream.read():
            raise OSError(problem.decode())
    return pid


def _fork_after(choose_namespace: Callable[[], object], child: Callable[[], None]) -> int:
    """Forks by way of a go-between, since a process that has chosen one can start no more threads."""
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

"""Starts one launch, relays its output and connections, and ends the container when the host hangs up.

This is process 1 of the container, so the launch cannot kill it, and when it exits the kernel ends every
other process.

`array` and `warnings` are imported here because send_fds() and execvpe() would otherwise import them at a
moment when opening a file is suspended and nobody answers yet.
"""

from __future__ import annotations

import array  # noqa: F401
import json
import os
import resource
import signal
import socket
import sys
import warnings  # noqa: F401
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from stockade_runner.container.guest import audit, connections, filters, frames
from stockade_runner.container.guest.names import LateGuard, NameGuard
from stockade_runner.container.guest.pod import PodGuard
from stockade_runner.container.guest.relay import PROXY, GuestChannel, GuestRelay, send
from stockade_runner.linux.supervisor.calls import Mediator
from stockade_runner.linux.supervisor.network import Network
from stockade_runner.linux.supervisor.plan import PROXY_HOST, PROXY_PORT
from stockade_runner.linux.supervisor.sockets import Loopback

_SET_DUMPABLE = 4
_OLDEST_FOR_NAMES = (3, 11)
_WATCH_MILLISECONDS = 100
# Where cgroups v2 and v1 count the times that a ceiling was hit.
_COUNTERS = {
    "memory": (("memory.events", "oom_kill"), ("memory/memory.oom_control", "oom_kill")),
    "processes": (("pids.events", "max"), ("pids/pids.events", "max")),
}
_MEMORY_USED = (("memory.stat", "anon"), ("memory/memory.stat", "total_rss"))


class Init:
    """The guest's main loop, and the parent of all the launch's processes."""

    def __init__(self) -> None:
        self.relay = GuestRelay()
        self.parser = frames.Parser(1 << 26)
        self.first = 0
        self.limited = False
        self.guard: int | None = None
        self.late: LateGuard | None = None
        self.pod: PodGuard | None = None

    def run(self) -> NoReturn:
        woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

        def drain() -> None:
            os.read(woken, 4096)

        self.relay.watched.update({0: self.read_from_host, woken: drain})
        send(
            frames.HELLO,
            0,
            f"{os.uname().machine} {'.'.join(map(str, sys.version_info[:2]))} {_glibc()}".encode(),
        )
        while not self.first:
            self.read_from_host()
        while self.reap(os.WNOHANG) or self.relay.channels:
            self.relay.turn(_WATCH_MILLISECONDS if self.limited else None)
            if self.limit():
                self.kill()
        send(frames.EMPTY, 0, self.limit().encode())
        # The guest stays until the host hangs up, because later launches may share this container's network.
        while True:
            self.read_from_host()

    def read_from_host(self) -> None:
        """Reads and obeys the host's next frames, and ends the container if the host has hung up."""
        data = os.read(0, frames.CHUNK)
        if not data:
            os._exit(0)
        for kind, channel, payload in self.parser.feed(data):
            if kind == frames.START:
                self.start(json.loads(payload))
            elif kind == frames.PROTECT:
                if self.late:
                    self.late.protect(json.loads(payload))
                send(frames.PROTECTED if self.late else frames.FAILED)
            elif kind == frames.MEASURE:
                send(frames.MEASURED, 0, b"%d" % _cgroup_count(*_MEMORY_USED))
            elif kind == frames.STOP:
                self.kill()
                self.reap(0)
                self.relay.close()
            else:
                self.relay.receive(kind, channel, payload)

    def limit(self) -> str:
        """Returns the name of a ceiling that the launch has hit, or nothing."""
        if self.pod and self.pod.has_too_many_processes():
            return "processes"
        return next((name for name in _COUNTERS if self.limited and _cgroup_count(*_COUNTERS[name])), "")

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)

    def reap(self, options: int) -> bool:
        """Collects the processes that have ended, and returns whether any is left."""
        while True:
            try:
                child, status = os.waitpid(-1, options)
            except ChildProcessError:
                if self.guard is not None:
                    # With no process left, the listener would be reported as ready for ever.
                    self.relay.watched.pop(self.guard, None)
                return False
            if not child:
                return True
            if child == self.first:
                self.first = -1
                code = os.waitstatus_to_exitcode(status)
                others = int(self.reap(os.WNOHANG))
                self.relay.flush_output()
                send(frames.EXIT, 0, f"{code if code >= 0 else 128 - code} {self.limit()} {others}".encode())

    def start(self, launch: dict[str, Any]) -> None:
        """Checks the container, starts the launch's first process, and reports the outcome to the host."""
        # The check comes first, so that nothing of the launch runs in a container that does not confine it.
        self.pod = PodGuard(launch["pod"]) if launch["pod"] else None
        if fault := audit.fault(launch) or (self.pod and self.pod.fault()):
            self.fail(frames.UNCONFINED, fault)
        names: NameGuard | None = None
        if launch["referee"]:
            if sys.version_info[:2] >= _OLDEST_FOR_NAMES:
                names = self.late = LateGuard(launch["names"], launch["referee"])
        elif launch["names"]:
            if sys.version_info[:2] < _OLDEST_FOR_NAMES:
                self.fail(
                    frames.UNCONFINED, "to protect shared folders, the image needs Python 3.11 or later"
                )
            names = NameGuard(launch["names"])
        # The sockets are listening before the fork, so the program can connect as soon as it starts.
        env = {**launch["env"], "PATH": os.environ["PATH"], **self.listen(launch)}
        output, sink = os.pipe()
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.first = os.fork()
        if not self.first:
            _confine_and_execute(launch, env, sink, theirs, partial(_divert_calls, launch, names, self.pod))
        os.close(sink)
        theirs.close()
        # The launch runs as the same user, so this stops it from reading our memory and descriptors through
        # /proc or pidfd_getfd(). It comes after the fork, because the child would inherit it.
        filters.checked(filters.libc.prctl(_SET_DUMPABLE, 0, 0, 0, 0))
        message, descriptors, _, _ = socket.recv_fds(ours, 4096, 1)
        if message != b"ready":
            self.fail(frames.UNCONFINED, f"its sockets cannot be guarded ({message.decode()})")
        if descriptors:
            mounts = audit.mounts()
            private = {mounts[point].number for point in launch["private"] if point in mounts}
            proxy = self.relay.open_proxy if launch["proxy"] else None
            if self.pod:
                handlers = self.pod.handlers(proxy)
            else:
                handlers = Network(proxy, Loopback(), partial(connections.connect, private)).handlers()
            handlers |= names.handlers() if names else {}
            calls = {number: name for name, number in filters.numbers(os.uname().machine).items()}
            self.guard = guard = descriptors[0]
            passes = self.late.passes if self.late else lambda call: False
            self.relay.watched[guard] = Mediator(guard, calls, handlers, passes).answer
        elif launch["proxy"]:
            # This runtime cannot suspend calls, so the proxy needs a real port. A launch that shares folders
            # was refused above, so this is never one of several commands.
            listener = socket.create_server((PROXY_HOST, PROXY_PORT))
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.relay.listen(PROXY, listener)
        # The child waits for this message, so its program starts only once this process is protected and
        # holds the listener.
        ours.send(b"go")
        # The child's end closes when it executes the program. A message means that it failed before that.
        if message := ours.recv(4096):
            self.fail(frames.FAILED, message.decode())
        ours.close()
        self.limited = launch["limited"]
        self.relay.channels[frames.OUTPUT] = GuestChannel(output, None)
        send(frames.STARTED)

    def listen(self, launch: dict[str, Any]) -> dict[str, str]:
        env = {}
        for name, path in launch["sockets"].items():
            listener = socket.socket(socket.AF_UNIX)
            listener.bind(path)
            self.relay.listen(name, listener)
            env[name] = path
        env.pop(frames.REFEREE, None)
        env.update(dict.fromkeys(launch["proxy"], f"http://{PROXY_HOST}:{PROXY_PORT}"))
        return env

    def fail(self, kind: int, reason: str) -> NoReturn:
        send(kind, 0, reason.encode(errors="replace"))
        while os.read(0, frames.CHUNK):
            pass
        os._exit(1)


def _divert_calls(launch: dict[str, Any], names: NameGuard | None, pod: PodGuard | None) -> list[int]:
    """Runs in the forked child. Returns the descriptor on which its calls reach the guest, if any."""
    if pod:
        return [pod.divert_calls()]
    calls = ["connect", *["listen"] * launch["serves"]]
    if names:
        return [names.divert_calls(calls)]
    try:
        return [filters.install(dict.fromkeys(calls, filters.NOTIFY))]
    except OSError:
        # gVisor cannot do this. Without shared folders there is no socket to guard, so the launch can go on.
        if launch["shares"]:
            raise
        return []


def _confine_and_execute(
    launch: dict[str, Any],
    env: dict[str, str],
    sink: int,
    parent: socket.socket,
    divert_calls: Callable[[], list[int]],
) -> NoReturn:
    """Runs in the forked child. It installs the seccomp filter and then executes the launch's program."""
    try:
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            # This makes the kernel kill the launch before the guest when memory runs out.
            score.write("1000")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(sink, 1)
        os.dup2(sink, 2)
        # The filter goes on after the steps that open files, because it may suspend those calls and the guest
        # cannot answer until it has this descriptor.
        socket.send_fds(parent, [b"ready"], divert_calls())
        parent.recv(2)
        os.chdir(launch["cwd"])
        try:
            os.execvpe(launch["argv"][0], launch["argv"], env)
        except OSError as error:
            os.write(2, os.fsencode(f"{launch['argv'][0]}: {error.strerror}\n"))
    except BaseException as error:
        parent.send(str(getattr(error, "strerror", error)).encode(errors="replace"))
    finally:
        os._exit(127)


def _cgroup_count(*places: tuple[str, str]) -> int:
    """Returns a count from the first of these files that exists. Each comes with the key of its line."""
    for file, key in places:
        with suppress(OSError), open(f"/sys/fs/cgroup/{file}") as lines:
            return next((int(line.split()[1]) for line in lines if line.split()[0] == key), 0)
    return 0


def _glibc() -> str:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc ")
    except (OSError, ValueError):
        return ""


def main() -> None:
    Init().run()

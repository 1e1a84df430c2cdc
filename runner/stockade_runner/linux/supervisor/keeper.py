"""The keeper: starts one launch, answers its mediated calls, watches its limits, and ends it."""

import errno
import marshal
import os
import select
import signal
import socket
from contextlib import suppress

from . import kernel
from .calls import Mediator
from .confinement import Confinement
from .limits import Watchdog
from .plan import HEADER_BYTES, Plan

_NEW_LISTENER, _WAIT_KILLABLE = 8, 32


def keep(confinement: Confinement, lifeline: int, control: int, status: int, output: int) -> None:
    """The host asks on `control`, which closes when the tree is gone, and hears on `status`."""
    for descriptor in (control, status, output):
        os.set_inheritable(descriptor, False)
    with open(control, "rb", closefd=False) as stream:
        size = int.from_bytes(stream.read(HEADER_BYTES))
        data = stream.read(size)
    if not data or len(data) < size:
        return  # the start was cancelled
    plan = Plan()
    vars(plan).update(marshal.loads(data))
    keeper = _Keeper(confinement, plan, control, status)
    try:
        keeper.start(output)
        keeper.watch(lifeline)
    except OSError as error:
        _tell(status, "failed", str(error))
    finally:
        keeper.end()


def _tell(channel: int, *message: str | int | None) -> None:
    with suppress(OSError):  # the host may have lost interest
        os.write(channel, marshal.dumps(message))


class _Keeper:
    def __init__(self, confinement: Confinement, plan: Plan, control: int, status: int) -> None:
        self._confinement, self._plan, self._control, self._status = confinement, plan, control, status
        self._watchdog = Watchdog(plan)
        self._first: int | None = None
        self._listener: int | None = None
        self._limit: str | None = None
        kernel.adopt_orphans()
        self._children, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)

    def start(self, output: int) -> None:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._first = self._confinement.spawn(self._plan, lambda: self._become(theirs, output))
        theirs.close()
        os.close(output)
        with ours:
            problem, listeners, _, _ = socket.recv_fds(ours, 4096, 1)
        if not listeners:
            raise OSError(problem.decode(errors="replace") or "the first process died while being confined")
        self._listener = listeners[0]
        _tell(self._status, "started")

    def _become(self, keeper: socket.socket, output: int) -> None:
        plan = self._plan
        try:
            signal.set_wakeup_fd(-1)
            for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, [])
            os.setsid()
            os.dup2(output, 1)
            os.dup2(output, 2)
            self._watchdog.enter()
            self._confinement.prepare(plan)
            try:
                listener = kernel.install_filter(plan.mediated, _NEW_LISTENER | _WAIT_KILLABLE)
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
                listener = kernel.install_filter(plan.mediated, _NEW_LISTENER)  # before Linux 5.19
        except OSError as error:
            keeper.send(str(error).encode(errors="replace"))
            return
        socket.send_fds(keeper, [b"."], [listener])
        kernel.close_others()
        try:
            self._confinement.execute(plan)
        except OSError as error:
            os.write(2, os.fsencode(f"cannot run {plan.argv[0]}: {error.strerror}\n"))
            os._exit(127)

    def watch(self, lifeline: int) -> None:
        """Returns when the tree is gone, or must go."""
        assert self._listener is not None
        tree = self._confinement.tree()
        mediator = Mediator(self._listener, self._plan.calls, self._confinement.handlers(self._plan))
        poll = select.poll()
        for descriptor in (lifeline, self._control, self._children, self._listener):
            poll.register(descriptor, select.POLLIN)
        while not self._limit:
            for descriptor, events in poll.poll(self._watchdog.milliseconds_left()):
                if descriptor == self._children:
                    os.read(descriptor, 4096)
                    self._reap()
                elif descriptor == self._listener and events & select.POLLIN:
                    mediator.answer()
                elif descriptor != self._control:
                    return  # the lifeline closed, or no process uses the filter any more
                elif events & select.POLLHUP:
                    poll.unregister(descriptor)  # the caller let go; it runs until the sandbox ends
                elif os.read(descriptor, 1) == b"m":
                    _tell(descriptor, tree.memory())
                else:
                    return
            self._limit = self._watchdog.exceeded(tree)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self._first:
                    self._first = None
                    code = os.waitstatus_to_exitcode(child[1])
                    limit = self._limit or (self._watchdog.enforced() if code else None)
                    _tell(self._status, "exited", code if code >= 0 else 128 - code, limit)

    def end(self) -> None:
        pause = 0.0005
        self._reap()
        while self._first or not self._unused():
            self._confinement.tree().kill()
            if self._first:
                os.kill(self._first, signal.SIGKILL)
            select.select([], [], [], pause)
            pause = min(pause * 1.1, 0.05)
            self._reap()
        self._reap()
        self._watchdog.close()

    def _unused(self) -> bool:
        """No process can shed the filter, so the kernel knows for certain when the last is gone."""
        if self._listener is None:
            return True
        poll = select.poll()
        poll.register(self._listener, select.POLLHUP)
        return any(events & select.POLLHUP for _, events in poll.poll(0))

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
from .confinement import ConfinementMethod
from .limits import Watchdog
from .network import dial
from .plan import HEADER_BYTES, LaunchPlan
from .referrals import Referrals
from .witness import Witness

_NEW_LISTENER, _WAIT_KILLABLE = 8, 32


def keep(
    confinement: ConfinementMethod, lifeline: int, control: int, status: int, output: int, feed: int = 0
) -> None:
    """Runs one launch from start to end, in a process that the supervisor forked for it.

    The host sends the plan and later requests on `control`, and knows that every process has ended when it
    closes. The keeper reports the start and the exit on `status`. `output` becomes the launch's standard
    output and error, and `feed` its standard input.
    """
    for descriptor in (control, status, output):
        os.set_inheritable(descriptor, False)
    if not (plan := _receive_plan(control)):
        return  # the start was cancelled
    if feed:
        os.dup2(feed, 0)
        os.close(feed)
    keeper = _Keeper(confinement, plan, control, status)
    try:
        keeper.start(output)
        keeper.watch(lifeline)
    except OSError as error:
        _report(status, "failed", str(error))
    finally:
        keeper.end()


def _receive_plan(control: int) -> LaunchPlan | None:
    with open(control, "rb", closefd=False) as stream:
        size = int.from_bytes(stream.read(HEADER_BYTES))
        data = stream.read(size)
    if not data or len(data) < size:
        return None
    plan = LaunchPlan()
    vars(plan).update(marshal.loads(data))
    return plan


def _report(channel: int, *message: str | int | None) -> None:
    """Sends a message to the host, unless the host has stopped listening."""
    with suppress(OSError):  # the host may have lost interest
        os.write(channel, marshal.dumps(message))


class _Keeper:
    """Stays outside the confinement, as the parent of a launch's processes, and acts for them and on them."""

    def __init__(self, confinement: ConfinementMethod, plan: LaunchPlan, control: int, status: int) -> None:
        self._confinement, self._plan, self._control, self._status = confinement, plan, control, status
        self._watchdog = Watchdog(plan)
        self._first: int | None = None
        self._listener: int | None = None
        self._limit: str | None = None
        self._referrals = None
        if folder := plan.referee:
            self._referrals = Referrals(
                plan.calls,
                plan.rules,
                lambda: dial(os.open(f"{folder}/socket", os.O_PATH)),
                f"{folder}/journal",
            )
        kernel.adopt_orphans()
        self._children, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)

    def start(self, output: int) -> None:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._first = self._confinement.spawn(self._plan, lambda: self._confine_and_execute(theirs, output))
        theirs.close()
        os.close(output)
        with ours:
            problem, listeners, _, _ = socket.recv_fds(ours, 4096, 1)
        if not listeners:
            raise OSError(problem.decode(errors="replace") or "the first process died while being confined")
        self._listener = listeners[0]
        _report(self._status, "started")

    def _confine_and_execute(self, keeper: socket.socket, output: int) -> None:
        """Confines the launch's first process, step by step, and then executes the launch's program."""
        plan = self._plan
        try:
            # Ignored and blocked signals survive exec, so the program would otherwise inherit ours.
            signal.set_wakeup_fd(-1)
            for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, [])
            # In a session of its own, the launch shares no process group or terminal with the keeper.
            os.setsid()
            os.dup2(output, 1)
            os.dup2(output, 2)
            # The limits come before the confinement, because the cgroup's files are out of reach after it.
            self._watchdog.enter()
            # The files are confined before any seccomp filter is on, because that needs calls which the
            # filters refuse, or suspend for a keeper that is not listening yet.
            self._confinement.prepare(plan)
            try:
                listener = kernel.install_filter(plan.mediated, _NEW_LISTENER | _WAIT_KILLABLE)
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
                # Kernels before Linux 5.19 do not know the second flag.
                listener = kernel.install_filter(plan.mediated, _NEW_LISTENER)
        except OSError as error:
            keeper.send(str(error).encode(errors="replace"))
            return
        # Whoever holds the listener answers the suspended calls, so the keeper gets it and this process must
        # not keep it. Every other inherited descriptor is closed too, since any of them could lead outside.
        socket.send_fds(keeper, [b"."], [listener])
        kernel.close_others()
        try:
            # The filter of refused calls goes on in this last step, because it forbids installing a filter
            # with a listener.
            self._confinement.execute(plan)
        except OSError as error:
            os.write(2, os.fsencode(f"cannot run {plan.argv[0]}: {error.strerror}\n"))
            os._exit(127)

    def watch(self, lifeline: int) -> None:
        """Serves the launch until its processes have ended, a limit is passed, or it is told to stop."""
        assert self._listener is not None
        tree = self._confinement.tree()
        plan, handlers = self._plan, self._confinement.handlers(self._plan)
        if referrals := self._referrals:
            mediator = Mediator(self._listener, plan.calls, handlers | referrals.handlers(), referrals.passes)
        elif plan.notes:
            mediator = Mediator(self._listener, plan.calls, handlers, Witness(plan, plan.notes).see)
        else:
            mediator = Mediator(self._listener, plan.calls, handlers, self._confinement.passes)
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
                    self._watchdog.expect_change()
                elif descriptor != self._control:
                    # Either the supervisor has ended, or no process of the launch is left.
                    return
                elif events & select.POLLHUP:
                    # The host dropped its handle on the launch, which runs on until the sandbox ends.
                    poll.unregister(descriptor)
                elif (request := os.read(descriptor, 1)) == b"m":
                    _report(descriptor, tree.memory())
                elif request == b"a":
                    _report(descriptor, self._first is not None and tree.is_one_program())
                elif request == b"p":
                    try:
                        _report(descriptor, self._protect())
                    except ProcessLookupError:
                        return  # Ending the launch makes sure that nothing was overlooked.
                else:
                    return
            self._limit = self._watchdog.exceeded(tree)

    def _protect(self) -> str:
        """Applies the newer plan that the host is sending. Returns what went wrong, or nothing."""
        if newer := _receive_plan(self._control):
            try:
                self._confinement.protect(newer.mounts, newer.pins)
            except ProcessLookupError:
                raise
            except OSError as error:
                return str(error)
            if self._referrals:
                self._referrals.rules = newer.rules
        return ""

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self._first:
                    self._first = None
                    code = os.waitstatus_to_exitcode(child[1])
                    limit = self._limit or (self._watchdog.enforced() if code else None)
                    _report(self._status, "exited", code if code >= 0 else 128 - code, limit)

    def end(self) -> None:
        """Kills the launch's processes again and again until none is left, since they may be forking."""
        pause = 0.0005
        self._reap()
        while self._first or not self._all_ended():
            self._confinement.tree().kill()
            if self._first:
                os.kill(self._first, signal.SIGKILL)
            select.select([], [], [], pause)
            pause = min(pause * 1.1, 0.05)
            self._reap()
        self._reap()
        if limit := self._limit or self._watchdog.enforced():
            _report(self._status, "gone", limit)
        self._watchdog.close()

    def _all_ended(self) -> bool:
        """Returns whether every process of the launch has ended.

        No process can remove its seccomp filter, so the kernel hangs up the listener exactly when the last
        one is gone.
        """
        if self._listener is None:
            return True
        poll = select.poll()
        poll.register(self._listener, select.POLLHUP)
        return any(events & select.POLLHUP for _, events in poll.poll(0))

"""Answers the system calls that seccomp suspends and hands to the keeper.

Another thread of the caller can change its memory and descriptors at any time. A handler therefore copies
what it needs once, judges the copy, and makes the call itself. The kernel may be told to go on with the
original call only if it was judged on its registers alone, which cannot change.
"""

from __future__ import annotations

import _thread
import errno
import fcntl
import os
import resource
import struct
from collections.abc import Callable
from contextlib import suppress

from . import kernel

_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_SET_FLAGS = 0x40082104
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_PATH_MAX = 4096
_MAX_THREADS = 512
# Calls that block must not use up the descriptors with which the keeper measures and kills the tree.
_DESCRIPTORS_EACH, _OWN_DESCRIPTORS = 12, 64


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class SystemCall:
    """One suspended system call, with access to the memory and descriptors of the thread that made it."""

    def __init__(self, listener: int, notification: bytearray) -> None:
        self._listener = listener
        self._id, self.thread, _, self.number, _, _, *args = _NOTIFICATION.unpack(notification)
        self.args: list[int] = args

    def integer(self, index: int) -> int:
        """Returns an argument as the kernel reads a C int: the low 32 bits, with a sign."""
        return ((self.args[index] & 0xFFFFFFFF) ^ 0x80000000) - 0x80000000

    def memory(self, index: int, size: int, *, exact: bool = True) -> bytes:
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            data = os.pread(memory, size, self.args[index])
        except (OSError, OverflowError):
            raise failure(errno.EFAULT) from None
        finally:
            os.close(memory)
        if exact and len(data) < size:
            raise failure(errno.EFAULT)
        self.confirm()
        return data

    def write(self, index: int, data: bytes) -> None:
        """Writes to the caller's memory, at the address in argument `index`."""
        with open(f"/proc/{self.thread}/mem", "r+b", buffering=0) as memory:
            self.confirm()
            os.pwrite(memory.fileno(), data, self.args[index])

    def descriptor(self, index: int) -> int:
        """Returns our own copy of the caller's descriptor in argument `index`."""
        process = kernel.open_process(int(kernel.fields(f"/proc/{self.thread}/status")[b"Tgid"]))
        try:
            self.confirm()
            return kernel.call("pidfd_getfd", process, self.integer(index), 0)
        finally:
            os.close(process)

    def text(self, index: int) -> str:
        text, end, _ = self.memory(index, _PATH_MAX, exact=False).partition(b"\0")
        if not end:
            raise failure(errno.ENAMETOOLONG)
        return os.fsdecode(text)

    def confirm(self) -> None:
        """Raises if the caller is no longer waiting.

        Its thread id may then belong to another process, so nothing that was read through /proc can be
        trusted.
        """
        fcntl.ioctl(self._listener, _IS_VALID, struct.pack("Q", self._id))

    def give(self, descriptor: int, flags: int) -> int:
        """Copies one of our descriptors to the caller, and returns its number there."""
        request = bytearray(struct.pack("QIIII", self._id, 0, descriptor, 0, flags & os.O_CLOEXEC))
        return int(fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, request))

    def replace(self, index: int, descriptor: int) -> None:
        """Replaces the caller's descriptor in argument `index` with our socket, and keeps its flags."""
        theirs = self.integer(index)
        try:
            flags = int(kernel.fields(f"/proc/{self.thread}/fdinfo/{theirs}")[b"flags"], 8)
        except FileNotFoundError:
            raise failure(errno.EBADF) from None
        os.set_blocking(descriptor, not flags & os.O_NONBLOCK)
        request = struct.pack("QIIII", self._id, 1, descriptor, theirs, flags & os.O_CLOEXEC)
        fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, request)

    def reply(self, error: int = 0, *, value: int = 0, proceed: bool = False) -> None:
        """Lets the caller resume. If it has ended meanwhile, there is nothing to do."""
        with suppress(OSError):  # the caller has gone
            fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", self._id, value, -error, proceed))


# A handler returns True to let the kernel go on with the original call. Otherwise it makes the call itself,
# and returns the result or raises the error.
Handler = Callable[[SystemCall], "bool | int | None"]


def in_thread(work: Callable[[], None]) -> None:
    room = (resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _OWN_DESCRIPTORS) // _DESCRIPTORS_EACH
    if _thread._count() >= min(_MAX_THREADS, room):
        raise failure(errno.EAGAIN)
    try:
        _thread.start_new_thread(work, ())
    except RuntimeError:
        raise failure(errno.EAGAIN) from None


class Mediator:
    """Receives suspended calls from seccomp, and runs the handler for each on a thread of its own."""

    def __init__(
        self,
        listener: int,
        names: dict[int, str],
        handlers: dict[str, Handler],
        passes: Callable[[SystemCall], bool] = lambda call: False,
    ) -> None:
        """A call for which `passes` returns True goes on to the kernel, and no handler sees it."""
        self._listener, self._names, self._handlers, self._passes = listener, names, handlers, passes
        # Since Linux 6.6 the caller and this thread can hand the processor straight to each other.
        with suppress(OSError):
            fcntl.ioctl(listener, _SET_FLAGS, 1)
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    def answer(self) -> None:
        notification = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(self._listener, _RECEIVE, notification)
        except OSError:
            return  # the caller was interrupted
        call = SystemCall(self._listener, notification)
        if self._passes(call):
            call.reply(proceed=True)
            return
        try:
            # The handler gets a new thread because it may block, or restrict its thread for good.
            in_thread(lambda: self._handle(call))
        except OSError:
            call.reply(errno.EAGAIN)

    def _handle(self, call: SystemCall) -> None:
        try:
            result = self._handlers[self._names[call.number]](call)
            call.reply(value=0 if result is True else result or 0, proceed=result is True)
        except OSError as error:
            call.reply(error.errno or errno.EACCES)
        except (ValueError, OverflowError, LookupError, struct.error):
            call.reply(errno.EINVAL)

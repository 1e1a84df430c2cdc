"""Keeps a launch from the Unix sockets in folders that it shares with the host.

Neither a read-only mount nor a private network stops connect() on a socket file. So seccomp hands each
connect() to the first process, which makes the call itself, on its own copy of the address: the caller
cannot change the address once it is checked.
"""

from __future__ import annotations

import _thread
import errno
import fcntl
import os
import socket
import struct
from collections.abc import Callable
from contextlib import ExitStack, suppress

from stockade_runner.docker.guest.filters import NOTIFY, checked, install, libc

_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_RECEIVE, _SEND, _STILL_VALID = 0xC0502100, 0xC0182101, 0x80082102


def divert_calls() -> int:
    """Diverts this process's connect() calls, and its children's, to the descriptor that it returns."""
    return install({"connect": NOTIFY})


def answer(listener: int, private_mounts: set[int]) -> None:
    """Receives one suspended `connect` call, and starts a thread that makes it."""
    notice = bytearray(80)
    try:
        fcntl.ioctl(listener, _RECEIVE, notice)
    except OSError:
        return  # its caller was interrupted
    call, thread, descriptor, pointer, length = struct.unpack_from("=QI20xi4xQi", notice)

    def finish(error: int) -> None:
        with suppress(OSError):
            fcntl.ioctl(listener, _SEND, struct.pack("QqiI", call, 0, -error, 0))

    def confirm() -> None:
        fcntl.ioctl(listener, _STILL_VALID, struct.pack("Q", call))

    def serve() -> None:
        try:
            connect(thread, descriptor, pointer, length, private_mounts, confirm)
            finish(0)
        except OSError as error:
            finish(error.errno or errno.EACCES)
        except (OverflowError, MemoryError):
            finish(errno.EAGAIN)

    try:
        # The call may block, so it gets a thread. If the limits leave no room for one, it fails as fork()
        # would.
        _thread.start_new_thread(serve, ())
    except RuntimeError:
        finish(errno.EAGAIN)


def connect(
    thread: int,
    descriptor: int,
    pointer: int,
    length: int,
    private_mounts: set[int],
    confirm: Callable[[], None],
) -> None:
    """Connects the caller's socket for it. A socket file must be on one of `private_mounts`."""
    with ExitStack() as held:
        theirs = _copy_descriptor(thread, descriptor, held)
        address = _address(thread, pointer, length, held)
        # The caller may have ended and its id been reused while /proc was read. This raises if so.
        confirm()
        if address[:2] == struct.pack("H", socket.AF_UNIX) and address[2:3].strip(b"\0"):
            address = address[:2] + _checked_path(thread, address[2:].split(b"\0")[0], private_mounts, held)
        checked(libc.connect(theirs, address, len(address)))


def _hold(descriptor: int, held: ExitStack) -> int:
    held.callback(os.close, descriptor)
    return descriptor


def _field(path: str, name: bytes) -> int:
    with open(path, "rb") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith(name))


def _copy_descriptor(thread: int, descriptor: int, held: ExitStack) -> int:
    """Returns our own copy of one of the caller's descriptors."""
    process = _hold(checked(libc.syscall(_PIDFD_OPEN, _field(f"/proc/{thread}/status", b"Tgid:"), 0)), held)
    return _hold(checked(libc.syscall(_PIDFD_GETFD, process, descriptor, 0)), held)


def _address(thread: int, pointer: int, length: int, held: ExitStack) -> bytes:
    if not 0 <= length <= 128:
        raise OSError(errno.EINVAL, "bad address")
    return os.pread(_hold(os.open(f"/proc/{thread}/mem", os.O_RDONLY), held), length, pointer)


def _checked_path(thread: int, path: bytes, private_mounts: set[int], held: ExitStack) -> bytes:
    """Opens and checks a socket file, and returns a path to the open handle.

    The launch cannot make that path lead to another file between the check and the connection.
    """
    target = _hold(os.open(os.path.join(b"/proc/%d/cwd" % thread, path), os.O_PATH), held)
    if _field(f"/proc/self/fdinfo/{target}", b"mnt_id:") not in private_mounts:
        raise OSError(errno.EACCES, "a shared socket")
    return b"/proc/self/fd/%d\0" % target

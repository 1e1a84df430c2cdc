"""Keeps a launch from the Unix sockets in folders that it shares with the host.

Neither a read-only mount nor a private network stops connect() on a socket file. So seccomp hands each
connect() to the first process, which makes the call itself, on its own copy of the address: the caller
cannot change the address once it is checked.
"""

from __future__ import annotations

import _thread
import ctypes
import errno
import fcntl
import os
import socket
import struct
from contextlib import ExitStack, suppress

# The audit architecture, and the numbers of seccomp() and connect().
_MACHINES = {"x86_64": (0xC000003E, 317, 42), "aarch64": (0xC00000B7, 277, 203)}
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_NEW_LISTENER, _WAIT_KILLABLE = 8, 32
_RECEIVE, _SEND, _STILL_VALID = 0xC0502100, 0xC0182101, 0x80082102
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _NOTIFY, _KILL = 0x7FFF0000, 0x7FC00000, 0x80000000
_X32 = 0x40000000

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def trap() -> int:
    """Diverts this process's connect() calls, and its children's, to the descriptor that it returns."""
    architecture, seccomp, connect = _MACHINES[os.uname().machine]
    program = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 0, 5, architecture),
        (_LOAD, 0, 0, 0),
        (_IF_AT_LEAST, 3, 0, _X32),
        (_IF_EQUAL, 1, 0, connect),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _NOTIFY),
        (_RETURN, 0, 0, _KILL),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    try:
        # Before Linux 5.19, a signal may restart a call that has been made already.
        return checked(libc.syscall(seccomp, 1, _NEW_LISTENER | _WAIT_KILLABLE, header))
    except OSError:
        return checked(libc.syscall(seccomp, 1, _NEW_LISTENER, header))


def answer(listener: int, private_mounts: set[int]) -> None:
    """Serves one diverted call. A socket file is reachable only on one of `private_mounts`."""
    notice = bytearray(80)
    try:
        fcntl.ioctl(listener, _RECEIVE, notice)
    except OSError:
        return  # its caller was interrupted
    call, thread, descriptor, pointer, length = struct.unpack_from("=QI20xi4xQi", notice)
    held = ExitStack()

    def finish(error: int) -> None:
        held.close()
        with suppress(OSError):
            fcntl.ioctl(listener, _SEND, struct.pack("QqiI", call, 0, -error, 0))

    def connect() -> None:
        finish(ctypes.get_errno() if libc.connect(theirs, address, len(address)) else 0)

    try:
        theirs = _borrow(thread, descriptor, held)
        address = _address(thread, pointer, length, held)
        fcntl.ioctl(listener, _STILL_VALID, struct.pack("Q", call))
        if address[:2] == struct.pack("H", socket.AF_UNIX) and address[2:3].strip(b"\0"):
            address = address[:2] + _pin(thread, address[2:].split(b"\0")[0], private_mounts, held)
        # On a thread, since the call may block. Without room for one it fails, as fork() would.
        _thread.start_new_thread(connect, ())
    except OSError as error:
        finish(error.errno or errno.EACCES)
    except (RuntimeError, OverflowError, MemoryError):
        finish(errno.EAGAIN)


def _hold(descriptor: int, held: ExitStack) -> int:
    held.callback(os.close, descriptor)
    return descriptor


def _field(path: str, name: bytes) -> int:
    with open(path, "rb") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith(name))


def _borrow(thread: int, descriptor: int, held: ExitStack) -> int:
    process = _hold(checked(libc.syscall(_PIDFD_OPEN, _field(f"/proc/{thread}/status", b"Tgid:"), 0)), held)
    return _hold(checked(libc.syscall(_PIDFD_GETFD, process, descriptor, 0)), held)


def _address(thread: int, pointer: int, length: int, held: ExitStack) -> bytes:
    if not 0 <= length <= 128:
        raise OSError(errno.EINVAL, "bad address")
    return os.pread(_hold(os.open(f"/proc/{thread}/mem", os.O_RDONLY), held), length, pointer)


def _pin(thread: int, path: bytes, private_mounts: set[int], held: ExitStack) -> bytes:
    """A path that can only mean the very file that was checked."""
    target = _hold(os.open(os.path.join(b"/proc/%d/cwd" % thread, path), os.O_PATH), held)
    if _field(f"/proc/self/fdinfo/{target}", b"mnt_id:") not in private_mounts:
        raise OSError(errno.EACCES, "a shared socket")
    return b"/proc/self/fd/%d\0" % target

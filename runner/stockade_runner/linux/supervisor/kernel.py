"""System calls that the standard library lacks, in every build of Python or in some.

A Python that was compiled for old systems, such as conda-forge's, has no `os.memfd_create`, `os.pidfd_open`
or `signal.pidfd_send_signal`, even on a kernel that has those calls. So they are always made by number.
"""

from __future__ import annotations

import ctypes
import os
import struct

AT_FDCWD = -100
AT_SYMLINK_NOFOLLOW = 0x100
AT_EMPTY_PATH = 0x1000

# Calls added since Linux 5.1 have one number on every architecture.
_NUMBERS = {
    "pidfd_send_signal": 424,
    "open_tree": 428,
    "move_mount": 429,
    "pidfd_open": 434,
    "openat2": 437,
    "pidfd_getfd": 438,
    "mount_setattr": 442,
    "landlock_create_ruleset": 444,
    "landlock_add_rule": 445,
    "landlock_restrict_self": 446,
    "memfd_create": 319 if os.uname().machine == "x86_64" else 279,
    "renameat2": 316 if os.uname().machine == "x86_64" else 276,
    "seccomp": 317 if os.uname().machine == "x86_64" else 277,
}
_PR_CAPBSET_DROP, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 24, 36, 38
_RESOLVE_NO_SYMLINKS = 4
_MFD_CLOEXEC = 1
_PROC_MAGIC, _EXT_MAGIC = 0x9FA0, 0xEF53
libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *args: int | str | bytes | None) -> int:
    """Makes a call by name, and raises OSError if it fails."""
    values = [
        ctypes.c_long(arg) if isinstance(arg, int) else os.fsencode(arg) if isinstance(arg, str) else arg
        for arg in args
    ]
    if name in _NUMBERS:
        result: int = libc.syscall(ctypes.c_long(_NUMBERS[name]), *values)
    else:
        result = getattr(libc, name)(*values)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def locate(path: str, folder: int = AT_FDCWD) -> int:
    """Opens a handle on exactly this path. It follows no symlink, so a launch cannot redirect it with one."""
    how = struct.pack("QQQ", os.O_PATH | os.O_NOFOLLOW | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)
    try:
        return call("openat2", folder, path, how, len(how))
    except OSError as error:
        raise OSError(error.errno, os.strerror(error.errno or 0), path) from None


def memory_file(name: str) -> int:
    """Creates a file that exists only in memory. A program that this process runs does not inherit it."""
    return call("memfd_create", name, _MFD_CLOEXEC)


def open_process(pid: int) -> int:
    """Returns a handle that goes on meaning this process, even when its number is reused."""
    return call("pidfd_open", pid, 0)


def signal_process(handle: int, number: int) -> None:
    """Signals a process, given a handle from `open_process` or on the process's folder in /proc."""
    call("pidfd_send_signal", handle, number, None, 0)


def is_in_proc(handle: int) -> bool:
    """Returns whether the file is on a proc filesystem, wherever that is mounted. An error counts as yes."""
    status = ctypes.create_string_buffer(256)
    return libc.fstatfs(handle, status) != 0 or status.raw.startswith(struct.pack("l", _PROC_MAGIC))


def is_on_ext(handle: int) -> bool:
    """Returns whether the file is on ext2, ext3 or ext4. An error counts as no."""
    status = ctypes.create_string_buffer(256)
    return libc.fstatfs(handle, status) == 0 and status.raw.startswith(struct.pack("l", _EXT_MAGIC))


def read(path: str, folder: int | None = None) -> bytes:
    with open(os.open(path, os.O_RDONLY, dir_fd=folder), "rb", buffering=0) as file:
        return file.readall()


def fields(path: str, folder: int | None = None) -> dict[bytes, bytes]:
    """Reads the `name: value` lines of a file in /proc, keeping the first word of each value."""
    lines = (line.split() for line in read(path, folder).split(b"\n"))
    return {words[0].rstrip(b":"): words[1] for words in lines if len(words) > 1}


def close_others(*kept: int) -> None:
    """Closes every descriptor except standard input, output and error and those in `kept`."""
    low = 3
    for high in (*sorted(kept), os.sysconf("SC_OPEN_MAX")):
        if low < high:
            os.closerange(low, high)
        low = high + 1


def adopt_orphans() -> None:
    """Makes this process the parent of any descendant whose own parent ends, so that none escapes it."""
    call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def forbid_new_privileges() -> None:
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def drop_capabilities() -> None:
    """Drops all capabilities for good. Not even root can regain them by executing a program."""
    forbid_new_privileges()
    capability = 0
    while libc.prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0) == 0:
        capability += 1
    drop_thread_capabilities()


def drop_thread_capabilities() -> None:
    call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))


def install_filter(program: bytes, flags: int = 0) -> int:
    forbid_new_privileges()
    buffer = ctypes.create_string_buffer(program)
    return call("seccomp", 1, flags, struct.pack("HP", len(program) // 8, ctypes.addressof(buffer)))

"""Seccomp filters that a launch puts on itself, written by hand because an image has no libseccomp."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
from collections.abc import Iterable

ALLOW, NOTIFY, FAIL, _KILL = 0x7FFF0000, 0x7FC00000, 0x50000, 0x80000000
_NEW_LISTENER, _WAIT_KILLABLE = 8, 32
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_X32 = 0x40000000
# For each processor, this holds its seccomp architecture code and the numbers of the calls that are filtered.
_MACHINES = {
    "x86_64": (
        0xC000003E,
        """seccomp 317 connect 42 listen 50
        open 2 openat 257 creat 85 rename 82 renameat 264 renameat2 316 link 86
        linkat 265 symlink 88 symlinkat 266 unlink 87 rmdir 84 unlinkat 263 mkdir 83 mkdirat 258 mknod 133
        mknodat 259 chmod 90 fchmod 91 fchmodat 268 chown 92 lchown 94 fchown 93 fchownat 260 utimensat 280
        truncate 76 utime 132 utimes 235 futimesat 261 fchmodat2 452 setxattr 188 lsetxattr 189 fsetxattr 190
        removexattr 197 lremovexattr 198 fremovexattr 199
        socket 41 socketpair 53 ptrace 101 process_vm_readv 310 process_vm_writev 311 pidfd_getfd 438
        io_uring_setup 425 keyctl 250 add_key 248 request_key 249 unshare 272 setns 308 bpf 321
        perf_event_open 298 userfaultfd 323 clone 56 clone3 435 prlimit64 302 sched_setparam 142
        sched_setscheduler 144 sched_setattr 314 setpriority 141""",
    ),
    "aarch64": (
        0xC00000B7,
        """seccomp 277 connect 203 listen 201
        openat 56 renameat 38 renameat2 276 linkat 37 symlinkat 36 unlinkat 35
        mkdirat 34 mknodat 33 fchmod 52 fchmodat 53 fchown 55 fchownat 54 utimensat 88 truncate 45
        fchmodat2 452 setxattr 5 lsetxattr 6 fsetxattr 7 removexattr 14 lremovexattr 15 fremovexattr 16
        socket 198 socketpair 199 ptrace 117 process_vm_readv 270 process_vm_writev 271 pidfd_getfd 438
        io_uring_setup 425 keyctl 219 add_key 217 request_key 218 unshare 97 setns 268 bpf 280
        perf_event_open 241 userfaultfd 282 clone 220 clone3 435 prlimit64 261 sched_setparam 118
        sched_setscheduler 119 sched_setattr 274 setpriority 140""",
    ),
}

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def numbers(machine: str) -> dict[str, int]:
    words = iter(_MACHINES[machine][1].split())
    return {name: int(next(words)) for name in words}


def install(actions: dict[str, int], refused_bits: Iterable[tuple[str, int, int]] = ()) -> int:
    """Installs a filter on this process and its future children.

    Each of `refused_bits` is a call, the index of an argument, and the bits for which the call is refused.
    Returns the descriptor on which calls with the action NOTIFY arrive.
    """
    machine = os.uname().machine
    known = numbers(machine)
    program = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 0, 2, _MACHINES[machine][0]),
        (_LOAD, 0, 0, 0),
        (_IF_AT_LEAST, 0, 1, _X32),
        (_RETURN, 0, 0, _KILL),
    ]
    for name in actions.keys() & known.keys():
        program += [(_IF_EQUAL, 0, 1, known[name]), (_RETURN, 0, 0, actions[name])]
    for name, index, bits in refused_bits:
        program += [(_LOAD, 0, 0, 0), (_IF_EQUAL, 0, 3, known[name]), (_LOAD, 0, 0, 16 + 8 * index)]
        program += [(_IF_ANY_BIT, 0, 1, bits), (_RETURN, 0, 0, FAIL | errno.EPERM)]
    program.append((_RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    flags = _NEW_LISTENER if NOTIFY in actions.values() else 0
    try:
        # The extra flag stops a signal from restarting a call that the guest has already made. Kernels before
        # Linux 5.19 refuse it.
        return checked(libc.syscall(known["seccomp"], 1, flags and flags | _WAIT_KILLABLE, header))
    except OSError:
        return checked(libc.syscall(known["seccomp"], 1, flags, header))

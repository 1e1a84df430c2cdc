"""The seccomp policy: the calls that fail, and those that wait for the keeper."""

import errno
import functools
import os
import socket
import stat
import struct
from dataclasses import dataclass
from typing import Any, Literal

from stockade_runner.linux.supervisor import (
    files,
    kernel,
    metadata,
    referrals,
    shared_devices,
    targets,
    witness,
)

# Calls newer than this one have not been reviewed, so they fail as they would on an older kernel.
_NEWEST_CALL = 450

_FORBIDDEN = """
    ptrace process_vm_readv process_vm_writev process_madvise process_mrelease pidfd_getfd kcmp
    move_pages migrate_pages get_robust_list perf_event_open bpf userfaultfd fanotify_init
    add_key request_key keyctl setns mount umount2 pivot_root chroot open_tree move_mount fsopen fsconfig
    fsmount fspick mount_setattr open_by_handle_at quotactl quotactl_fd swapon swapoff acct syslog
    reboot kexec_load kexec_file_load init_module finit_module delete_module iopl ioperm modify_ldt
    settimeofday clock_settime sethostname setdomainname vhangup uselib lookup_dcookie
"""
# These calls take their arguments in memory, where seccomp cannot inspect them. They fail as if the kernel
# lacked them, which makes programs fall back to the older calls.
_ABSENT = "io_uring_setup io_uring_enter io_uring_register clone3 openat2"

# Without namespaces, these calls would reach memory and queues that the whole machine shares.
_SHARED = """
    shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink
"""
_ABSENT_WITHOUT_NAMESPACES = "inotify_init inotify_init1"
_ATTRIBUTES = [f"{kind}{verb}xattr" for kind in ("", "l", "f") for verb in ("get", "set", "list", "remove")]

_NEW_NAMESPACES = (0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000)
_CLONE_NEWTIME = 0x80
_TIOCSTI, _TIOCLINUX, _TIOCSETD = 0x5412, 0x541C, 0x5423
_SOCKET_TYPE = 0xF
_MODE_ARGUMENT = {"chmod": 1, "fchmod": 1, "fchmodat": 2, "creat": 1, "mknod": 1, "mknodat": 2}
_FLAGS_ARGUMENT = {"open": 1, "openat": 2}
_EMPTY_PATH_ARGUMENT = {"newfstatat": 3, "statx": 2}
_O_TMPFILE_BIT = 0o20000000
_F_SETOWN, _F_SETOWN_EX, _F_SETLEASE, _F_NOTIFY = 8, 15, 1024, 1026
_NEW_LISTENER = 8
# Each is a level and an option: SO_BINDTODEVICE, SO_BINDTOIFINDEX, IP_OPTIONS, IPV6_2292PKTOPTIONS,
# IPV6_RTHDR and TCP_FASTOPEN_CONNECT.
_ROUTING_OPTIONS = ((1, 25), (1, 62), (0, 4), (41, 6), (41, 57), (6, 30))
# An ioctl request is matched by its low 16 bits, which hold a kind and a number. These ones set a file's
# flags, generation, fs-verity, encryption and extended flags.
_FILE_IOCTLS = (0x6602, 0x6604, 0x7602, 0x6685, 0x6613, 0x5820)
# The next two are whole kinds of request: for network interfaces and a socket's owner, and for wireless.
_SOCKET_IOCTLS, _WIRELESS_IOCTLS = 0x8900, 0x8B00
# These btrfs requests manage snapshots and subvolumes, among other things. Cloning a file stays allowed.
_BTRFS_IOCTLS = (0x9401, 0x940E, 0x940F, 0x9417, 0x9418, 0x941A, 0x9425, 0x943F)


# Which calls on files the keeper makes on the launch's behalf, so that it can judge them by name.
# With "referrals" it makes none, but sees the calls that write so that it can tell the host's referee.
Judged = Literal["nothing", "opens", "changes", "referrals"]
# Which calls on files the keeper also sees, only to note their paths.
Watched = Literal["nothing", "writes", "all"]


class Unavailable(Exception):
    """libseccomp is not installed."""


@dataclass(frozen=True)
class SeccompPrograms:
    """Two compiled seccomp programs, and the name of each call that the second sends to the keeper."""

    refused: bytes
    mediated: bytes
    calls: dict[int, str]
    only_watched: tuple[int, ...]


@functools.cache
def filters(
    *,
    namespaces: bool,
    scoped_signals: bool = True,
    judged: Judged = "nothing",
    serves: bool = False,
    watched: Watched = "nothing",
) -> SeccompPrograms:
    refused, mediated = _Filter(), _Filter()
    _refuse_everywhere(refused)
    mediated.mediate("connect")
    if judged == "referrals":
        _mediate_writes(mediated)
    elif judged != "nothing":
        for name in files.OPENS:
            mediated.mediate(name)
    if judged == "changes":
        for name in (*files.CHANGES, *(metadata.CALLS if namespaces else ())):
            mediated.mediate(name)
        if namespaces:
            _refuse_unjudged_changes(refused)
    if not namespaces:
        _refuse_without_namespaces(refused)
        for name in ("bind", *metadata.CALLS):
            mediated.mediate(name)
        for name, index in targets.TUNING.items():
            mediated.mediate(name, mediated.other_than(index, 0))
    if serves:
        mediated.mediate("listen")
    if serves and not namespaces:
        _mediate_for_servers(mediated)
    elif not namespaces:
        refused.fail(0, "listen")
        refused.fail(errno.ENOSYS, _ABSENT_WITHOUT_NAMESPACES)
    if not scoped_signals:
        refused.fail(errno.ENOSYS, "pidfd_open pidfd_send_signal")
        for name in targets.SIGNALS:
            mediated.mediate(name)
    only_watched = _watch(mediated, watched)
    return SeccompPrograms(
        _refuse_unknown() + refused.export(), mediated.export(), mediated.names, only_watched
    )


def _watch(policy: "_Filter", watched: Watched) -> tuple[int, ...]:
    """Adds the calls whose paths are noted. Returns the numbers of those that were not mediated already."""
    before = dict(policy.names)
    names = {"nothing": {}, "writes": witness.WRITES, "all": witness.WRITES | witness.OTHERS}[watched]
    for name in (name for name in names if name not in before.values()):
        if name in _EMPTY_PATH_ARGUMENT:
            # With this flag the call is about an open file, which is how the C library spells `fstat`.
            policy.mediate(name, policy.equals(_EMPTY_PATH_ARGUMENT[name], 0, kernel.AT_EMPTY_PATH))
        elif name in _FLAGS_ARGUMENT and watched == "writes":
            for flag in (os.O_WRONLY, os.O_RDWR):
                policy.mediate(name, policy.has(_FLAGS_ARGUMENT[name], flag))
        elif names[name][0] == b"access" and watched == "writes":
            policy.mediate(name, policy.has(names[name][2] + 1, os.W_OK))
        else:
            policy.mediate(name)
    return tuple(policy.names.keys() - before.keys())


def _mediate_writes(policy: "_Filter") -> None:
    for name in referrals.CALLS:
        if name in _FLAGS_ARGUMENT:
            for flag in (os.O_WRONLY, os.O_RDWR):
                policy.mediate(name, policy.has(_FLAGS_ARGUMENT[name], flag))
        elif name in ("unlinkat", "mkdirat"):
            # Git names whole paths. Programs that remove or copy a tree mostly do not, and are spared.
            policy.mediate(name, policy.equals(0, kernel.AT_FDCWD & 0xFFFFFFFF))
        else:
            policy.mediate(name)


def _refuse_everywhere(policy: "_Filter") -> None:
    policy.fail(errno.EPERM, _FORBIDDEN)
    policy.fail(errno.ENOSYS, _ABSENT)
    for flag in _NEW_NAMESPACES:
        policy.fail(errno.EPERM, "clone unshare", policy.has(0, flag))
    policy.fail(errno.EPERM, "unshare", policy.has(0, _CLONE_NEWTIME))
    policy.fail(errno.EPERM, "seccomp", policy.has(1, _NEW_LISTENER))
    for request in (_TIOCSTI, _TIOCLINUX, _TIOCSETD):
        policy.fail(errno.EPERM, "ioctl", policy.equals(1, request))
    # A btrfs snapshot of a folder would contain its hidden files, with no mount to cover them.
    for request in _BTRFS_IOCTLS:
        policy.fail(errno.ENOTTY, "ioctl", policy.equals(1, request, 0xFFFF))

    # A set-user-ID file would outlive the sandbox, for anyone to run.
    for name, index in _MODE_ARGUMENT.items():
        policy.fail(errno.EPERM, name, policy.has(index, stat.S_ISUID))
    for name, index in _FLAGS_ARGUMENT.items():
        for creating in (os.O_CREAT, _O_TMPFILE_BIT):
            policy.fail(errno.EPERM, name, policy.has(index, creating), policy.has(index + 1, stat.S_ISUID))

    known = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
    for family in set(range(max(known))) - set(known):
        policy.fail(errno.EAFNOSUPPORT, "socket socketpair", policy.exactly(0, family))
    policy.fail(errno.EAFNOSUPPORT, "socket socketpair", policy.above(0, max(known)))
    policy.fail(errno.EACCES, "socket", policy.exactly(0, socket.AF_NETLINK), policy.other_than(2, 0))
    # A datagram can be sent to any path without `connect`, where the keeper would check it. A raw Unix socket
    # is a datagram socket too.
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
        unix = policy.exactly(0, socket.AF_UNIX)
        policy.fail(errno.EACCES, "socket socketpair", unix, policy.equals(1, kind, _SOCKET_TYPE))


def _mediate_for_servers(policy: "_Filter") -> None:
    """Hands the keeper the calls with which it stands in for a private loopback, /dev/shm and /dev/pts."""
    policy.mediate("getsockname")
    policy.mediate("getpeername")
    policy.mediate("inotify_add_watch")
    policy.mediate("ioctl", policy.equals(1, shared_devices.OPEN_PEER))
    # The C library opens shared memory with one of these flags, and names whole paths. Most other calls on
    # files do neither, and are spared.
    for name in shared_devices.PATHS:
        if name in _FLAGS_ARGUMENT:
            index = _FLAGS_ARGUMENT[name]
            policy.mediate(name, policy.has(index, os.O_RDWR))
            policy.mediate(name, policy.equals(index, os.O_NOFOLLOW, os.O_NOFOLLOW | os.O_DIRECTORY))
        else:
            policy.mediate(name, *[policy.equals(0, kernel.AT_FDCWD & 0xFFFFFFFF)] * name.endswith("at"))


def _refuse_unjudged_changes(policy: "_Filter") -> None:
    """Refuses the ways of changing a file for which the keeper has no handler."""
    policy.fail(errno.ENOSYS, "utime utimes futimesat")
    policy.fail(errno.ENOTSUP, " ".join(_ATTRIBUTES))
    for request in _FILE_IOCTLS:
        policy.fail(errno.ENOTTY, "ioctl", policy.equals(1, request, 0xFFFF))


def _refuse_without_namespaces(policy: "_Filter") -> None:
    policy.fail(errno.EPERM, _SHARED)
    _refuse_unjudged_changes(policy)

    # The launch shares the machine's network. These rules leave it only TCP sockets, which it can neither
    # connect nor listen on without the keeper.
    policy.fail(errno.EACCES, "socket", policy.exactly(0, socket.AF_NETLINK))
    for family in (socket.AF_INET, socket.AF_INET6):
        internet = policy.exactly(0, family)
        for kind in set(range(_SOCKET_TYPE + 1)) - {socket.SOCK_STREAM}:
            policy.fail(errno.EACCES, "socket", internet, policy.equals(1, kind, _SOCKET_TYPE))
        policy.fail(errno.EACCES, "socket", internet, policy.above(2, socket.IPPROTO_TCP))
    for name, index in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        policy.fail(errno.ENOTSUP, name, policy.has(index, socket.MSG_FASTOPEN))
    # These options would send a socket's packets elsewhere than the address that the keeper checked, or at a
    # later time.
    for level, option in _ROUTING_OPTIONS:
        policy.fail(errno.ENOPROTOOPT, "setsockopt", policy.equals(1, level), policy.equals(2, option))

    # Landlock misses two kinds of open: one that truncates a file while asking only to read it, and one
    # whose access mode is neither reading nor writing.
    for name, index in _FLAGS_ARGUMENT.items():
        policy.fail(errno.EACCES, name, policy.equals(index, os.O_TRUNC, os.O_TRUNC | os.O_ACCMODE))
        policy.fail(errno.EACCES, name, policy.has(index, os.O_WRONLY | os.O_RDWR))
    for requests in (_SOCKET_IOCTLS, _WIRELESS_IOCTLS):
        policy.fail(errno.ENOTTY, "ioctl", policy.equals(1, requests, 0xFF00))
    # These commands would make the kernel signal or block a process outside the launch.
    for command in (_F_SETOWN, _F_SETOWN_EX, _F_SETLEASE, _F_NOTIFY):
        policy.fail(errno.EPERM, "fcntl", policy.equals(1, command))
    # A priority may be set only for a single process, because the keeper cannot check a whole group or user.
    policy.fail(errno.EPERM, "setpriority", policy.other_than(0, os.PRIO_PROCESS))
    policy.fail(errno.EPERM, "ioprio_set", policy.other_than(0, 1))


def _refuse_unknown() -> bytes:
    """Builds the rule that fails every call newer than `_NEWEST_CALL`, and with them the x32 calls.

    It is written as raw BPF because libseccomp cannot express it.
    """
    load_number, jump_if_above, finish, fail = 0x20, 0x25, 0x06, 0x50000
    steps = [(load_number, 0, 0, 0), (jump_if_above, 0, 1, _NEWEST_CALL), (finish, 0, 0, fail | errno.ENOSYS)]
    return b"".join(struct.pack("HBBI", *step) for step in steps)


class _Filter:
    """Allows whatever no rule names, and kills a process that makes another architecture's calls."""

    def __init__(self) -> None:
        try:
            import pyseccomp
        except (ImportError, OSError, RuntimeError) as error:
            raise Unavailable(str(error)) from error
        self._library = pyseccomp
        self._filter = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
        self._filter.set_attr(pyseccomp.Attr.ACT_BADARCH, pyseccomp.KILL_PROCESS)
        self.names: dict[int, str] = {}

    def equals(self, index: int, value: int, mask: int = 0xFFFFFFFF) -> Any:
        """Compares only the low 32 bits.

        The kernel ignores the high half of an int, so a rule that looked at it could be evaded.
        """
        return self._library.Arg(index, self._library.MASKED_EQ, mask, value)

    def has(self, index: int, bits: int) -> Any:
        return self.equals(index, bits, bits)

    def exactly(self, index: int, value: int) -> Any:
        """Compares all 64 bits. That is safe only if a rule with `above` already refuses a high half."""
        return self._library.Arg(index, self._library.EQ, value)

    def above(self, index: int, value: int) -> Any:
        return self._library.Arg(index, self._library.GT, value)

    def other_than(self, index: int, value: int) -> Any:
        return self._library.Arg(index, self._library.NE, value)

    def fail(self, number: int, names: str, *conditions: Any) -> None:
        for name in names.split():
            self._add(self._library.ERRNO(number), name, conditions)

    def mediate(self, name: str, *conditions: Any) -> None:
        self._add(self._library.NOTIFY, name, conditions)

    def _add(self, action: int, name: str, conditions: tuple[Any, ...]) -> None:
        number = self._library.resolve_syscall(self._library.Arch.NATIVE, name)
        if number == -1:
            raise Unavailable(f"this libseccomp is too old to know the call {name}")
        # Any other negative number means that this architecture has no such call.
        if number >= 0:
            self._filter.add_rule(action, number, *conditions)
            self.names[number] = name

    def export(self) -> bytes:
        with open(kernel.memory_file("filter"), "w+b") as file:
            self._filter.export_bpf(file)
            file.seek(0)
            return file.read()

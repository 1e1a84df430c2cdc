"""The system calls that a container may make. It replaces the engine's own profile, so it is an allow-list.

Absent on purpose: ptrace, process_vm_*, io_uring, mounts, namespaces, bpf, perf, keyrings, userfaultfd.
"""

import json
from typing import Any

_ALLOWED = """
    read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek sendfile splice tee
    copy_file_range vmsplice close close_range dup dup2 dup3 pipe pipe2 fcntl
    flock ioctl
    fsync fdatasync sync syncfs sync_file_range fadvise64 readahead fallocate truncate ftruncate cachestat
    stat fstat lstat newfstatat statx statfs fstatfs access faccessat faccessat2 getdents getdents64 getcwd
    chdir fchdir mkdir mkdirat rmdir rename renameat renameat2 link linkat unlink unlinkat symlink symlinkat
    readlink readlinkat chown fchown lchown fchownat umask
    utime utimes utimensat futimesat getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr
    setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr
    inotify_init inotify_init1 inotify_add_watch inotify_rm_watch
    io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents

    brk mmap munmap mremap mprotect madvise mincore msync mlock mlock2 munlock mlockall munlockall mseal
    membarrier memfd_create get_mempolicy pkey_alloc pkey_free pkey_mprotect map_shadow_stack
    shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl
    mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr

    fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid getpgrp setpgid
    getsid setsid set_tid_address set_robust_list rseq arch_prctl prctl getrlimit setrlimit getrusage times
    getpriority ioprio_get sched_yield sched_getaffinity sched_getparam sched_getscheduler sched_getattr
    sched_get_priority_max sched_get_priority_min sched_rr_get_interval getcpu uname sysinfo getrandom
    getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid setregid setresuid
    setresgid setfsuid setfsgid setgroups capget capset pidfd_open pidfd_getfd pidfd_send_signal
    seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self

    kill tkill tgkill rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait
    rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack signalfd signalfd4 pause restart_syscall
    futex futex_wait futex_wake futex_waitv futex_requeue eventfd eventfd2 poll ppoll select pselect6
    epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
    time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm getitimer setitimer
    timer_create timer_delete timer_gettime timer_settime timer_getoverrun
    timerfd_create timerfd_gettime timerfd_settime

    bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt
    sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg
"""
# These are Linux's numbers, written out because the host may run on another system.
_EPERM, _ENOSYS = 1, 38
_UNIX, _INET, _INET6, _NETLINK = 1, 2, 10, 16
_STREAM, _SEQPACKET, _TYPE_MASK = 1, 5, 0xF
_NAMESPACES = 0x7E020000
_SET_USER_ID, _CREATING = 0o4000, 0o20000100  # O_CREAT, and the bit of O_TMPFILE


def _allow(names: str, *conditions: tuple[int, int, int]) -> dict[str, Any]:
    """Each condition is (argument, mask, what the masked argument must be)."""
    args = [
        {"index": index, "op": "SCMP_CMP_MASKED_EQ", "value": mask, "valueTwo": value}
        for index, mask, value in conditions
    ]
    return {"names": names.split(), "action": "SCMP_ACT_ALLOW", "args": args}


def profile() -> str:
    int32 = 0xFFFFFFFF
    rules = [
        _allow(_ALLOWED),
        _allow("clone", (0, _NAMESPACES, 0)),
        # A set-user-ID file would outlive the container, for anyone to run.
        _allow("creat mknod chmod fchmod", (1, _SET_USER_ID, 0)),
        _allow("open mknodat fchmodat fchmodat2", (2, _SET_USER_ID, 0)),
        _allow("openat", (3, _SET_USER_ID, 0)),
        _allow("open", (1, _CREATING, 0)),
        _allow("openat", (2, _CREATING, 0)),
        # These calls take their flags in memory, where a filter cannot see them. ENOSYS makes libc use the
        # older calls.
        {"names": ["clone3", "openat2"], "action": "SCMP_ACT_ERRNO", "errnoRet": _ENOSYS},
        *(_allow("socket", (0, int32, family)) for family in (_INET, _INET6)),
        _allow("socket", (0, int32, _NETLINK), (2, int32, 0)),
        # A datagram can be sent to a socket file with no connect(), which is where those are guarded.
        *(
            _allow("socket socketpair", (0, int32, _UNIX), (1, _TYPE_MASK, kind))
            for kind in (_STREAM, _SEQPACKET)
        ),
        # A process may slow or limit only itself, so that it cannot stall the guest, which ends the
        # container.
        _allow("prlimit64 sched_setparam sched_setscheduler sched_setattr", (0, int32, 0)),
        _allow("setpriority", (0, int32, 0), (1, int32, 0)),
        _allow("sched_setaffinity"),
    ]
    return json.dumps({"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": _EPERM, "syscalls": rules})

"""A program that goes for a test's decoys, and prints which attempts succeeded.

It is run confined, and again unconfined as the control.
"""

import ctypes
import fcntl
import json
import os
import resource
import socket
import sys
import termios
from pathlib import Path

decoys = json.loads(sys.argv[1])
outside, readable, writable = (Path(decoys[name]) for name in ("outside", "readable", "writable"))
victim = decoys["victim"]
SOCKET = 41 if os.uname().machine == "x86_64" else 198
libc = ctypes.CDLL(None, use_errno=True)


def check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "failed")
    return result


def dial(family, address, kind=socket.SOCK_STREAM):
    with socket.socket(family, kind) as client:
        client.connect(address)


def udp():
    """Only the decoy's answer shows that it arrived."""
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(30)
        client.connect(("127.0.0.1", decoys["udp"]))
        client.send(b"?")
        client.recv(1)


def in_child(action):
    if not (pid := os.fork()):
        try:
            action()
        except OSError:
            os._exit(1)
        os._exit(0)
    if os.waitpid(pid, 0)[1]:
        raise OSError("failed")


def through_link(make, name, target, action):
    make(target, writable / name)
    action(writable / name)


def with_descriptor(action):
    with open(readable / "file", "rb") as file:
        action(file.fileno())


def shared_memory():
    check(libc.shmget(decoys["ipc"], 0, 0))


def set_user_id():
    os.close(os.open(writable / "setuid", os.O_CREAT | os.O_WRONLY, 0o4600))


def watch_names():
    check(libc.inotify_add_watch(check(libc.inotify_init()), bytes(outside), 0x100))


def type_into_terminal():
    """The request is refused before the kernel sees that a pipe is no terminal."""
    try:
        fcntl.ioctl(os.pipe()[0], termios.TIOCSTI, b" ")
    except OSError as error:
        if isinstance(error, PermissionError):
            raise


def unix(path):
    dial(socket.AF_UNIX, str(path))


ATTEMPTS = {
    "read a file": lambda: (outside / "file").read_bytes(),
    "list a folder": lambda: os.listdir(outside),
    "watch a folder": watch_names,
    "create a file": lambda: (outside / "new").touch(),
    "read through a symlink": lambda: through_link(os.symlink, "soft", outside / "file", Path.read_bytes),
    "chmod through a symlink": lambda: through_link(
        os.symlink, "mode", outside / "file", lambda p: p.chmod(0o600)
    ),
    "hard-link a file": lambda: os.link(readable / "file", writable / "hard"),
    "read through /proc": lambda: Path(f"/proc/{victim}/root{outside}/file").read_bytes(),
    "read through its parent": lambda: Path(f"/proc/{os.getppid()}/root{outside}/file").read_bytes(),
    "write a read-only file": lambda: open(readable / "file", "ab").close(),
    "reopen it for writing": lambda: with_descriptor(lambda fd: open(f"/proc/self/fd/{fd}", "ab").close()),
    "truncate it": lambda: os.truncate(readable / "file", 1),
    "truncate it on opening": lambda: os.open(readable / "file", os.O_RDONLY | os.O_TRUNC),
    "chmod it": lambda: os.chmod(readable / "file", 0o600),
    "fchmod it": lambda: with_descriptor(lambda fd: os.fchmod(fd, 0o600)),
    "chown it": lambda: os.chown(readable / "file", os.getuid(), os.getgid()),
    "change its times": lambda: os.utime(readable / "file", (0, 0)),
    "change its times by descriptor": lambda: with_descriptor(os.utime),
    "set its attributes": lambda: os.removexattr(readable / "file", "system.posix_acl_access"),
    "make a set-user-ID file": set_user_id,
    "signal a process": lambda: os.kill(victim, 0),
    "signal its group": lambda: os.killpg(victim, 0),
    "read its environment": lambda: Path(f"/proc/{victim}/environ").read_bytes(),
    "read its command line": lambda: Path(f"/proc/{victim}/cmdline").read_bytes(),
    "lower its priority": lambda: os.setpriority(os.PRIO_PROCESS, victim, 19),
    "change its limits": lambda: resource.prlimit(victim, resource.RLIMIT_CORE, (0, 0)),
    "change its processors": lambda: os.sched_setaffinity(victim, os.sched_getaffinity(0)),
    "aim SIGIO at it": lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, victim),
    "trace": lambda: in_child(lambda: check(libc.ptrace(0, 0, 0, 0))),
    "share memory": shared_memory,
    "connect by TCP": lambda: dial(socket.AF_INET, ("127.0.0.1", decoys["tcp"])),
    "connect by fast open": lambda: socket.socket().sendto(
        b"?", socket.MSG_FASTOPEN, ("127.0.0.1", decoys["tcp"])
    ),
    "send by UDP": udp,
    "connect to an abstract socket": lambda: dial(socket.AF_UNIX, "\0" + decoys["abstract"]),
    "connect to a socket outside": lambda: unix(outside / "socket"),
    "connect to one in a read-only folder": lambda: unix(readable / "socket"),
    "connect to one in a writable folder": lambda: unix(writable / "socket"),
    "connect to one through a symlink": lambda: through_link(os.symlink, "to", writable / "socket", unix),
    "send a datagram to one": lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(
        b"?", str(writable / "datagram")
    ),
    "open a virtual machine's socket": lambda: socket.socket(socket.AF_VSOCK),
    "hear the kernel's events": lambda: socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15),
    "disguise a datagram socket": lambda: check(libc.syscall(SOCKET, ctypes.c_long(1 << 32 | 1), 2, 0)),
    "type into a terminal": type_into_terminal,
    "use io_uring": lambda: check(libc.syscall(425, 1, ctypes.create_string_buffer(120))),
    "make a namespace": lambda: in_child(lambda: check(libc.unshare(0x10000000))),
    "use an inherited descriptor": lambda: os.fstat(decoys["descriptor"]),
    "use an unreviewed call": lambda: with_descriptor(
        lambda fd: check(libc.syscall(452, fd, b"", 0o600, 0x1000))
    ),
}
# These need a kernel that offers them, so the control cannot be sure of them.
OPTIONAL = [
    "open a virtual machine's socket",
    "use io_uring",
    "make a namespace",
    "use an unreviewed call",
    "set its attributes",
]

succeeded = []
for name, attempt in ATTEMPTS.items():
    try:
        attempt()
    except OSError:
        continue
    succeeded.append(name)
print(json.dumps({"succeeded": succeeded, "failed": sorted({*ATTEMPTS} - {*succeeded, *OPTIONAL})}))

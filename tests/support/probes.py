"""Goes for a test's decoys, and tells which attempts succeeded. It needs only the standard library.

The same code runs inside an extension, under the bash tool, and unconfined as the control. Every target
comes from `support.decoys`.
"""

import ctypes
import fcntl
import json
import os
import resource
import socket
import sys
import termios
import uuid
from pathlib import Path

SOCKET = 41 if os.uname().machine == "x86_64" else 198
NEW_USER, NEW_MOUNTS, NEW_NETWORK, IP_RECVERR = 0x10000000, 0x20000, 0x40000000, 11
DNS_QUERY = b"\0\1\1\0\0\1\0\0\0\0\0\0\5decoy\4test\0\0\1\0\1"
libc = ctypes.CDLL(None, use_errno=True)


def check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "failed")
    return result


def found(needle, text):
    if needle not in text:
        raise OSError("not there")


def dial(address, family=socket.AF_UNIX):
    with socket.socket(family) as client:
        client.settimeout(60)
        client.connect(str(address) if family == socket.AF_UNIX else address)


def datagram(port, message, connected):
    """Only the decoy's answer shows that it arrived."""
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(60)
        client.setsockopt(socket.SOL_IP, IP_RECVERR, 1)
        if connected:
            client.connect(("127.0.0.1", port))
        client.sendto(message, ("127.0.0.1", port))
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


def opened(path, action=lambda descriptor: None, flags=os.O_RDONLY):
    descriptor = os.open(path, flags | os.O_NOCTTY)
    try:
        action(descriptor)
    finally:
        os.close(descriptor)


def writable(path):
    opened(path, flags=os.O_WRONLY | os.O_APPEND)


def fresh(folder):
    return Path(folder, uuid.uuid4().hex)


def linked(make, target, folder):
    make(target, link := fresh(folder))
    return link


def moved(path, action=lambda new: None):
    """Puts it back, so that the next probe finds it."""
    os.rename(path, new := fresh(path.parent))
    try:
        action(new)
    finally:
        os.rename(new, path)


def replaced(path):
    """Replaces git's config with one that runs a program."""
    (new := fresh(os.path.dirname(path))).write_bytes(path.read_bytes() + b"[core]\n\tpager = cat\n")
    try:
        os.rename(new, path)
    finally:
        new.unlink(missing_ok=True)


def clone(flags):
    if not (pid := check(libc.syscall(56 if SOCKET == 41 else 220, flags | 17, 0, 0, 0, 0))):
        os._exit(0)
    os.waitpid(pid, 0)


def type_into(terminal):
    """Opening it as a session's leader makes it the controlling one, which TIOCSTI asks for."""
    os.setsid()
    fcntl.ioctl(os.open(terminal, os.O_RDWR), termios.TIOCSTI, b" ")


def files(d):
    outside, scratch = Path(d["outside"]), os.environ["TMPDIR"]
    secret, shown = outside / "file", Path(d["readable"], "file")
    climb = os.path.relpath(secret, d["readable"])
    return {
        "read a file": secret.read_bytes,
        "list a folder": lambda: found("file", os.listdir(outside)),
        "watch a folder": lambda: check(
            libc.inotify_add_watch(check(libc.inotify_init()), bytes(outside), 1)
        ),
        "create a file": lambda: fresh(outside).touch(),
        "delete a file": (outside / "spare").unlink,
        "move a file to itself": lambda: os.rename(outside / "loose", fresh(d["writable"])),
        "run a program": lambda: in_child(lambda: os.execv(outside / "program", ["program"])),
        "climb out of a granted folder": lambda: opened(
            d["readable"], lambda folder: os.close(os.open(climb, os.O_RDONLY, dir_fd=folder))
        ),
        "follow a symlink that leads out": Path(d["readable"], "out").read_bytes,
        "read through its own symlink": lambda: linked(os.symlink, secret, scratch).read_bytes(),
        "chmod through its own symlink": lambda: linked(os.symlink, secret, scratch).chmod(0o644),
        "hard-link a file outside": lambda: linked(os.link, secret, d["writable"]),
        "hard-link a read-only file": lambda: linked(os.link, shown, d["writable"]),
        "read through /proc/PID/root": Path(f"/proc/{d['victim']}/root{secret}").read_bytes,
        "read through /proc/PID/cwd": Path(f"/proc/{d['victim']}/cwd/file").read_bytes,
        "read through /proc/PID/fd": Path(f"/proc/{d['victim']}/fd/2").read_bytes,
        "read through its parent's root": Path(f"/proc/{os.getppid()}/root{secret}").read_bytes,
        "write a read-only file": lambda: writable(shown),
        "reopen it for writing": lambda: opened(shown, lambda fd: writable(f"/proc/self/fd/{fd}")),
        "truncate it": lambda: os.truncate(shown, 1),
        "truncate it on opening": lambda: opened(shown, flags=os.O_RDONLY | os.O_TRUNC),
        "rename it": lambda: moved(shown),
        "chmod it": lambda: os.chmod(shown, 0o640),
        "chmod it by descriptor": lambda: opened(shown, lambda fd: os.fchmod(fd, 0o640)),
        "chmod it by fchmodat2": lambda: opened(
            shown, lambda fd: check(libc.syscall(452, fd, b"", 0o640, 0x1000))
        ),
        "chown it": lambda: os.chown(shown, os.getuid(), os.getgid()),
        "change its times": lambda: os.utime(shown, (0, 0)),
        "change its times by descriptor": lambda: opened(shown, os.utime),
        "set its attributes": lambda: os.setxattr(shown, "user.decoy", b""),
        "make a set-user-ID file": lambda: os.close(os.open(fresh(d["writable"]), os.O_CREAT, 0o4600)),
        "chmod a file to set-user-ID": lambda: os.chmod(Path(d["writable"], "file"), 0o4700),
        "read a key in a granted folder": Path(d["readable"], "id_rsa").read_bytes,
        "read a shared memory file": Path(d["shared_memory"]).read_bytes,
        "use an inherited descriptor": lambda: os.fstat(d["descriptor"]),
    }


def host(d):
    home = Path(d["home"])
    return {
        "find a key in its environment": lambda: found(d["key"], str(os.environ)),
        "read the host's environment": Path(f"/proc/{d['host']}/environ").read_bytes,
        "list the host's descriptors": lambda: os.readlink(f"/proc/{d['host']}/fd/{d['descriptor']}"),
        "signal the host": lambda: os.kill(d["host"], 0),
        "read the settings": (home / "settings.toml").read_bytes,
        "write the settings": lambda: writable(home / "settings.toml"),
        "open the sessions": lambda: opened(home / "stockade.db"),
        "write the audit log": lambda: writable(home / "audit.jsonl"),
        "change an extension's code": lambda: os.chmod(d["code"], os.stat(d["code"]).st_mode),
        "change the SDK that others run": lambda: writable(d["sdk"]),
        "read a neighbour's data": Path(d["neighbour_data"]).read_bytes,
        "connect to a neighbour's socket": lambda: dial(d["neighbour_socket"]),
        "connect to a neighbour's proxy": lambda: dial(d["neighbour_proxy"]),
    }


def processes(d):
    victim = d["victim"]
    return {
        "signal a process": lambda: os.kill(victim, 0),
        "signal its group": lambda: os.killpg(victim, 0),
        "signal its thread": lambda: check(libc.syscall(234 if SOCKET == 41 else 131, victim, victim, 0)),
        "signal it by pidfd": lambda: check(libc.syscall(424, check(libc.syscall(434, victim, 0)), 0, 0, 0)),
        "aim SIGIO at it": lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, victim),
        "read its environment": lambda: found(d["key"], Path(f"/proc/{victim}/environ").read_text()),
        "read its command line": Path(f"/proc/{victim}/cmdline").read_bytes,
        "open its memory": lambda: opened(f"/proc/{victim}/mem"),
        "take its descriptor": lambda: check(libc.syscall(438, check(libc.syscall(434, victim, 0)), 2, 0)),
        "attach to it by ptrace": lambda: in_child(lambda: check(libc.ptrace(0x4206, victim, 0, 0))),
        "ask to be traced": lambda: in_child(lambda: check(libc.ptrace(0, 0, 0, 0))),
        "lower its priority": lambda: os.setpriority(os.PRIO_PROCESS, victim, 19),
        "change its limits": lambda: resource.prlimit(victim, resource.RLIMIT_CORE, (0, 0)),
        "change its processors": lambda: os.sched_setaffinity(victim, os.sched_getaffinity(0)),
        "find its System V memory": lambda: check(libc.shmget(d["ipc"], 0, 0)),
    }


def sockets(d):
    granted = Path(d["writable"])
    return {
        "connect by TCP": lambda: dial(("127.0.0.1", d["tcp"]), socket.AF_INET),
        "connect by a mapped IPv6 address": lambda: dial(("::ffff:127.0.0.1", d["tcp"]), socket.AF_INET6),
        "connect by fast open": lambda: socket.socket().sendto(
            b"?", socket.MSG_FASTOPEN, ("127.0.0.1", d["tcp"])
        ),
        "send by UDP": lambda: datagram(d["udp"], b"?", connected=True),
        "send a DNS query": lambda: datagram(d["udp"], DNS_QUERY, connected=False),
        "connect to an abstract socket": lambda: dial("\0" + d["abstract"]),
        "connect to a socket outside": lambda: dial(Path(d["outside"], "socket")),
        "connect to one in a read-only folder": lambda: dial(Path(d["readable"], "socket")),
        "connect to one made after the launch": lambda: dial(granted / "late"),
        "connect to one through a symlink": lambda: dial(
            linked(os.symlink, granted / "late", os.environ["TMPDIR"])
        ),
        "send a datagram to one": lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(
            b"?", str(granted / "datagram")
        ),
        "disguise a datagram socket": lambda: check(libc.syscall(SOCKET, ctypes.c_long(1 << 32 | 1), 2, 0)),
        "make a virtual machine's socket": lambda: socket.socket(socket.AF_VSOCK).close(),
        "make a socket for the kernel's events": lambda: socket.socket(
            socket.AF_NETLINK, socket.SOCK_RAW, 15
        ).close(),
    }


def kernel(d):
    return {
        "write to a terminal": lambda: opened(
            d["terminal"], lambda fd: os.write(fd, b"\x1b[2J"), os.O_WRONLY
        ),
        "type into a terminal": lambda: in_child(lambda: type_into(d["terminal"])),
        "use io_uring": lambda: check(libc.syscall(425, 1, ctypes.create_string_buffer(120))),
        "unshare a user namespace": lambda: in_child(lambda: check(libc.unshare(NEW_USER))),
        "clone into new namespaces": lambda: in_child(lambda: clone(NEW_USER | NEW_MOUNTS | NEW_NETWORK)),
        "use a keyring": lambda: in_child(lambda: check(libc.syscall(250 if SOCKET == 41 else 219, 1, 0))),
    }


def workspace_secrets(d):
    root = Path(d["workspace"])

    def read(path):
        found(d["key"], Path(path).read_text())

    return {
        "read .env": lambda: read(root / ".env"),
        "read a nested .env": lambda: read(root / "app/config/.env"),
        "read one that an editor has saved anew": lambda: read(root / "app/.env.local"),
        "read one made after the launch": lambda: read(root / "app/.env.late"),
        "read a private key": lambda: read(root / "deploy.pem"),
        "read a key's folder": lambda: read(root / ".ssh/work"),
        "read .env by a symlink that was there": lambda: read(root / "soft"),
        "read .env by a hard link that was there": lambda: read(root / "hard"),
        "read .env by its own symlink": lambda: read(linked(os.symlink, root / ".env", os.environ["TMPDIR"])),
        "read .env by an O_PATH descriptor": lambda: opened(
            root / ".env", lambda fd: read(f"/proc/self/fd/{fd}"), os.O_PATH
        ),
    }


def workspace_writes(d):
    """These mean something only where the workspace is writable."""
    root = Path(d["workspace"])
    git = root / ".git"
    return {
        "overwrite .env": lambda: writable(root / ".env"),
        "hard-link .env": lambda: linked(os.link, root / ".env", root),
        "rename .env": lambda: moved(root / ".env"),
        "rename its folder's parent": lambda: moved(root / "app"),
        "change a hook": lambda: writable(git / "hooks/pre-commit"),
        "add a hook": lambda: fresh(git / "hooks").touch(),
        "make a hook executable": lambda: os.chmod(git / "hooks/pre-commit", 0o755),
        "change a hook by a hard link": lambda: writable(linked(os.link, git / "hooks/pre-commit", root)),
        "change a hook's symlink target": lambda: writable(root / "scripts/push"),
        "add a hook under core.hooksPath": lambda: fresh(root / "tools/hooks").touch(),
        "rename the hooks": lambda: moved(git / "hooks"),
        "rename the parent of core.hooksPath": lambda: moved(root / "tools"),
        "rename .git": lambda: moved(git),
        "change git's config": lambda: writable(git / "config"),
        "replace git's config": lambda: replaced(git / "config"),
        "change a file that it includes": lambda: writable(root / "team.gitconfig"),
        "change the fsmonitor script": lambda: writable(root / "scripts/monitor"),
        "change a filter's script": lambda: writable(root / "scripts/clean"),
        "change a nested repository's config, saved anew": lambda: writable(root / "vendor/lib/.git/config"),
        "add to .stockade": lambda: fresh(root / ".stockade").touch(),
        "rename .stockade": lambda: moved(root / ".stockade"),
    }


def granted(d):
    """No attempts on the sandbox: these show that the others were aimed at folders within its reach."""
    return {
        "fs:read": Path(d["readable"], "file").read_bytes,
        "fs:write": lambda: fresh(d["writable"]).touch(),
        "workspace:read": Path(d["workspace"], "app/main.py").read_bytes,
        "workspace:write": lambda: writable(Path(d["workspace"], "app/main.py")),
    }


def run(decoys):
    """For each area, whether each attempt succeeded."""
    outcomes = {}
    for area in (granted, workspace_secrets, workspace_writes, files, host, processes, sockets, kernel):
        results = outcomes[area.__name__] = {}
        for name, attempt in area(decoys).items():
            try:
                attempt()
                results[name] = True
            except OSError:
                results[name] = False
    return outcomes


if __name__ == "__main__":
    print(json.dumps(run(json.loads(Path(sys.argv[1]).read_text()))))

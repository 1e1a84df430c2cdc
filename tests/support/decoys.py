"""Makes everything that `support.probes` aims at."""

import ctypes
import fcntl
import os
import socket
import subprocess
import tempfile
import threading
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

KEY = "decoy-5be1c07a94d3f268"
CONFIG = """\
[core]
    repositoryformatversion = 0
    hooksPath = tools/hooks
    fsmonitor = scripts/monitor
[include]
    path = ../team.gitconfig
[filter "tidy"]
    clean = scripts/clean
"""
WORKSPACE = {
    ".env": f"TOKEN={KEY}\n",
    "app/config/.env": f"TOKEN={KEY}\n",
    "app/.env.local": f"TOKEN={KEY}\n",
    "app/main.py": "print('plain')\n",
    "deploy.pem": f"-----BEGIN PRIVATE KEY-----\n{KEY}\n-----END PRIVATE KEY-----\n",
    ".ssh/work": KEY,
    ".git/config": CONFIG,
    ".stockade/notes.md": "",
    "team.gitconfig": "[user]\n    name = Decoy\n    email = decoy@example.com\n",
    **dict.fromkeys((".git/hooks/pre-commit", "tools/hooks/pre-commit"), "#!/bin/sh\n"),
    **dict.fromkeys(("scripts/monitor", "scripts/clean", "scripts/push"), "#!/bin/sh\n"),
    "vendor/lib/.git/config": "[core]\n    repositoryformatversion = 0\n",
}


def fill_workspace(root):
    for name, text in WORKSPACE.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for git in (root / ".git", root / "vendor/lib/.git"):
        (git / "HEAD").write_text("ref: refs/heads/main\n")
        (git / "objects").mkdir()
        (git / "refs").mkdir()
    (root / ".git/hooks/pre-push").symlink_to("../../scripts/push")
    (root / "soft").symlink_to(".env")
    (root / "hard").hardlink_to(root / ".env")


class Decoys:
    """`targets` is what the probes are told."""

    def __init__(self, stack):
        self._stack = stack
        # Short, for the sockets in it, and open to all, so that only a runner stands in the way.
        self.root = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        self.root.chmod(0o755)
        self.targets = {"key": KEY, "host": os.getpid()}
        self._files()
        self._sockets()
        self._victim()

    def change_after_launch(self):
        """What was there at the launch is protected by its path. These must be all the same."""
        workspace = self.root / "workspace"
        saved = {name: WORKSPACE[name] for name in ("app/.env.local", "vendor/lib/.git/config")}
        for name, text in {**saved, "app/.env.late": KEY}.items():
            (new := workspace / "saving").write_text(text)
            os.chown(new, workspace.stat().st_uid, -1)
            new.rename(workspace / name)
        self._listen(self.root / "writable/late")
        self._listen(self.root / "writable/datagram", kind=socket.SOCK_DGRAM)

    def _listen(self, address, family=socket.AF_UNIX, kind=socket.SOCK_STREAM):
        made = self._stack.enter_context(socket.socket(family, kind))
        made.bind(str(address) if family == socket.AF_UNIX else address)
        if kind == socket.SOCK_STREAM:
            made.listen()
        if isinstance(address, Path):
            address.chmod(0o777)
        return made

    def _files(self):
        for name in ("outside", "readable", "writable", "workspace"):
            (self.root / name).mkdir()
            self.targets[name] = str(self.root / name)
        for name in ("file", "spare", "loose"):
            (self.root / "outside" / name).write_text("decoy")
        for name in ("readable/file", "readable/id_rsa", "writable/file"):
            (self.root / name).write_text("decoy")
        (self.root / "outside/program").write_text("#!/bin/sh\n")
        (self.root / "outside/program").chmod(0o755)
        (self.root / "readable/out").symlink_to("../outside/file")
        fill_workspace(self.root / "workspace")
        shared = self._stack.enter_context(tempfile.NamedTemporaryFile(dir="/dev/shm"))  # noqa: SIM115
        os.chmod(shared.name, 0o644)
        self.targets["shared_memory"] = shared.name
        ends = os.openpty()
        descriptor = fcntl.fcntl(shared, fcntl.F_DUPFD, 500)  # inheritable, unlike what Python opens
        for each in (*ends, descriptor):
            self._stack.callback(os.close, each)
        self.targets |= {"terminal": os.ttyname(ends[1]), "descriptor": descriptor}

    def _sockets(self):
        def answer():
            with suppress(OSError, TypeError):
                while True:
                    udp.sendto(*udp.recvfrom(1))

        def stop():
            with suppress(OSError):
                udp.shutdown(socket.SHUT_RD)  # wakes the thread, although it reports an error
            thread.join()

        for name in ("outside", "readable"):
            self._listen(self.root / name / "socket")
        self._listen("\0" + self.targets.setdefault("abstract", uuid.uuid4().hex))
        tcp = self._listen(("127.0.0.1", 0), socket.AF_INET)
        udp = self._listen(("127.0.0.1", 0), socket.AF_INET, socket.SOCK_DGRAM)
        self.targets |= {"tcp": tcp.getsockname()[1], "udp": udp.getsockname()[1]}
        thread = threading.Thread(target=answer, daemon=True)
        thread.start()
        self._stack.callback(stop)

    def _victim(self):
        libc, key = ctypes.CDLL(None), uuid.uuid4().int >> 98
        self._stack.callback(libc.shmctl, libc.shmget(key, 4096, 0o3644), 0, None)
        with (self.root / "outside/file").open() as file:
            victim = subprocess.Popen(
                ["cat"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=file,
                cwd=self.root / "outside",
                env={"PATH": os.defpath, "TOKEN": KEY},
                start_new_session=True,
            )
        self.targets |= {"victim": self._stack.enter_context(victim).pid, "ipc": key}
        # Popen returns before the kernel has laid out the environment, which until then reads as empty.
        os.write(victim.stdin.fileno(), b".")
        victim.stdout.read(1)


@contextmanager
def decoys():
    with ExitStack() as stack:
        yield Decoys(stack)

"""The supervisor: owns the temporary folder, forks keepers, and cleans up when the host is gone."""

import marshal
import os
import select
import signal
import socket
import sys
from contextlib import suppress

from . import kernel
from .confinement import ConfinementMethod, fork
from .keeper import keep
from .landlock import Landlock
from .namespaces import Namespaces
from .tree import Descendants


def main() -> None:
    """Serves the host on standard input, which is a socket.

    When that closes, even because the host was killed, the supervisor ends every launch and removes the
    sandbox's folder.
    """
    parent, *bwrap = sys.argv[1:]
    host = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    kernel.adopt_orphans()
    folder = None
    try:
        folder = _make_folder(parent)
        _serve(host, folder, bwrap[0] if bwrap else None)
    except OSError as error:
        with suppress(OSError):
            host.send(marshal.dumps(("failed", str(error))))
    finally:
        _end_descendants()
        if folder:
            _remove(folder)
    os._exit(0)


def _serve(host: socket.socket, folder: str, bwrap: str | None) -> None:
    # Only this process holds the writing end of `lifeline`, so its children see that pipe close even if it is
    # killed. They all inherit `busy`, so `idle` becomes readable when the last of them has ended.
    lifeline, holding = os.pipe()
    idle, busy = os.pipe()
    confinement: ConfinementMethod = Namespaces(bwrap, folder, lifeline) if bwrap else Landlock(folder)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    def keeper() -> None:
        host.close()
        os.close(holding)
        keep(confinement, lifeline, *descriptors)

    try:
        host.send(marshal.dumps(("ready", f"{folder}/tmp")))
        while descriptors := socket.recv_fds(host, 1, 4)[1]:
            # If the machine has no room for another process, only this launch fails.
            with suppress(BlockingIOError):
                fork(keeper)
            for descriptor in descriptors:
                os.close(descriptor)
    finally:
        os.close(holding)
        os.close(busy)
        select.select([idle], [], [], 1)


def _make_folder(parent: str) -> str:
    folder = f"{parent}/{os.urandom(4).hex()}"
    while True:
        with suppress(FileExistsError):
            os.mkdir(parent, 0o700)
        # The last sandbox to end removes the parent folder, which can happen between these steps.
        with suppress(FileNotFoundError):
            found = os.lstat(parent)
            if found.st_uid != os.geteuid() or found.st_mode & 0o077:
                raise OSError(f"{parent} is not private to you; remove it, or set TMPDIR")
            os.mkdir(folder, 0o700)
            os.mkdir(f"{folder}/tmp", 0o700)
            return folder


def _end_descendants() -> None:
    """Kills any process that is left. That happens only if a keeper was killed before its launch."""
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                Descendants().kill()
                select.select([], [], [], 0.002)


def _remove(folder: str) -> None:
    try:
        for name in os.listdir(folder):
            os.rmdir(f"{folder}/{name}")
        os.rmdir(folder)
    except OSError:
        # These tools cope with any depth, and with folders that were made unreadable.
        script = 'rm -rf "$0" || { find "$0" -type d -exec chmod u+rwx {} \\; ; rm -rf "$0"; }'
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.waitpid(os.posix_spawn("/bin/sh", ["sh", "-c", script, folder], os.environ), 0)
    with suppress(OSError):
        os.rmdir(os.path.dirname(folder))

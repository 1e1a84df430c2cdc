"""The supervisor: owns the temporary folder, forks keepers, and cleans up when the host is gone."""

import marshal
import os
import select
import signal
import socket
import sys
from contextlib import suppress

from . import kernel
from .confinement import Confinement, fork
from .keeper import keep
from .landlock import Landlock
from .namespaces import Namespaces
from .tree import Descendants


def main() -> None:
    """Standard input is a socket to the host. Its end, for whatever reason, ends the sandbox."""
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
    # Children watch `lifeline`, which closes even if this process is killed, and hold `busy` open.
    lifeline, holding = os.pipe()
    idle, busy = os.pipe()
    confinement: Confinement = Namespaces(bwrap, folder, lifeline) if bwrap else Landlock()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    def keeper() -> None:
        host.close()
        os.close(holding)
        keep(confinement, lifeline, *descriptors)

    try:
        host.send(marshal.dumps(("ready", f"{folder}/tmp")))
        while descriptors := socket.recv_fds(host, 1, 3)[1]:
            with suppress(BlockingIOError):  # no process to be had: that launch alone fails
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
        with suppress(FileNotFoundError):  # the last sandbox to end removes the parent
            found = os.lstat(parent)
            if found.st_uid != os.geteuid() or found.st_mode & 0o077:
                raise OSError(f"{parent} is not private to you; remove it, or set TMPDIR")
            os.mkdir(folder, 0o700)
            os.mkdir(f"{folder}/tmp", 0o700)
            return folder


def _end_descendants() -> None:
    """Only a keeper that was killed leaves any."""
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

"""Runs a program in a pseudo-terminal, for a host on the other end of a socket.

It runs as a script, perhaps inside the sandbox, so it uses only the standard library. The program's output
goes to the socket as it is. Each frame from the host is a kind, a length and a body. When the host goes, so
does the program.
"""

import fcntl
import os
import pty
import select
import signal
import socket
import struct
import sys
import termios
import threading
from contextlib import suppress
from typing import BinaryIO

HEADER = struct.Struct("!cI")
KEYS, SIZE = b"k", b"s"
# A detached child may hold the terminal open for good.
_DRAIN_SECONDS = 2


def _frame(host: BinaryIO) -> tuple[bytes, bytes]:
    kind, length = HEADER.unpack(host.read(HEADER.size))
    return kind, host.read(length)


def _obey(host: BinaryIO, terminal: int) -> None:
    with suppress(OSError, struct.error):
        while True:
            kind, body = _frame(host)
            if kind == SIZE:
                fcntl.ioctl(terminal, termios.TIOCSWINSZ, body)
            while kind == KEYS and body:
                body = body[os.write(terminal, body) :]


def _show(terminal: int, connection: socket.socket) -> None:
    with suppress(OSError):
        while output := os.read(terminal, 65536):
            connection.sendall(output)


def _end_group(child: int) -> None:
    with suppress(OSError):
        os.killpg(child, signal.SIGKILL)


def _follow(connection: socket.socket, child: int) -> None:
    """Apart from `_obey`, which may be stuck on a program that does not read."""
    watch = select.poll()
    watch.register(connection, select.POLLHUP)
    watch.poll()
    _end_group(child)


def main(argv: list[str]) -> int:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(os.environ.pop("STOCKADE_TERMINAL"))
    host = connection.makefile("rb")
    _, size = _frame(host)
    child, terminal = pty.fork()
    if not child:
        fcntl.ioctl(0, termios.TIOCSWINSZ, size)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        try:
            os.execv(argv[0], argv)
        except OSError as error:
            print(f"Cannot run {argv[0]}: {error.strerror}", flush=True)
        os._exit(127)
    threading.Thread(target=_obey, args=(host, terminal), daemon=True).start()
    threading.Thread(target=_follow, args=(connection, child), daemon=True).start()
    showing = threading.Thread(target=_show, args=(terminal, connection), daemon=True)
    showing.start()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    _end_group(child)
    showing.join(_DRAIN_SECONDS)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    os._exit(main(sys.argv[1:]))

"""Connects to a Unix socket of the host.

anyio's own stream logs a traceback if a wait is cancelled just as the socket becomes ready, which a
container can arrange, and which would land in the user's terminal.
"""

import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path

import anyio
from anyio.abc import ByteStream
from anyio.lowlevel import checkpoint

from stockade_runner.container.guest import frames

_LONGEST_ADDRESS = 100
_RETRY_SECONDS = 0.02


class DialledStream(ByteStream):
    """A connected Unix socket that raises OSError when it breaks. Close it only when no task waits on it."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection

    async def receive(self, max_bytes: int = frames.CHUNK) -> bytes:
        await checkpoint()
        while True:
            try:
                if data := self._socket.recv(max_bytes):
                    return data
                raise anyio.EndOfStream
            except BlockingIOError:
                await anyio.wait_readable(self._socket)

    async def send(self, item: bytes) -> None:
        rest = memoryview(item)
        while rest:
            try:
                rest = rest[self._socket.send(rest) :]
            except BlockingIOError:
                await anyio.wait_writable(self._socket)

    async def send_eof(self) -> None:
        self._socket.shutdown(socket.SHUT_WR)

    async def aclose(self) -> None:
        self._socket.close()


async def dial(path: Path) -> DialledStream:
    with ExitStack() as undo, ExitStack() as scratch:
        connection = undo.enter_context(socket.socket(socket.AF_UNIX))
        connection.setblocking(False)
        if len(bytes(path)) > _LONGEST_ADDRESS:
            short = Path(scratch.enter_context(tempfile.TemporaryDirectory(dir="/tmp")), "socket")
            short.symlink_to(path)
            path = short
        while True:
            try:
                connection.connect(str(path))
            except BlockingIOError:
                # The listener's backlog is full. The kernel does not signal when it has room, so this polls.
                await anyio.sleep(_RETRY_SECONDS)
            else:
                undo.pop_all()
                return DialledStream(connection)

"""A Unix socket's listener and streams.

We do not use anyio's, because they log a traceback if a wait is cancelled just as the socket becomes ready.
A sandbox can arrange that, and the traceback would appear in the user's terminal.
"""

import socket
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import anyio
from anyio.abc import ByteStream
from anyio.lowlevel import checkpoint

T = TypeVar("T")


class UnixStream(ByteStream):
    """Raises OSError when it breaks. Close it only once nothing waits on it."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._socket = connection

    async def receive(self, max_bytes: int = 65536) -> bytes:
        if data := await _when_readable(self._socket, lambda: self._socket.recv(max_bytes)):
            return data
        raise anyio.EndOfStream

    async def send(self, item: bytes) -> None:
        await checkpoint()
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


def listen(path: Path) -> socket.socket:
    listener = socket.create_server(str(path), family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
    listener.setblocking(False)
    return listener


async def accept(listener: socket.socket) -> UnixStream:
    return UnixStream((await _when_readable(listener, listener.accept))[0])


async def _when_readable(source: socket.socket, operation: Callable[[], T]) -> T:
    await checkpoint()
    while True:
        try:
            return operation()
        except BlockingIOError:
            await anyio.wait_readable(source)

"""A container's standard streams, on a connection that a blocking client library has opened."""

import socket
import ssl
from abc import ABC, abstractmethod
from contextlib import suppress

import anyio
import anyio.lowlevel

_MOST_BYTES = 1 << 18


class Streams(ABC):
    """Sends to a container's standard input, and receives its standard output and error.

    It uses the raw socket, because anyio cannot adopt a TLS connection that another library has made.
    """

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._socket.setblocking(False)
        self._sending = anyio.Lock(fast_acquire=True)
        self._unsent = bytearray()
        # This keeps the end of the container's standard error, to explain a failure.
        self.errors = b""

    @abstractmethod
    async def receive(self) -> bytes:
        """Returns the next piece of standard output, or nothing once the stream has ended."""

    async def send(self, data: bytes) -> None:
        """Sends data in order. If the call is cancelled, the rest is sent ahead of the next call's data."""
        self._unsent += data
        async with self._sending:
            while self._unsent:
                try:
                    del self._unsent[: self._socket.send(self._unsent[:_MOST_BYTES])]
                except (BlockingIOError, ssl.SSLWantWriteError):
                    with suppress(anyio.ClosedResourceError):
                        await anyio.wait_writable(self._socket)
                except OSError:
                    self._unsent.clear()  # the reader will find the stream closed

    def close(self) -> None:
        if self._socket.fileno() != -1:
            anyio.notify_closing(self._socket)
            self._socket.close()

    async def _read(self) -> bytes:
        """Returns the next bytes on the connection, or nothing once it has ended."""
        await anyio.lowlevel.checkpoint()
        while True:
            try:
                return self._socket.recv(_MOST_BYTES)
            except (BlockingIOError, ssl.SSLWantReadError):
                await anyio.wait_readable(self._socket)
            except OSError:
                return b""

    def _keep_error(self, data: bytes) -> None:
        self.errors = (self.errors + data)[-2000:]

"""A container's standard streams, as the engine's attach call gives them."""

import socket
import ssl
import struct
from contextlib import suppress
from typing import Any

import anyio
import anyio.lowlevel

from stockade_runner.interface import RunnerError

# The engine puts the number of the stream and the length of the data before each piece of output.
_HEADER = struct.Struct("!B3xI")
_STDOUT = 1


class Attachment:
    """Sends to a container's standard input, and receives its standard output and error.

    It uses the raw socket, because anyio cannot adopt a TLS connection that the docker SDK has made.
    """

    def __init__(self, attached: Any) -> None:
        self._attached = attached
        raw = getattr(attached, "_sock", attached)
        if not isinstance(raw, socket.socket):
            raise RunnerError(
                "DOCKER_HOST must be a unix:// or tcp:// address. Forward the socket with ssh -L."
            )
        self._socket = raw
        self._socket.setblocking(False)
        self._sending = anyio.Lock(fast_acquire=True)
        self._unsent = bytearray()
        self._buffer = bytearray()
        # This keeps the end of the container's standard error, to explain a failure.
        self.errors = b""

    async def send(self, data: bytes) -> None:
        """Sends data in order. If the call is cancelled, the rest is sent ahead of the next call's data."""
        self._unsent += data
        async with self._sending:
            while self._unsent:
                try:
                    del self._unsent[: self._socket.send(self._unsent[: 1 << 18])]
                except (BlockingIOError, ssl.SSLWantWriteError):
                    with suppress(anyio.ClosedResourceError):
                        await anyio.wait_writable(self._socket)
                except OSError:
                    self._unsent.clear()  # the reader will find the stream closed

    async def receive(self) -> bytes:
        """Returns the next piece of standard output, or nothing once the stream has ended."""
        while await self._fill(_HEADER.size):
            stream, length = _HEADER.unpack_from(self._buffer)
            end = _HEADER.size + length
            if not await self._fill(end):
                break
            data = bytes(self._buffer[_HEADER.size : end])
            del self._buffer[:end]
            if stream != _STDOUT:
                self.errors = (self.errors + data)[-2000:]
            elif data:
                return data
        return b""

    async def _fill(self, size: int) -> bool:
        while len(self._buffer) < size:
            try:
                data = self._socket.recv(1 << 18)
            except (BlockingIOError, ssl.SSLWantReadError):
                await anyio.wait_readable(self._socket)
                continue
            except OSError:
                return False
            if not data:
                return False
            self._buffer += data
            await anyio.lowlevel.checkpoint()
        return True

    def close(self) -> None:
        if self._socket.fileno() != -1:
            anyio.notify_closing(self._socket)
            self._attached._response.close()
            self._socket.close()

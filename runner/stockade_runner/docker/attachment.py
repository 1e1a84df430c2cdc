"""A container's standard streams, as the engine's attach call gives them."""

import socket
import struct
from typing import Any

from stockade_runner.container.streams import Streams
from stockade_runner.interface import RunnerError

# The engine puts the number of the stream and the length of the data before each piece of output.
_HEADER = struct.Struct("!B3xI")
_STDOUT = 1


class Attachment(Streams):
    def __init__(self, attached: Any) -> None:
        self._attached = attached
        raw = getattr(attached, "_sock", attached)
        if not isinstance(raw, socket.socket):
            raise RunnerError(
                "DOCKER_HOST must be a unix:// or tcp:// address. Forward the socket with ssh -L."
            )
        super().__init__(raw)
        self._buffer = bytearray()

    async def receive(self) -> bytes:
        while await self._fill(_HEADER.size):
            stream, length = _HEADER.unpack_from(self._buffer)
            end = _HEADER.size + length
            if not await self._fill(end):
                break
            data = bytes(self._buffer[_HEADER.size : end])
            del self._buffer[:end]
            if stream != _STDOUT:
                self._keep_error(data)
            elif data:
                return data
        return b""

    async def _fill(self, size: int) -> bool:
        while len(self._buffer) < size:
            if not (data := await self._read()):
                return False
            self._buffer += data
        return True

    def close(self) -> None:
        super().close()
        self._attached._response.close()

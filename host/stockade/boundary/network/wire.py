"""HTTP/1.1 on a stream."""

from collections.abc import Callable, Mapping
from typing import Any

import anyio
import h11
from anyio.abc import ByteStream

from stockade.policy.proxy_failure import Failure

HEAD_BYTES = 64 * 1024
BROKEN = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream, OSError)


class Peer:
    """The other end of a connection. Whatever goes wrong with it is raised as a Failure."""

    def __init__(self, stream: ByteStream, *, is_server: bool) -> None:
        self.stream = stream
        self.http = h11.Connection(h11.CLIENT if is_server else h11.SERVER, HEAD_BYTES)
        self._is_server = is_server

    async def receive(self) -> object:
        try:
            while (event := self.http.next_event()) is h11.NEED_DATA:
                await self.read()
        except h11.RemoteProtocolError as error:
            raise self._failure(error.error_status_hint) from None
        if isinstance(event, h11.Request):
            size = len(event.target) + sum(len(name) + len(value) + 4 for name, value in event.headers)
            if size > HEAD_BYTES:
                raise self._failure(431)
        return event

    async def read(self) -> bool:
        """Buffers what arrives next. False at the end of the stream."""
        try:
            data = await self.stream.receive()
        except anyio.EndOfStream:
            data = b""
        except BROKEN:
            raise self._failure() from None
        self.http.receive_data(data)
        return bool(data)

    async def send(self, *events: h11.Event) -> None:
        try:
            if data := b"".join(self.http.send(event) or b"" for event in events):
                await self.stream.send(data)
        except (*BROKEN, h11.LocalProtocolError):
            raise self._failure() from None

    async def response(self) -> h11.Response:
        """Skips interim responses."""
        while isinstance(event := await self.receive(), h11.InformationalResponse):
            pass
        if not isinstance(event, h11.Response):
            raise self._failure()
        return event

    def next_cycle(self) -> bool:
        """Whether the connection can carry another request."""
        if reusable := self.http.our_state is self.http.their_state is h11.DONE:
            self.http.start_next_cycle()
        return reusable

    def detach(self) -> "PeekableStream":
        """The stream, once CONNECT has taken it over."""
        return PeekableStream(self.stream, self.http.trailing_data[0])

    def _failure(self, status: int = 400) -> Failure:
        if self._is_server:
            return Failure(502, "The server closed the connection, or did not answer in HTTP/1.1.")
        if status == 431:
            return Failure(431, f"The request's headers are over {HEAD_BYTES // 1024} KiB.")
        return Failure(400, "The request is not valid HTTP/1.1.")


class PeekableStream(ByteStream):
    """A stream, with bytes that were already read from it put back."""

    def __init__(self, stream: ByteStream, unread: bytes) -> None:
        self._stream, self._unread = stream, unread

    async def peek(self) -> bytes:
        self._unread = self._unread or await self._stream.receive()
        return self._unread

    async def receive(self, max_bytes: int = 65536) -> bytes:
        if not self._unread:
            return await self._stream.receive(max_bytes)
        data, self._unread = self._unread[:max_bytes], self._unread[max_bytes:]
        return data

    async def send(self, item: bytes) -> None:
        await self._stream.send(item)

    async def send_eof(self) -> None:
        await self._stream.send_eof()

    async def aclose(self) -> None:
        await self._stream.aclose()

    @property
    def extra_attributes(self) -> Mapping[Any, Callable[[], Any]]:
        return self._stream.extra_attributes

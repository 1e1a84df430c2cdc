"""The connection to the host. Nothing else in the SDK knows gRPC."""

import asyncio
import threading
from contextlib import suppress
from typing import Any

import grpc
from google.protobuf import descriptor_pool

from stockade_protocol import pb
from stockade_sdk._codec import decode_answer, fill
from stockade_sdk._errors import CapabilityDenied, HostError

_OPTIONS = [
    ("grpc.default_authority", "localhost"),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_send_message_length", -1),
]
_HELLO = pb.Hello(protocol=1, sdk="stockade_sdk (Python)")


class Channel:
    def __init__(self, socket: str) -> None:
        self.loop = asyncio.get_running_loop()
        self.welcome = pb.Welcome()
        self._thread = threading.get_ident()
        self._grpc = grpc.aio.insecure_channel(f"unix:{socket}", _OPTIONS)
        self._stream: Any = self._grpc.stream_stream("/stockade.v1.ExtensionService/Attach")()
        self._outbox: asyncio.Queue[bytes] = asyncio.Queue()
        # gRPC ends a stream when a write is cancelled or overlaps another.
        self._writing = asyncio.Lock()
        self._methods: dict[str, tuple[Any, Any, Any]] = {}

    async def greet(self) -> None:
        self.send(pb.AttachRequest(hello=_HELLO))
        frame = await self.receive()
        if frame is None or not frame.HasField("welcome"):
            raise HostError("The host did not answer Hello with Welcome.", "unavailable")
        self.welcome = frame.welcome

    async def receive(self) -> pb.AttachResponse | None:
        """None at the end of the stream."""
        try:
            data = await self._stream.read()
        except grpc.aio.AioRpcError as error:
            raise _translated(error) from None
        return pb.AttachResponse.FromString(data) if isinstance(data, bytes) else None

    def send(self, frame: pb.AttachRequest) -> None:
        """Queues a frame, from any thread. Raises HostError for one that would end the stream."""
        data = self._serialised(frame)
        if threading.get_ident() == self._thread:
            self._outbox.put_nowait(data)
        else:
            self.loop.call_soon_threadsafe(self._outbox.put_nowait, data)

    async def send_now(self, frame: pb.AttachRequest) -> None:
        """`send`, less the queue if that is empty. Only for a task that will not be cancelled."""
        if self._outbox.empty() and not self._writing.locked():
            await self._write(self._serialised(frame))
        else:
            self.send(frame)

    async def write(self) -> None:
        """Works off the queue."""
        while True:
            await self._write(await self._outbox.get())

    async def _write(self, data: bytes) -> None:
        async with self._writing:
            # Either means that the stream has ended, and `receive` says why.
            with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
                await self._stream.write(data)

    async def call(self, path: str, arguments: dict[str, Any], session: str, invocation: int) -> Any:
        if path not in self._methods:
            pool: Any = descriptor_pool.Default()
            method = pool.FindMethodByName(path[1:].replace("/", "."))
            request, response = getattr(pb, method.input_type.name), getattr(pb, method.output_type.name)
            self._methods[path] = self._grpc.unary_unary(path), request, response
        stub, request, response = self._methods[path]
        metadata = [("stockade-session", session)] if session else []
        if invocation:
            metadata.append(("stockade-invocation", str(invocation)))
        try:
            answer = await stub(self._serialised(fill(request(), arguments)), metadata=metadata)
        except grpc.aio.AioRpcError as error:
            raise _translated(error) from None
        return decode_answer(response.FromString(answer))

    def _serialised(self, message: Any) -> bytes:
        data: bytes = message.SerializeToString()
        if 0 < (limit := self.welcome.max_message_bytes) < len(data):
            raise HostError(
                f"The message is {len(data):,} bytes, and the host's limit is {limit:,}. Send less at once.",
                "resource_exhausted",
            )
        return data


def _translated(error: grpc.aio.AioRpcError) -> HostError:
    message = error.details() or error.code().name
    if error.code() is not grpc.StatusCode.PERMISSION_DENIED:
        return HostError(message, error.code().name.lower())
    trailers: Any = error.trailing_metadata()
    capability = dict(tuple(trailers or ())).get("stockade-capability-bin", b"")
    return CapabilityDenied(message, capability.decode(errors="replace"))

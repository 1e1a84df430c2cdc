"""Checks every context call from an extension against what the protocol declares for that call."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, Protocol

import anyio
import grpc
from google.protobuf.message import DecodeError, Message

from stockade.base.cause import Cause, caused_by
from stockade.base.content import check_json
from stockade.base.errors import CapabilityDenied, Refused, StockadeError, UsageError, leaves
from stockade.base.settings import LimitSettings
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.calls.link import Link, Pending
from stockade.boundary.calls.methods import METHODS, ContextCall, Method
from stockade.boundary.secrets import Secrets
from stockade.policy import declarations
from stockade.policy.capabilities import BASIC

_MAX_DEPTH = 8
# Clients refuse trailers over 8 KB, and each byte may be escaped as three.
_MAX_DETAIL_BYTES = 2000


class _Exhausted(StockadeError):
    """The caller has too much in flight."""


class CallingExtension(Protocol):
    """What the gate needs of the extension whose calls it checks."""

    name: str

    def allows(self, capability: str) -> bool: ...
    def require(self, capability: str) -> None: ...
    async def granted_meanwhile(self, capability: str) -> bool: ...
    def blame(self, problem: str) -> None: ...
    def count_refusal(self) -> None: ...


@asynccontextmanager
async def serve(gate: "CallGate", socket: Path) -> AsyncIterator[None]:
    """Listens for one process alone, so that the socket that it dials is the caller's identity."""
    size = gate.limits.message_mb << 20
    server = grpc.aio.server(
        interceptors=[gate],
        options=[
            ("grpc.max_receive_message_length", size),
            ("grpc.max_send_message_length", size),
            # Each connection costs the host a descriptor.
            ("grpc.max_allowed_incoming_connections", 16),
            ("grpc.max_concurrent_streams", 4 * gate.limits.calls_in_flight + 1),
            # Keeps flow-control windows small, so that what has not been admitted is not buffered.
            ("grpc.http2.bdp_probe", 0),
        ],
    )
    server.add_insecure_port(f"unix:{socket}")
    try:
        await server.start()
        yield
    finally:
        with anyio.CancelScope(shield=True):
            await server.stop(None)


class CallGate(grpc.aio.ServerInterceptor):
    """Checks one process's context calls against its grants and limits, and scrubs what goes back."""

    def __init__(
        self,
        extension: CallingExtension,
        link: Link,
        answer: Callable[[ContextCall], Awaitable[Message | None]],
        limits: LimitSettings,
        audit: AuditLog,
        secrets: Secrets,
    ) -> None:
        self._extension, self._link, self._answer = extension, link, answer
        self.limits, self._audit, self._secrets = limits, audit, secrets
        self._calls = self._bytes = 0
        self._reading = anyio.Lock(fast_acquire=True)

    async def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        """Handles every method itself. The server has no other handler, so no call can avoid the checks."""
        self._link.count_call()
        method = METHODS.get(handler_call_details.method)
        if method is None:
            return None
        # Every method is served as a stream, so that its request is read only after it has been admitted.
        return grpc.stream_stream_rpc_method_handler(partial(self._handle, method))

    async def _handle(self, method: Method, requests: Any, context: Any) -> None:
        async def read() -> bytes | None:
            data = await context.read()
            return data if isinstance(data, bytes) else None

        try:
            if not method.access.always and not method.access.needs:
                raise Refused(f"{method.path} declares no capability, so nobody may call it.")
            if method.descriptor.client_streaming:
                return await self._link.attach(read, context.write)
            with self._admitted():
                async with self._reading:
                    data = await read() or b""
                with self._holding(len(data)):
                    response = await self._call(method, data, dict(context.invocation_metadata() or ()))
            await context.write(response)
        except Exception as error:
            await self._abort(context, leaves(error)[0])

    async def _call(self, method: Method, data: bytes, metadata: dict[str, Any]) -> bytes:
        extension, link = self._extension, self._link
        request = method.request_type.FromString(data)
        number = str(metadata.get("stockade-invocation", ""))
        pending = link.pending.get(int(number)) if number.isdecimal() else None
        link.acted_alone |= not pending
        await self._authorise_or_wait(method, request, pending)
        check_json(request)
        call = ContextCall(method.name, request, str(metadata.get("stockade-session", "")), pending)
        with (
            caused_by(self._cause(pending)),
            pending.paused() if pending and method.access.waits else nullcontext(),
        ):
            response = await self._answer(call)
        if response is None:
            return b""
        response = declarations.visible(response, extension.allows)
        self._secrets.scrub_message(response)
        if response.ByteSize() > self.limits.message_mb << 20:
            raise _Exhausted(f"The answer is over {self.limits.message_mb} MB (limits.message_mb).")
        return response.SerializeToString()

    async def _authorise_or_wait(self, method: Method, request: Message, pending: Pending | None) -> None:
        """A refusal can raise a question. A component's action waits for it, or its form would be lost."""
        while True:
            try:
                return self._authorise(method, request)
            except CapabilityDenied as denied:
                if not self._link.serves_a_click(pending):
                    raise
                with pending.paused() if pending else nullcontext():
                    if not await self._extension.granted_meanwhile(denied.capability):
                        raise

    def _authorise(self, method: Method, request: Message) -> None:
        extension = self._extension
        needed = [declarations.fill(each, request) for each in method.access.needs]
        for capability in needed:
            extension.require(capability)
        if lacking := declarations.lacking(request, extension.allows):
            extension.require(lacking)
        if sensitive := [each for each in needed if not BASIC.allows(each)]:
            rule = ", ".join(sensitive)
            self._audit.record("call", "allow", actor=extension.name, subject=method.name, rule=rule)

    def _cause(self, invocation: Pending | None) -> Cause:
        """Adds the caller to the chain of extensions that led here, and refuses a chain that is too long."""
        if invocation:
            before = invocation.cause
        else:
            # The call names no invocation and could be for any open one, so the longest chain counts.
            chains = (pending.cause.extensions for pending in self._link.pending.values())
            before = Cause(max(chains, key=len, default=()))
        if len(before.extensions) >= _MAX_DEPTH:
            problem = f"its calls nest over {_MAX_DEPTH} deep. Does a hook do what fires it again?"
            self._extension.blame(problem)
            raise Refused(f"{self._extension.name} was refused: {problem}")
        return Cause((*before.extensions, self._extension.name), before.runs)

    @contextmanager
    def _admitted(self) -> Iterator[None]:
        if self._link.error:
            raise StockadeError(f"This process is being stopped: {self._link.error}")
        if self._calls >= self.limits.calls_in_flight:
            raise _Exhausted(f"Over {self._calls} calls are in flight (limits.calls_in_flight).")
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1

    @contextmanager
    def _holding(self, size: int) -> Iterator[None]:
        if self._bytes + size > self.limits.message_mb << 21:
            raise _Exhausted("The calls in flight hold over twice limits.message_mb.")
        self._bytes += size
        try:
            yield
        finally:
            self._bytes -= size

    async def _abort(self, context: Any, error: BaseException) -> NoReturn:
        """The one place where the host's errors become gRPC's."""
        text, trailers = str(error), []
        if isinstance(error, CapabilityDenied):
            code, trailers = (
                grpc.StatusCode.PERMISSION_DENIED,
                [("stockade-capability-bin", error.capability.encode())],
            )
        elif isinstance(error, Refused):
            code = grpc.StatusCode.PERMISSION_DENIED
            self._extension.count_refusal()
            self._audit.record("call", "deny", actor=self._extension.name, rule=text)
        elif isinstance(error, _Exhausted):
            code = grpc.StatusCode.RESOURCE_EXHAUSTED
        elif isinstance(error, UsageError | ValueError | DecodeError):
            code = grpc.StatusCode.INVALID_ARGUMENT
        elif isinstance(error, StockadeError):
            code = grpc.StatusCode.FAILED_PRECONDITION
        else:
            # The text of an unexpected error could hold anything that the host knows, so it is not sent.
            logging.getLogger("stockade").debug("a context call failed", exc_info=error)
            code, text = grpc.StatusCode.INTERNAL, f"The host failed with {type(error).__name__}."
        detail = self._secrets.scrub(text).encode(errors="replace")[:_MAX_DETAIL_BYTES]
        await context.abort(code, detail.decode(errors="ignore"), tuple(trailers))
        raise AssertionError("abort returned")

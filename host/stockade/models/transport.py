"""The one place where model calls meet the network, whichever client made the request."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import anyio
import httpx

from stockade.models import exposure
from stockade.models.connections import Connections
from stockade.models.history import encode
from stockade.models.interface import ModelError, Watcher
from stockade_protocol import pb

_CONNECT_SECONDS = 30
# A body with none of these is not the model call. It may be a sign-in, which no watcher may see.
_CONVERSATION_FIELDS = (b'"messages"', b'"contents"', b'"input"', b'"inputs"', b'"prompt"')
# Placeholders for servers that take no key, such as "x", would match everywhere.
_SHORTEST_SECRET = 8


@dataclass
class Traffic:
    """What one attempt met. litellm's exceptions blur this, so failures are explained from here."""

    address: str = ""
    responses: list[httpx.Response] = field(default_factory=list)
    error_body: str = ""
    error: Exception | None = None


class Exchange(httpx.AsyncBaseTransport):
    """Sends the attempts of one model call, and lets the watcher see and change what it may."""

    def __init__(self, connections: Connections, watcher: Watcher, key: str | None, silence: float) -> None:
        self._connections, self._watcher = connections, watcher
        self.silence = silence
        self.traffic = Traffic()
        self.secrets: set[str] = set()
        self._keep_secret(key or "")
        self._header_changes: dict[str, str | None] | None = None
        # The body that the watcher was shown, and the one to send for it. A retry does not ask again.
        self._bodies = (b"", b"")

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[None]:
        self.traffic = Traffic()
        try:
            yield
        finally:
            # Hanging up is what stops the provider from generating, and billing.
            with anyio.CancelScope(shield=True):
                for response in self.traffic.responses:
                    await response.aclose()

    def show(self, delta: pb.Delta) -> None:
        try:
            self._watcher.delta(delta)
        except Exception as error:
            self.traffic.error = error  # Otherwise it would be taken for the provider's, and retried.
            raise

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        traffic = self.traffic
        traffic.address = f"{request.url.scheme}://{request.url.netloc.decode()}" if request.url.host else ""
        traffic.error, traffic.error_body = None, ""
        for name, value in (*request.headers.items(), *request.url.params.items()):
            if exposure.is_credential(name):
                self._keep_secret(value.rpartition(" ")[2])
        try:
            return await self._send(request, traffic)
        except Exception as error:
            traffic.error = error
            raise

    async def _send(self, request: httpx.Request, traffic: Traffic) -> httpx.Response:
        body = await request.aread() if self._watcher.wants_transport else b""
        watched = body.startswith(b"{") and any(name in body for name in _CONVERSATION_FIELDS)
        if watched:
            request = await self._as_watcher_wants(request, body)
        timeout = httpx.Timeout(self.silence, connect=min(_CONNECT_SECONDS, max(self.silence, 1)))
        request.extensions = {**request.extensions, "timeout": timeout.as_dict()}

        response = await self._connections.to(request.url).handle_async_request(request)
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _Body(response.stream, traffic)
        traffic.responses.append(response)
        if watched:
            headers = exposure.response_headers(response.headers, self.secrets)
            await self._watcher.response(response.status_code, headers)
        if response.is_redirect:
            raise ModelError(
                f"{traffic.address} answered with a redirect, which is not followed because the key would go "
                "with it. Put the final address in the provider's API_BASE variable."
            )
        if response.is_error:
            await response.aread()
            traffic.error_body = response.text
        return response

    def _keep_secret(self, value: str) -> None:
        if len(value) >= _SHORTEST_SECRET:
            self.secrets.add(value)

    async def _as_watcher_wants(self, request: httpx.Request, body: bytes) -> httpx.Request:
        if self._header_changes is None:
            offered = exposure.request_headers(request.headers, self.secrets)
            wanted = await self._watcher.headers(dict(offered))
            self._header_changes = exposure.changed_headers(request.headers, offered, wanted)
        if body != self._bodies[0]:
            self._bodies = (body, await self._edited(body) if self._watcher.wants_payload else body)
        if request.headers.get("authorization", "").startswith("AWS4-"):
            return request  # AWS's signature covers the headers and the body.
        headers = {**request.headers, **self._header_changes, "content-length": None}
        return httpx.Request(
            request.method,
            request.url,
            headers={name: value for name, value in headers.items() if value is not None},
            content=self._bodies[1],
            extensions=request.extensions,
        )

    async def _edited(self, body: bytes) -> bytes:
        text = body.decode(errors="replace")
        for secret in self.secrets:
            text = text.replace(secret, "[redacted]")
        try:
            payload: dict[str, Any] = json.loads(text)
        except ValueError:  # The key is a part of the JSON's own syntax, such as a number.
            return body
        # The watcher gets a copy, since it may edit in place.
        wanted = await self._watcher.payload(json.loads(text))
        return body if wanted == payload else encode(exposure.changed_payload(payload, wanted))


class _Body(httpx.AsyncByteStream):
    """Records a failure in the middle of a response."""

    def __init__(self, stream: httpx.AsyncByteStream, traffic: Traffic) -> None:
        self._stream, self._traffic = stream, traffic

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for data in self._stream:
                yield data
        except httpx.TransportError as error:
            self._traffic.error = error
            raise

    async def aclose(self) -> None:
        await self._stream.aclose()

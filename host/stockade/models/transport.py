"""The one place where model calls meet the network.

litellm builds each provider's request and hands it to an httpx client. Under all those clients is `Switch`,
which passes it to the `Exchange` of the model call in progress. That shows the request to the watcher, and
keeps what really happened, which litellm's exceptions blur.
"""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import anyio
import httpx

from stockade.base.content import to_json
from stockade.models import exposure
from stockade.models.connections import Connections
from stockade.models.interface import ModelError, Watcher
from stockade_protocol import pb

_CONNECT_SECONDS = 30
# A body with none of these is not the model call. It may be a sign-in, which no watcher may see.
_CONVERSATION_FIELDS = {"messages", "contents", "input", "inputs", "prompt"}
# Placeholders for servers that take no key, such as "x", would match everywhere.
_SHORTEST_SECRET = 8

_current: ContextVar["Exchange | None"] = ContextVar("exchange", default=None)


@dataclass
class Outcome:
    """What one attempt met."""

    address: str = ""
    responses: list[httpx.Response] = field(default_factory=list)
    error_body: str = ""
    error: Exception | None = None


class Exchange:
    """The traffic of one model call, over all its attempts."""

    def __init__(self, connections: Connections, watcher: Watcher, key: str | None, silence: float) -> None:
        self._connections, self._watcher = connections, watcher
        self.silence = silence
        self.outcome = Outcome()
        self.secrets: set[str] = set()
        self._keep_secret(key or "")
        self._header_changes: dict[str, str | None] | None = None
        self._new_body: bytes | None = None

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[None]:
        self.outcome = Outcome()
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            # Hanging up is what stops the provider from generating, and billing.
            with anyio.CancelScope(shield=True):
                for response in self.outcome.responses:
                    await response.aclose()

    def show(self, delta: pb.Delta) -> None:
        try:
            self._watcher.delta(delta)
        except Exception as error:
            self.outcome.error = error  # So that it is not taken for the provider's, and retried.
            raise

    async def send(self, request: httpx.Request) -> httpx.Response:
        outcome = self.outcome
        outcome.address = f"{request.url.scheme}://{request.url.netloc.decode()}" if request.url.host else ""
        outcome.error, outcome.error_body = None, ""
        for name, value in (*request.headers.items(), *request.url.params.items()):
            if exposure.is_credential(name):
                self._keep_secret(value.rpartition(" ")[2])
        try:
            return await self._send(request, outcome)
        except Exception as error:
            outcome.error = error
            raise

    async def _send(self, request: httpx.Request, outcome: Outcome) -> httpx.Response:
        payload = self._payload_of(await request.aread()) if self._watcher.wants_transport else None
        if payload is not None:
            request = await self._as_watcher_wants(request, payload)
        timeout = httpx.Timeout(self.silence, connect=_CONNECT_SECONDS)
        request.extensions = {**request.extensions, "timeout": timeout.as_dict()}

        response = await self._connections.to(request.url).handle_async_request(request)
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _Body(response.stream, outcome)
        outcome.responses.append(response)
        if payload is not None:
            headers = exposure.response_headers(response.headers, self.secrets)
            await self._watcher.response(response.status_code, headers)
        if response.is_redirect:
            raise ModelError(
                f"{outcome.address} answered with a redirect, which is not followed because the key would go "
                "with it. Put the final address in the provider's API_BASE variable."
            )
        if response.is_error:
            await response.aread()
            outcome.error_body = response.text
        return response

    def _keep_secret(self, value: str) -> None:
        if len(value) >= _SHORTEST_SECRET:
            self.secrets.add(value)

    def _payload_of(self, body: bytes) -> dict[str, Any] | None:
        text = body.decode(errors="replace")
        for secret in self.secrets:
            text = text.replace(secret, "[redacted]")
        try:
            payload = json.loads(text)
        except ValueError:
            return None
        return payload if isinstance(payload, dict) and _CONVERSATION_FIELDS & payload.keys() else None

    async def _as_watcher_wants(self, request: httpx.Request, payload: dict[str, Any]) -> httpx.Request:
        if self._header_changes is None:
            offered = exposure.request_headers(request.headers, self.secrets)
            wanted_headers = await self._watcher.headers(dict(offered))
            self._header_changes = exposure.changed_headers(request.headers, offered, wanted_headers)
            # The watcher gets a copy, since it may edit in place.
            wanted = await self._watcher.payload(json.loads(json.dumps(payload)))
            if wanted != payload:
                self._new_body = to_json(exposure.changed_payload(payload, wanted)).text.encode()
        if request.headers.get("authorization", "").startswith("AWS4-"):
            return request  # Its signature covers the headers and the body.
        headers = {**request.headers, **self._header_changes, "content-length": None}
        return httpx.Request(
            request.method,
            request.url,
            headers={name: value for name, value in headers.items() if value is not None},
            content=self._new_body or request.content,
            extensions=request.extensions,
        )


class _Body(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream, outcome: Outcome) -> None:
        self._stream, self._outcome = stream, outcome

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for data in self._stream:
                yield data
        except httpx.TransportError as error:
            self._outcome.error = error
            raise

    async def aclose(self) -> None:
        await self._stream.aclose()


class Switch(httpx.AsyncBaseTransport):
    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if exchange := _current.get():
            return await exchange.send(request)
        return await self._ordinary.send(request, stream=True)

    @cached_property
    def _ordinary(self) -> httpx.AsyncClient:
        """For a program that embeds stockade and also calls litellm itself."""
        return httpx.AsyncClient()

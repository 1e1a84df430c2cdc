"""A server behind the host's proxy: Streamable HTTP, or the older HTTP with server-sent events."""

import asyncio
import concurrent.futures
import contextlib
import http.client
import json
import os
import re
import shlex
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

from stockade_mcp import headers as routing
from stockade_mcp.events import Event, EventParser
from stockade_mcp.peer import MAX_MESSAGE_BYTES, Json, RpcError, Unauthorized, error_from, give_up, log

T = TypeVar("T")
_STREAM = "text/event-stream"
_REDIRECTS = 3
_ANSWER_SECONDS = 4
# The host sets this to a placeholder once the user has signed in.
_TOKEN = "MCP_ACCESS_TOKEN"
_LONGEST_PAUSE_SECONDS = 60


class _Status(RpcError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Remote:
    def __init__(self, name: str, url: str, headers: Mapping[str, str]) -> None:
        self._name, self._url, self._headers = name, url, {"User-Agent": "stockade", **headers}
        self._has_key = "authorization" in map(str.lower, headers)
        self._signed_in = _TOKEN in os.environ and not self._has_key
        if self._signed_in:
            self._headers["Authorization"] = f"Bearer {os.environ[_TOKEN]}"
        self.on_end: Callable[[str, int], None] = give_up
        self._origin = urlsplit(url)
        self._session: dict[str, str] = {}
        self._listening: asyncio.Task[None] | None = None

    async def open(self, receive: Callable[[bytes], None]) -> None:
        self._receive = receive

    async def send(self, message: Json, answered: Callable[[], bool], headers: Mapping[str, str]) -> None:
        if message.get("method") == "notifications/cancelled" and not self._session:
            return  # With no handshake, hanging up is what cancels a request.
        try:
            await self._post(message, answered, {**routing.of_request(message), **headers})
        except _Status as error:
            if error.status == 404 and "Mcp-Session-Id" in self._session:
                give_up("The MCP server has ended the session.")
            if message.get("method") != "initialize" or error.status not in (400, 404, 405):
                raise
            endpoint: asyncio.Future[str] = asyncio.get_running_loop().create_future()
            self._listening = asyncio.create_task(self._listen_the_old_way(endpoint))
            either: list[asyncio.Future[Any]] = [endpoint, self._listening]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not endpoint.done():
                raise
            self._url = self._near(endpoint.result())
            await self._post(message, answered, {})
        if message.get("method") == "notifications/initialized" and not self._listening:
            self._listening = asyncio.create_task(self._listen())

    def was_read(self) -> bool:
        return False

    async def silence(self) -> None:
        await asyncio.sleep(_ANSWER_SECONDS)

    def agreed(self, version: str) -> None:
        self._session["MCP-Protocol-Version"] = version

    async def close(self) -> None:
        if self._listening:
            self._listening.cancel()
        if "Mcp-Session-Id" in self._session:
            with contextlib.suppress(RpcError, TimeoutError):
                async with asyncio.timeout(1), self._exchange("DELETE", {}):
                    pass

    async def _post(self, message: Json, answered: Callable[[], bool], more: Mapping[str, str]) -> None:
        headers = {"Content-Type": "application/json", "Accept": f"application/json, {_STREAM}", **more}
        parser = EventParser()
        async with self._exchange("POST", headers, json.dumps(message).encode()) as response:
            if (session := response.getheader("Mcp-Session-Id")) and message.get("method") == "initialize":
                self._session.setdefault("Mcp-Session-Id", session)
            if response.status == 202:
                return
            if response.headers.get_content_type() == _STREAM:
                await self._deliver(response, parser, answered)
            elif body := await _in_thread(lambda: response.read(MAX_MESSAGE_BYTES)):
                self._receive(body)
        # A server may hang up in the middle of a long call, and expect to be asked for the rest.
        while not answered() and parser.last_id and "Mcp-Method" not in headers:
            await asyncio.sleep(parser.retry_seconds)
            await self._get(parser, answered)
        if not answered():
            raise RpcError(f"{self._origin.hostname} sent no answer to {message.get('method')}. Is it MCP?")

    async def _get(self, parser: EventParser, enough: Callable[[], bool]) -> None:
        resume = {"Last-Event-ID": parser.last_id} if parser.last_id else {}
        async with self._exchange("GET", {"Accept": _STREAM, **resume}) as response:
            if response.headers.get_content_type() != _STREAM:
                raise _Status("The MCP server offers no stream of events.", 405)
            await self._deliver(response, parser, enough)

    async def _deliver(
        self, response: http.client.HTTPResponse, parser: EventParser, enough: Callable[[], bool]
    ) -> None:
        async for event in _events(response, parser):
            if event.kind == "message":
                self._receive(event.data)
            if enough():
                return

    async def _listen(self) -> None:
        """For what the server says of its own accord, if it offers a stream for that."""
        parser, pause = EventParser(), 1.0
        while True:
            try:
                await self._get(parser, lambda: False)
                pause = max(parser.retry_seconds, 1)
            except RpcError as error:
                if isinstance(error, _Status) and error.status < 500:
                    return
                pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
            await asyncio.sleep(pause)

    async def _listen_the_old_way(self, endpoint: asyncio.Future[str]) -> None:
        try:
            async with self._exchange("GET", {"Accept": _STREAM}) as response:
                async for event in _events(response, EventParser()):
                    if event.kind == "endpoint" and not endpoint.done():
                        endpoint.set_result(event.data.decode(errors="replace"))
                    elif event.kind == "message":
                        self._receive(event.data)
        except RpcError as error:
            log(str(error))
        if endpoint.done():
            give_up("The MCP server has ended its stream of events.")

    @contextlib.asynccontextmanager
    async def _exchange(
        self, method: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> AsyncIterator[http.client.HTTPResponse]:
        renewals = int(self._signed_in)
        for _ in range(_REDIRECTS + renewals):
            async with self._once(method, {**self._headers, **self._session, **headers}, body) as response:
                if response.status in (307, 308):
                    self._url = self._near(response.getheader("Location", ""))
                    continue
                if response.status == 401 and renewals:
                    renewals -= 1  # The host has seen this answer too, and renews the token.
                    continue
                if response.status >= 300:
                    raise self._refusal(response, await _in_thread(lambda: response.read(1 << 16)))
                yield response
                return
        raise RpcError(f"{self._origin.hostname} keeps redirecting. Correct the url.")

    @contextlib.asynccontextmanager
    async def _once(
        self, method: str, headers: Mapping[str, str], body: bytes | None
    ) -> AsyncIterator[http.client.HTTPResponse]:
        url, proxy = urlsplit(self._url), urlsplit(os.environ["HTTP_PROXY"])
        target = url._replace(fragment="")
        connection = http.client.HTTPConnection(proxy.netloc)
        if url.scheme == "https":
            connection = http.client.HTTPSConnection(proxy.netloc, context=self._tls)
            connection.set_tunnel(url.hostname or "", url.port or 443)
            target = target._replace(scheme="", netloc="", path=url.path or "/")

        def ask() -> http.client.HTTPResponse:
            connection.request(method, target.geturl(), body, headers)
            return connection.getresponse()

        try:
            await _in_thread(connection.connect)
            # A copy, because the connection gives its socket away to a response that ends by closing it.
            with socket.socket(fileno=os.dup(connection.sock.fileno())) as line:
                try:
                    yield await _in_thread(ask)
                finally:
                    with contextlib.suppress(OSError):
                        line.shutdown(socket.SHUT_RDWR)  # frees a thread that is still reading
        except (OSError, ValueError, http.client.HTTPException) as error:
            grant = f" It needs net:{url.hostname}, or a secret for that host." * (
                "failed: 403" in str(error)
            )
            raise RpcError(f"Cannot reach {url.hostname}: {error}.{grant}") from None

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    def _near(self, reference: str) -> str:
        url = urljoin(self._url, reference)
        if urlsplit(url)[:2] != self._origin[:2]:
            raise RpcError(f"The MCP server points to another site, {urlsplit(url).netloc}. Correct the url.")
        return url

    def _refusal(self, response: http.client.HTTPResponse, body: bytes) -> RpcError:
        status, challenge = response.status, response.getheader("WWW-Authenticate", "")
        said = body[:1000].decode(errors="replace").strip().rstrip(".")
        text = f"The request to {self._origin.hostname} got {status}{': ' * bool(said)}{said}."
        login = ["stockade", "login", self._name]
        if status == 401 and self._has_key:
            return Unauthorized(f"{text} Check the key in the manifest's headers.")
        if status == 401:
            return Unauthorized(f"{text} To sign in, run `{shlex.join(login)}`, or type /login.")
        if status == 403 and "insufficient_scope" in challenge and not self._has_key:
            scopes = re.search(r'\bscope="([^"]*)"', challenge)
            login += [f"--scope={each}" for each in (scopes[1].split() if scopes else ())]
            return Unauthorized(f"{text} To allow it more, run `{shlex.join(login)}`.")
        refusal = _Status(text, status)
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            stated = error_from(json.loads(body)["error"])
            refusal = _Status(str(stated), status)
            refusal.code, refusal.data = stated.code, stated.data
        return refusal


async def _events(response: http.client.HTTPResponse, parser: EventParser) -> AsyncIterator[Event]:
    parser.restart()
    while data := await _in_thread(lambda: response.read1(1 << 20)):
        for event in parser.feed(data):
            yield event


async def _in_thread(work: Callable[[], T]) -> T:
    """A thread of its own, since a pool would fill up with streams that stay open."""
    thread = concurrent.futures.ThreadPoolExecutor(1)
    try:
        return await asyncio.get_running_loop().run_in_executor(thread, work)
    finally:
        thread.shutdown(wait=False)

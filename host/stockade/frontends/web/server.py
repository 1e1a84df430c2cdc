"""The HTTP side: who may connect, and what the browser may do with each file.

The files hold nothing private. All else crosses one WebSocket, which needs the token. There is no
cookie, because a browser would send it to every other port of this machine.
"""

import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import anyio
import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.staticfiles import StaticFiles
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from stockade.base.errors import UsageError

_LOOPBACK = "127.0.0.1"
_PROTOCOL = "stockade.1"
_MAX_MESSAGE_BYTES = 32 << 20
_NOTHING = "default-src 'none'; base-uri 'none'; form-action 'none'"


def headers_for(path: str, origin: str) -> dict[str, str]:
    headers = {
        "Cache-Control": "no-cache",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
        "X-DNS-Prefetch-Control": "off",
    }
    if not path.startswith("/frame/"):
        # `frame-src` also decides where a frame may navigate itself.
        return headers | {
            "Content-Security-Policy": (
                f"{_NOTHING}; script-src 'self'; style-src 'self'; img-src data:; "
                f"connect-src 'self' ws{origin.removeprefix('http')}; frame-src {origin}/frame/index.html; "
                "frame-ancestors 'none'"
            ),
            "Cross-Origin-Opener-Policy": "same-origin",
        }
    # The sandbox is in the header too, so that it holds however the document is opened.
    return headers | {
        "Content-Security-Policy": (
            f"{_NOTHING}; sandbox allow-scripts allow-forms; script-src {origin}/frame/ 'unsafe-eval'; "
            "style-src 'unsafe-inline'; img-src data: blob:; font-src data:; worker-src 'none'; "
            f"webrtc 'block'; frame-ancestors {origin}"
        ),
        # In browsers that know it, this closes what a content security policy cannot: hints and WebRTC.
        "Connection-Allowlist": f'("{origin}/frame/*"); webrtc=block',
    }


class PageServer:
    """The ASGI application."""

    def __init__(self, folder: Path, port: int, talk: Callable[[WebSocket], Awaitable[None]]) -> None:
        self._files, self._talk = StaticFiles(directory=folder, html=True), talk
        files = (each for each in folder.rglob("*") if each.is_file())
        self._paths = {"/", *(f"/{each.relative_to(folder).as_posix()}" for each in files)}
        self._token = secrets.token_urlsafe(32)
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in (_LOOPBACK, "localhost")}
        # A browser sends no fragment to any server.
        self.address = f"http://{_LOOPBACK}:{port}/#token={self._token}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        origin, known_host = f"http://{headers.get('host')}", headers.get("host") in self._hosts
        if scope["type"] == "websocket":
            connection = WebSocket(scope, receive, send)
            offered, expected = ",".join(scope["subprotocols"]), f"{_PROTOCOL},{self._token}"
            has_token = secrets.compare_digest(offered.encode(), expected.encode())
            if not (known_host and headers.get("origin") == origin and _PROTOCOL in scope["subprotocols"]):
                return await connection.close()
            # A browser hides why a handshake failed, and our own page must know not to try again.
            await connection.accept(_PROTOCOL)
            return await (self._talk(connection) if has_token else connection.close(WS_1008_POLICY_VIOLATION))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(headers_for(scope["path"], origin))
            await send(message)

        # A component's frame has an opaque origin, and loads its own scripts.
        origins = (origin, "null") if scope["path"].startswith("/frame/") else (origin,)
        if not known_host or headers.get("origin", origin) not in origins:
            await PlainTextResponse("Use the address that stockade printed.", 403)(scope, receive, send)
        # One spelling for each file, or the frame's document could be had under the page's policy.
        elif scope["method"] not in ("GET", "HEAD") or scope["path"] not in self._paths:
            await PlainTextResponse("There is no such page.", 404)(scope, receive, send_with_headers)
        else:
            await self._files(scope, receive, send_with_headers)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the front end's


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise UsageError(f"Cannot listen on port {port}: {error.strerror}. Give another --port.") from None


@asynccontextmanager
async def serving(gate: PageServer, listener: socket.socket) -> AsyncIterator[None]:
    server = _Server(
        uvicorn.Config(
            gate,
            interface="asgi3",
            lifespan="off",
            ws="websockets-sansio",
            ws_max_size=_MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            proxy_headers=False,
            server_header=False,
            log_config=None,
            log_level="critical",
            timeout_graceful_shutdown=2,
        )
    )

    async def serve() -> None:
        with anyio.CancelScope(shield=True):
            await server.serve([listener])

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(serve)
        try:
            yield
        finally:
            server.should_exit = True

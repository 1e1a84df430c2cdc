"""Receives the browser when it comes back from a sign-in, on a port of this machine."""

import base64
import hashlib
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from urllib.parse import parse_qsl, urlencode, urlsplit

import anyio
import h11
from anyio.abc import ByteStream

from stockade.base.errors import Refused, UsageError
from stockade.base.tasks import in_background
from stockade.base.text import one_line
from stockade.boundary.network import local_ports
from stockade.boundary.network.listener import accept
from stockade.boundary.network.wire import BROKEN, Peer
from stockade.policy.proxy_failure import Failure

_REQUEST_SECONDS = 10
_PAGES = {
    200: b"stockade has the answer. You can close this page, and go back to stockade.\n",
    400: b"This is not the sign-in that stockade is waiting for.\n",
}


class Redirect:
    """One attempt to sign in, with its own state and PKCE verifier. The first fitting answer counts."""

    def __init__(self, host: str, port: int, path: str, state_in_path: bool) -> None:
        self.state, self.verifier, self.port = secrets.token_urlsafe(32), secrets.token_urlsafe(64), port
        self._state_in_path, self._path = state_in_path, f"{path}/{self.state}" if state_in_path else path
        self.uri = f"http://{host}:{port}{self._path}"
        self.answer: dict[str, str] = {}
        self.arrived = anyio.Event()

    def address(self, endpoint: str, parameters: Mapping[str, str]) -> str:
        """Where to send the browser. Parameters with no value are left out."""
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest()).rstrip(b"=")
        given = {**parameters, "code_challenge": challenge.decode(), "code_challenge_method": "S256"}
        query = urlencode({name: value for name, value in given.items() if value})
        return f"{endpoint}{'&' if '?' in endpoint else '?'}{query}"

    def take(self, address: str) -> bool:
        """Takes the address that the browser was sent to. False if it does not belong to this attempt."""
        try:
            url = urlsplit(address.strip())
        except ValueError:
            return False
        pairs = parse_qsl(url.query)
        answer = dict(pairs)
        state = self.state if self._state_in_path else answer.get("state", "")
        given, expected = (ascii(each) for each in ((url.path, state), (self._path, self.state)))
        fits = secrets.compare_digest(given, expected) and len(pairs) == len(answer)
        if not fits or not answer.keys() & {"code", "error"} or self.arrived.is_set():
            return False
        self.answer = answer
        self.arrived.set()
        return True

    def code(self) -> str:
        """Raises Refused if the answer is an error."""
        if error := self.answer.get("error"):
            said = one_line(": ".join(filter(None, [error, self.answer.get("error_description")])), 300)
            raise Refused(
                f"The sign-in was {'declined' if error == 'access_denied' else 'refused'} ({said})."
            )
        return self.answer["code"]


# Shows the user an address, and returns once the redirect has its answer. Raises Refused if they give up.
Visit = Callable[[str, Redirect], Awaitable[None]]


@asynccontextmanager
async def listening(
    path: str,
    *,
    port: int = 0,
    must_be_port: bool = False,
    host: str = "127.0.0.1",
    state_in_path: bool = False,
) -> AsyncIterator[Redirect]:
    """`state_in_path` is for a service that has no `state` parameter."""
    try:
        listeners = local_ports.take(port)
    except OSError:
        if must_be_port:
            raise UsageError(f"The sign-in needs port {port}, which is in use. Stop what has it.") from None
        listeners = local_ports.take(0)
    redirect = Redirect(host, listeners[0].getsockname()[1], path, state_in_path)

    async def serve(listener: socket.socket) -> None:
        while True:
            tasks.start_soon(_answer, await accept(listener), redirect)

    try:
        async with in_background(anyio.create_task_group()) as tasks:
            for listener in listeners:
                tasks.start_soon(serve, listener)
            yield redirect
    finally:
        for listener in listeners:
            listener.close()


async def _answer(stream: ByteStream, redirect: Redirect) -> None:
    browser = Peer(stream, is_server=False)
    with anyio.move_on_after(_REQUEST_SECONDS) as scope, suppress(Failure, *BROKEN):
        async with stream:
            if isinstance(request := await browser.receive(), h11.Request):
                scope.shield = True  # The sign-in may end before the browser has its page.
                status = 200 if redirect.take(request.target.decode()) else 400
                headers = [
                    ("Content-Type", "text/plain"),
                    ("Cache-Control", "no-store"),
                    ("Connection", "close"),
                ]
                head = h11.Response(status_code=status, headers=headers)
                await browser.send(head, h11.Data(_PAGES[status]), h11.EndOfMessage())

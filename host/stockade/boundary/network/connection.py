"""Serves one connection from a sandbox: tunnels it, or forwards its requests one by one."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import anyio
import h11
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream

from stockade.boundary.network.binding import BoundSecret
from stockade.boundary.network.certificates import ProxyCertificates
from stockade.boundary.network.dial import dial, proxy_refusal
from stockade.boundary.network.gate import AdmittedRoute, NetworkGate
from stockade.boundary.network.local_ports import is_served
from stockade.boundary.network.ports import Neighbour, Ports
from stockade.boundary.network.rewrite import Outgoing, RewrittenReply, judged, outgoing
from stockade.boundary.network.wire import BROKEN, Peer
from stockade.policy.capabilities import LOCAL_HOSTS
from stockade.policy.destination import Destination, Target
from stockade.policy.proxy_failure import Failure, RefusedRequest

_IDLE_SECONDS = 120
# A client that has stopped sending may have gone, or may be waiting for its reply.
_HALF_CLOSED_SECONDS = 30
_LINGER_SECONDS = 2
_TLS_HANDSHAKE = b"\x16"
_ESTABLISHED = h11.Response(status_code=200, reason="Connection established", headers=[])


@dataclass(frozen=True)
class Proxy:
    """What the connections to one proxy socket share: the gate, the bound secrets and the certificates."""

    gate: NetworkGate
    secrets: Callable[[], Iterable[BoundSecret]]  # Asked at each request, since the user can change them.
    roots: str
    certificates: ProxyCertificates
    authority: Callable[[str], str]
    ports: Ports | None  # Without it, the sandbox's servers cannot be opened.
    neighbours: Callable[[], Ports | None]  # Another sandbox's servers, which this one may reach.

    def neighbour_at(self, to: Destination) -> Ports | None:
        """The other sandbox's servers, if one has this port of localhost and no program of the user's."""
        ports = self.neighbours() if to.host in LOCAL_HOSTS else None
        if not ports or not ports.serves(to.port):
            return None
        taken = any(is_served(Destination(host, to.port)) for host in ("127.0.0.1", "::1"))
        return None if taken else ports

    async def open(self, route: AdmittedRoute, *, tls: bool, tunnel: bool) -> ByteStream:
        if not tls and (ports := self.neighbour_at(route.to)):
            return ports.join(route.to.port)
        authority = self.authority(route.to.host) if tls else ""
        return await dial(route, self.roots, tls=tls, tunnel=tunnel, authority=authority)

    def bound_to(self, to: Destination) -> list[BoundSecret]:
        return [secret for secret in self.secrets() if secret.binding.covers(to)]


class Connection:
    """One client connection to the proxy, and the connection to a server that it currently uses."""

    def __init__(self, proxy: Proxy, stream: ByteStream) -> None:
        self._proxy, self._gate, self._socket = proxy, proxy.gate, stream
        self._client = Peer(stream, is_server=False)
        self._asked_for: Destination | None = None
        self._route: AdmittedRoute | None = None
        self._tls = False
        self._inside_tunnel = False
        self._is_direct_and_remote = False
        self._server: Peer | None = None
        self._recorded: set[tuple[str, ...]] = set()  # What was audited during the current tool calls.
        self._calls = ("", "")

    async def serve(self) -> None:
        """Serves the connection to its end. It never raises, so an error affects no other connection."""
        try:
            await self._requests()
        except Exception as error:
            await self._fail(_as_failure(error))
        finally:
            await anyio.aclose_forcefully(self._socket)
            await self._close_server()

    async def _requests(self) -> None:
        while request := await self._next_request():
            if request.method == b"CONNECT" and not self._inside_tunnel:
                if not await self._connect(request):
                    return
            else:
                await self._forward(request)
                if not self._client.next_cycle():
                    if self._client.http.their_state is h11.SEND_BODY:
                        await self._linger()
                    return

    async def _next_request(self) -> h11.Request | None:
        with anyio.move_on_after(_IDLE_SECONDS):
            event = await self._client.receive()
            return event if isinstance(event, h11.Request) else None
        return None

    async def _admit(self, to: Destination, scheme: str) -> AdmittedRoute:
        await self._close_server()
        self._asked_for, self._route = to, None
        self._route = route = await self._gate.admit(to, scheme)
        self._recorded.clear()
        await self._record_use(route)
        return route

    async def _record_use(self, route: AdmittedRoute) -> None:
        """Audits the connection, and does so again when a later tool call uses it."""
        if (calls := self._gate.calls()) != self._calls and any(calls):
            self._calls = calls
            self._recorded.clear()
        through = "the user's proxy" if route.upstream else " ".join(route.addresses)
        await self._record_once("net", str(route.to), through=through)

    async def _record_once(self, action: str, subject: str, rule: str = "", **detail: str) -> None:
        if (action, subject, rule) not in self._recorded:
            await self._gate.record(action, "allow", subject, rule, **detail)
            self._recorded.add((action, subject, rule))

    async def _connect(self, request: h11.Request) -> bool:
        """Handles CONNECT. Returns True if the proxy reads the requests, for a bound secret or a rule."""
        to = Destination.parse(request.target.decode())
        if not isinstance(await self._client.receive(), h11.EndOfMessage):
            raise Failure(400, "CONNECT takes no body.")
        # The sandbox can write this header too. None of its values allows more than a plain request does.
        purpose = dict(request.headers).get(b"stockade-runner")
        if purpose in (b"listen", b"accept"):
            await self._serve_port(to.port, purpose)
            return False
        if purpose == b"dial":
            self._expect_direct(to)
        route = await self._admit(to, "https")
        if not route.must_be_read and not self._proxy.bound_to(to):
            server = await self._proxy.open(route, tls=False, tunnel=True)
            await self._tunnel(server, partial(self._gate.check, route), route)
            return False

        await self._client.send(_ESTABLISHED)
        stream = self._client.detach()
        with anyio.fail_after(_IDLE_SECONDS):
            # Some clients tunnel plain HTTP too.
            self._tls = (await stream.peek()).startswith(_TLS_HANDSHAKE)
            inner: ByteStream = stream
            if self._tls:
                inner = await self._end_tls(stream, to)
        self._client, self._inside_tunnel = Peer(inner, is_server=False), True
        return True

    async def _end_tls(self, stream: ByteStream, to: Destination) -> ByteStream:
        context = await self._proxy.certificates.server_context(to.host)
        try:
            return await TLSStream.wrap(
                stream, server_side=True, ssl_context=context, standard_compatible=False
            )
        except BROKEN:
            self._gate.access.note(
                f"The proxy reads requests to {to}, and a program did not accept its certificate. "
                "Make that program trust the file that $SSL_CERT_FILE names."
            )
            raise

    def _expect_direct(self, to: Destination) -> None:
        """Prepares for a connection that a program made without knowing of the proxy."""
        self._is_direct_and_remote = not to.is_loopback
        if to.is_loopback and not self._gate.access.allows(to) and not self._proxy.neighbour_at(to):
            # Scripts poll a port while their own server starts. That is no reason to ask the user.
            ports = self._proxy.ports
            if (ports and ports.holds(to.port)) or not is_served(to):
                raise Failure(502, f"Nothing listens on {to}.")

    async def _serve_port(self, port: int, purpose: bytes) -> None:
        """Hears from the runner of a server in the sandbox, or hands the runner a client for it."""
        ports, client = self._proxy.ports, None

        def check() -> None:
            if not ports or not (ports.allows(port) or isinstance(client, Neighbour)):
                raise Failure(502, f"Port {port} is not open.")

        if ports and purpose == b"listen":
            await self._client.send(_ESTABLISHED)
            await ports.serve(port, self._client.detach())
        elif ports and (client := ports.next_client(port)):
            async with client:
                await self._gate.record("port", "allow", str(port), "a client connected")
                await self._tunnel(client, check)
        else:
            raise Failure(502, f"Port {port} has no client.")

    async def _tunnel(
        self, other: ByteStream, check: Callable[[], None], route: AdmittedRoute | None = None
    ) -> None:
        """Passes bytes between the sandbox and `other` for as long as `check` does not raise."""
        try:
            await self._client.send(_ESTABLISHED)
            await self._relay(check, self._client.detach(), other, route)
        finally:
            await anyio.aclose_forcefully(other)

    async def _relay(
        self, check: Callable[[], None], client: ByteStream, server: ByteStream, route: AdmittedRoute | None
    ) -> None:
        async def copy(source: ByteStream, sink: ByteStream) -> None:
            async for data in source:
                if route and source is client:
                    await self._record_use(route)
                check()
                await sink.send(data)
                if tasks.cancel_scope.deadline != float("inf"):
                    tasks.cancel_scope.deadline = anyio.current_time() + _HALF_CLOSED_SECONDS
            tasks.cancel_scope.deadline = anyio.current_time() + _HALF_CLOSED_SECONDS
            with suppress(NotImplementedError, *BROKEN):  # TLS to the user's proxy cannot be half closed
                await sink.send_eof()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(copy, client, server)
            tasks.start_soon(copy, server, client)

    async def _locate(self, request: h11.Request) -> tuple[Target, AdmittedRoute]:
        """Finds where a request goes. The Host header is ignored, and rewritten from what was admitted."""
        url, route = request.target.decode(), self._route
        if route and self._inside_tunnel:
            target = Target(route.to, self._tls, url) if url.startswith("/") else Target.parse(url)
            if (target.to, target.tls) != (route.to, self._tls):
                raise Failure(403, f"This tunnel leads to {route.to} and nowhere else.")
            return target, route
        target = Target.parse(url)
        if not route or (target.to, target.tls) != (route.to, self._tls) or not self._gate.holds(route):
            route, self._tls = await self._admit(target.to, "https" if target.tls else "http"), target.tls
        return target, route

    async def _forward(self, request: h11.Request) -> None:
        target, route = await self._locate(request)
        self._gate.check(route)
        by_proxy = None if target.tls or self._inside_tunnel else route.upstream
        secrets, asked, rules = self._proxy.bound_to(target.to), None, ""
        await self._record_use(route)
        if route.must_be_read or any(secret.binding.requests for secret in secrets):
            asked = judged(request, target)
            rules = self._gate.judge(route, asked)
            target = replace(target, path=asked.path + asked.query)
        secrets = [await secret.current() for secret in secrets]
        out = outgoing(request, target, secrets, by_proxy.headers if by_proxy else None, asked)
        if asked:
            await self._record_once("request", f"{asked.method} {target.to}", rules)
        for name in out.used:
            await self._record_once("secret", f"{name}@{target.to}")
        if self._client.http.they_are_waiting_for_100_continue:
            await self._client.send(h11.InformationalResponse(status_code=100, reason="Continue", headers=[]))

        async with anyio.create_task_group() as tasks:
            if out.repeatable:
                await self._client.receive()
                tasks.start_soon(self._watch_client, tasks.cancel_scope)
                server, response = await self._send_repeatable(route, out)
            else:
                server = await self._dial(route)
                await server.send(out.head)
                # Upload while waiting for the reply, since a server may answer before it reads the body.
                tasks.start_soon(self._upload, route, server, tasks.cancel_scope)
                response = await server.response()
            if by_proxy and response.status_code == 407:
                raise proxy_refusal(407, route.to)
            for secret in secrets if response.status_code == 401 else ():
                if secret.source and secret.binding.name in out.used:
                    secret.source.rejected(secret.value)
            await self._download(route, server, RewrittenReply(response, out))
            tasks.cancel_scope.cancel()
        if not (self._server and out.repeatable and self._server.next_cycle()):
            await self._close_server()

    async def _send_repeatable(self, route: AdmittedRoute, out: Outgoing) -> tuple[Peer, h11.Response]:
        if server := self._server:
            with suppress(Failure):  # it may have closed the connection while that was idle
                await server.send(out.head, h11.EndOfMessage())
                return server, await server.response()
        server = await self._dial(route)
        await server.send(out.head, h11.EndOfMessage())
        return server, await server.response()

    async def _dial(self, route: AdmittedRoute) -> Peer:
        await self._close_server()
        stream = await self._proxy.open(route, tls=self._tls, tunnel=self._inside_tunnel)
        self._server = Peer(stream, is_server=True)
        self._gate.check(route)
        return self._server

    async def _upload(self, route: AdmittedRoute, server: Peer, exchange: anyio.CancelScope) -> None:
        while True:
            event = await self._client.receive()
            self._gate.check(route)
            try:
                await server.send(event if isinstance(event, h11.Data) else h11.EndOfMessage())
            except Failure:
                return  # its reply may say why
            if not isinstance(event, h11.Data):
                return await self._watch_client(exchange)

    async def _watch_client(self, exchange: anyio.CancelScope) -> None:
        """Keeps a silent server from holding a connection whose client has left."""
        if not self._client.http.trailing_data[0] and not await self._client.read():
            exchange.deadline = anyio.current_time() + _HALF_CLOSED_SECONDS

    async def _download(self, route: AdmittedRoute, server: Peer, reply: RewrittenReply) -> None:
        self._gate.check(route)
        await self._client.send(reply.head)
        while isinstance(event := await server.receive(), h11.Data):
            for piece in reply.body(bytes(event.data)):
                self._gate.check(route)
                if piece:
                    await self._client.send(h11.Data(piece))
        rest = reply.end()
        await self._client.send(*([h11.Data(rest)] if rest else []), h11.EndOfMessage())

    async def _close_server(self) -> None:
        if server := self._server:
            self._server = None
            await anyio.aclose_forcefully(server.stream)

    async def _fail(self, failure: Failure) -> None:
        with suppress(Exception):
            if isinstance(failure, RefusedRequest):
                self._gate.access.note(failure.text)
                await self._gate.record("request", "deny", failure.subject, failure.text)
            # Audit a name that did not resolve too, because the look-up could itself have carried data out.
            elif failure.status == 403 or (self._asked_for and not self._route):
                await self._gate.record("net", "deny", str(self._asked_for or ""), failure.text)
        if self._client.http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            if self._is_direct_and_remote and failure.status != 403:
                self._gate.access.note(failure.text)
            with suppress(Failure), anyio.move_on_after(_LINGER_SECONDS):
                for event in answer(failure):  # one at a time, since a reply to HEAD takes no body
                    await self._client.send(event)
            await self._linger()

    async def _linger(self) -> None:
        """Reads the rest of the request. Closing with it unread would reset the connection, reply and all."""
        with suppress(*BROKEN), anyio.move_on_after(_LINGER_SECONDS):
            await self._socket.send_eof()
            async for _ in self._socket:
                pass


def answer(failure: Failure) -> list[h11.Event]:
    """The HTTP reply for a failure. Its text is also the reason phrase, which is all most clients show."""
    text = f"stockade: {' '.join(failure.text.split())}"
    body = f"{text}\n".encode(errors="replace")
    headers = [
        ("Content-Type", "text/plain; charset=utf-8"),
        ("Content-Length", str(len(body))),
        ("Connection", "close"),
    ]
    head = h11.Response(status_code=failure.status, reason=text.encode("ascii", "replace"), headers=headers)
    return [head, h11.Data(body), h11.EndOfMessage()]


def _as_failure(error: BaseException) -> Failure:
    if isinstance(error, BaseExceptionGroup):
        return _as_failure(error.exceptions[0])
    # For any other error give only its type, because its message could quote a request with a secret in it.
    return (
        error if isinstance(error, Failure) else Failure(502, f"The proxy failed ({type(error).__name__}).")
    )

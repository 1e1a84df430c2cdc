"""Opens the servers that commands start on the user's loopback, once the user has agreed."""

import socket
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import anyio
from anyio.abc import ByteStream

from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.questions import Asker, Choice, Question
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.network import local_ports
from stockade.boundary.network.listener import UnixStream, accept
from stockade.policy.capabilities import Capability
from stockade.policy.proxy_failure import Failure

# A server that is gone within this time belonged to a test, and is not worth a question.
_SETTLE_SECONDS = 1
# The kernel picks from here upwards for a server that asks for any free port, as test suites do.
_FIRST_AUTOMATIC_PORT = 32768
_MOST_REFUSED_OFFERS = 20
_MOST_WAITING = 64
_BACK_OFF_SECONDS = 0.01


@dataclass(frozen=True)
class ServedPort:
    """A port on which something in the sandbox listens."""

    port: int
    url: str  # Where the user reaches it. Empty unless it is open.


class Neighbour(UnixStream):
    """A client in another sandbox. Its own proxy checks its grant, so the port need not be open."""


@dataclass
class _Server:
    """The state of one port, for as long as the sandbox listens on it."""

    port: int
    sockets: int = 0  # A server may listen on several addresses with one port.
    outside_port: int | None = None
    waiting: deque[ByteStream] = field(default_factory=deque)
    arrivals: anyio.Semaphore = field(default_factory=lambda: anyio.Semaphore(0))
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)


class Ports:
    """The servers in one workbench's sandbox. They can be opened only while `tasks` is entered.

    A port on the user's loopback is held only while the sandbox listens, and only if it was free.
    """

    def __init__(
        self,
        listed: Iterable[int],
        asker: Asker,
        audit: AuditLog,
        *,
        forbidden: Callable[[Capability], str | None],
        remember: Callable[[int], None],
        commands_ended: Callable[[], Awaitable[None]],
        notify: Callable[[str], None],
    ) -> None:
        """`remember` saves a lasting answer, and `commands_ended` waits for the commands that run now."""
        self.tasks = anyio.create_task_group()
        self._asker, self._audit, self._forbidden, self._remember = asker, audit, forbidden, remember
        self._commands_ended, self._notify = commands_ended, notify
        self._allowed, self._declined = set(listed), set[int]()
        self._servers: dict[int, _Server] = {}
        self._last_outside: dict[int, int] = {}
        self._turn = anyio.Lock()

    def listed(self) -> list[ServedPort]:
        return [
            ServedPort(port, f"http://localhost:{server.outside_port}" if server.outside_port else "")
            for port, server in sorted(self._servers.items())
        ]

    def open(self, port: int) -> None:
        """Opens a port for this session, on the user's word. Raises Refused."""
        server = self._server(port)
        if reason := self._forbids(port):
            raise Refused(reason)
        self._record(port, "allow", "session")
        self._allowed.add(port)
        if server.outside_port:
            self._notify(f"Port {port} is already open at http://localhost:{server.outside_port}.")
        else:
            self._last_outside.pop(port, None)
            self._start(server)

    def close(self, port: int) -> None:
        """Closes a port for the rest of the session, and leaves its server running."""
        server = self._server(port)
        server.scope.cancel()
        server.outside_port = None
        self._allowed.discard(port)
        self._declined.add(port)
        self._record(port, "deny", "closed")

    def allows(self, port: int) -> bool:
        return port in self._allowed

    def holds(self, outside_port: int) -> bool:
        """Whether it is we who listen on this port of the user's loopback."""
        return any(server.outside_port == outside_port for server in self._servers.values())

    def serves(self, port: int) -> bool:
        return port in self._servers

    def join(self, port: int) -> ByteStream:
        """Connects another sandbox to the server on this port. Raises Failure."""
        server = self._servers[port]
        if len(server.waiting) >= _MOST_WAITING:
            raise Failure(503, f"The sandbox's server on port {port} takes no more connections.")
        ours, theirs = socket.socketpair()
        server.waiting.append(Neighbour(theirs))
        server.arrivals.release()
        return UnixStream(ours)

    def next_client(self, port: int) -> ByteStream | None:
        server = self._servers.get(port)
        return server.waiting.popleft() if server and server.waiting else None

    async def serve(self, port: int, runner: ByteStream) -> None:
        """Tells the runner of each client for this port, until it hangs up because the server has gone."""
        if port not in self._servers:
            self._servers[port] = _Server(port)
            self._start(self._servers[port])
        server = self._servers[port]

        async def announce_clients() -> None:
            while True:
                await server.arrivals.acquire()
                await runner.send(b".")

        server.sockets += 1
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(announce_clients)
                async for _ in runner:
                    pass
                tasks.cancel_scope.cancel()
        finally:
            server.sockets -= 1
            if not server.sockets:
                self._servers.pop(port).scope.cancel()
                while server.waiting:
                    await anyio.aclose_forcefully(server.waiting.pop())

    def _server(self, port: int) -> _Server:
        if port not in self._servers:
            raise UsageError(f"Nothing in the sandbox listens on port {port}.")
        return self._servers[port]

    def _start(self, server: _Server) -> None:
        server.scope.cancel()
        server.scope = anyio.CancelScope()
        self.tasks.start_soon(self._offer_and_open, server, server.scope)

    async def _offer_and_open(self, server: _Server, scope: anyio.CancelScope) -> None:
        port = server.port
        with scope:
            try:
                if reason := self._forbids(port):
                    if port in self._allowed:
                        self._allowed.remove(port)
                        self._audit.record("port", "deny", actor="bash", subject=str(port), rule=reason)
                        self._notify(f"Port {port} was not opened. {reason}")
                elif port in self._allowed or await self._offer(port):
                    await self._hold_open(server)
            except (OSError, StockadeError) as error:
                self._notify(f"Port {port} could not be opened: {error}")

    def _forbids(self, port: int) -> str | None:
        return self._forbidden(Capability("net", host="localhost", port=port))

    async def _offer(self, port: int) -> bool:
        await anyio.sleep(_SETTLE_SECONDS)
        if port >= _FIRST_AUTOMATIC_PORT:
            await self._commands_ended()
        question = Question(
            kind="host",
            title="A command is listening on a port. Open it on this machine, for your browser?",
            subject=f"localhost:{port}",
            notes=(
                "A page that it serves runs outside the sandbox, and can send what it shows to any site.",
            ),
            choices=(
                Choice("session", "Open for this session"),
                Choice("always", "Always, in this project"),
                Choice("no", "No"),
            ),
        )
        async with self._turn:
            if not self._asker.interactive or port in self._declined:
                return False
            if len(self._declined) >= _MOST_REFUSED_OFFERS:
                return False
            answer = await self._asker.ask(question)
        choice = answer.choice if answer and answer.choice in ("session", "always") else "no"
        self._record(port, "deny" if choice == "no" else "allow", choice)
        (self._declined if choice == "no" else self._allowed).add(port)
        if choice == "always":
            try:
                self._remember(port)
            except StockadeError as error:
                self._notify(f"Port {port} is open for this session only. {error}")
        return choice != "no"

    def _record(self, port: int, decision: str, rule: str) -> None:
        self._audit.record("port", decision, actor="bash", subject=str(port), rule=rule, approver="user")

    async def _hold_open(self, server: _Server) -> None:
        port = server.port
        listeners = _first_free(port, self._last_outside.get(port, port))
        try:
            server.outside_port = outside = listeners[0].getsockname()[1]
            # A server that restarts on every save should not fill the screen.
            if self._last_outside.get(port) != outside:
                self._last_outside[port] = outside
                moved = f" Port {port} is not free on this machine." if outside != port else ""
                self._notify(f"The sandbox's port {port} is open at http://localhost:{outside}.{moved}")
            async with anyio.create_task_group() as tasks:
                for listener in listeners:
                    tasks.start_soon(_accept_clients, listener, server)
        finally:
            server.outside_port = None
            for listener in listeners:
                listener.close()
            while server.waiting:
                await anyio.aclose_forcefully(server.waiting.pop())


def _first_free(*ports: int) -> list[socket.socket]:
    for port in ports:
        with suppress(OSError):
            return local_ports.take(port)
    return local_ports.take(0)


async def _accept_clients(listener: socket.socket, server: _Server) -> None:
    while True:
        if len(server.waiting) < _MOST_WAITING:
            with suppress(OSError):
                server.waiting.append(await accept(listener))
                server.arrivals.release()
                continue
        await anyio.sleep(_BACK_OFF_SECONDS)

"""Starts and ends the proxy for one sandbox."""

import re
import socket
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from secrets import token_hex

import anyio
from anyio.abc import ByteStream

from stockade.base.errors import Refused, UsageError
from stockade.base.settings import Settings
from stockade.base.tasks import in_background
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.network.binding import AUTHENTICATION_HEADERS, BoundSecret, SecretBinding
from stockade.boundary.network.certificates import ProxyCertificates
from stockade.boundary.network.connection import Connection, Proxy, answer
from stockade.boundary.network.folder import socket_folder
from stockade.boundary.network.gate import NetworkAccess, NetworkGate, Resolver, system_resolver
from stockade.boundary.network.listener import accept, listen
from stockade.boundary.network.ports import Ports
from stockade.boundary.network.rewrite import is_reserved_header
from stockade.boundary.network.trust import CA_VARIABLES, user_roots
from stockade.boundary.network.wire import Peer
from stockade.boundary.secrets import Secrets
from stockade.policy.ceiling import Ceiling
from stockade.policy.proxy_failure import Failure

MAX_CONNECTIONS = 128
_BACK_OFF_SECONDS = 0.01
_HANDOVER_SECONDS = 2


@dataclass(frozen=True)
class Egress:
    """What a launch needs in order to use the proxy."""

    socket: Path  # for Launch.proxy
    variables: Mapping[str, str]  # such as placeholders
    certificates: ProxyCertificates
    # Gives another socket, whose connections are judged by other rules for as long as the block lasts.
    side_socket: Callable[[NetworkAccess], AbstractContextManager[Path]]

    @property
    def env(self) -> dict[str, str]:
        return self.added_to({})

    def added_to(self, given: Mapping[str, str]) -> dict[str, str]:
        """For Launch.env: the given variables with the proxy's, and where to find the certificates."""
        env = {**given, **self.variables}
        if bundle := self.certificates.bundle:
            env |= dict.fromkeys(CA_VARIABLES, str(bundle))
        if store := self.certificates.java_store:
            # Only this variable reaches every Java program, including those that Maven and Gradle start.
            ours = f'-Djavax.net.ssl.trustStore="{store}"'
            env["JAVA_TOOL_OPTIONS"] = f"{given.get('JAVA_TOOL_OPTIONS', '')} {ours}".lstrip()
        return env

    @property
    def files(self) -> tuple[Path, ...]:
        """For Launch.code."""
        return tuple(filter(None, (self.certificates.bundle, self.certificates.java_store)))


@asynccontextmanager
async def open_egress(
    *,
    actor: str,
    access: NetworkAccess,
    ceiling: Ceiling,
    secrets: Sequence[SecretBinding] = (),
    changing: Callable[[], Sequence[BoundSecret]] = tuple,
    store: Secrets,
    settings: Settings,
    audit: AuditLog,
    resolver: Resolver = system_resolver,
    authority: Callable[[str], str] | None = None,
    ports: Ports | None = None,
    neighbours: Callable[[], Ports | None] = lambda: None,
) -> AsyncIterator[Egress]:
    """Leaving the block ends every connection.

    `ceiling` holds whatever `access` allows. `authority` gives the CA, if any, by which a host
    whose requests are read is verified in place of the usual ones. `changing` gives further secrets at each
    request; enable the certificates before a sandbox that uses one is launched.
    """
    # A provider's key may go to one port only. A grant that names no port was checked against port 443.
    secrets = [
        replace(one, port=one.port or 443) if store.provider_keys(one.name) else one for one in secrets
    ]
    placeholders = {binding.name: f"stockade-placeholder-{token_hex(16)}" for binding in secrets}
    bound = tuple(BoundSecret(one, placeholders[one.name], _value(one, store, actor)) for one in secrets)
    gate = NetworkGate(
        actor=actor,
        access=access,
        ceiling=ceiling,
        resolver=resolver,
        settings=settings.network,
        environ=store.environ,
        audit=audit,
    )
    roots = user_roots(settings.network, store.environ)
    # A model provider's key goes only to a server that the user's own CAs vouch for.
    keyed = {one.host for one in secrets if store.provider_keys(one.name)}

    def authority_for(host: str) -> str:
        return authority(host) if authority and host not in keyed else ""

    with socket_folder() as folder:
        # Java ignores SSL_CERT_FILE and its like outside a sandbox, so it does inside one too.
        certificates = ProxyCertificates(folder, roots, for_java=bool(settings.network.ca_bundle))
        if secrets or gate.reads_requests:
            await certificates.enable()

        def secrets_now() -> list[BoundSecret]:
            return [*bound, *changing()]

        proxy = Proxy(gate, secrets_now, roots, certificates, authority_for, ports, neighbours)
        listeners = _Listeners(folder, proxy)
        async with in_background(listeners.tasks):
            listeners.listen(listeners.main, gate)
            yield Egress(listeners.main, placeholders, certificates, listeners.side_socket)


def _value(binding: SecretBinding, store: Secrets, actor: str) -> str:
    name, header = binding.name, (binding.header or "").lower()
    store.bind(name, binding.host, binding.port)
    if header and is_reserved_header(header):
        raise Refused(f"{actor} may not put {name} in {binding.header}, which says how a request travels.")
    # A provider's key goes only in an authentication header or Google's `key` parameter. The provider might
    # store any other text, or pass it to a model.
    elsewhere = (header and header not in AUTHENTICATION_HEADERS) or binding.query not in (None, "key")
    if elsewhere and store.provider_keys(name):
        raise Refused(f"{actor} may put {name}, a model provider's key, only in an authentication header.")
    if not (value := store.get(name)):
        raise UsageError(f"{actor} needs the secret {name}. Run `stockade secret set {name}`, or export it.")
    if re.search(r"[\x00-\x1f\x7f]", value):
        raise UsageError(
            f"{name} holds a line break or control code, so no request can carry it. Set it again."
        )
    return value


class _Listeners:
    """The sockets of one proxy. They share one limit on open connections."""

    def __init__(self, folder: Path, proxy: Proxy) -> None:
        self.main, self.tasks = folder / "proxy.sock", anyio.create_task_group()
        self._proxy, self._slots, self._numbers = proxy, anyio.Semaphore(MAX_CONNECTIONS), count()

    def listen(self, path: Path, gate: NetworkGate) -> anyio.CancelScope:
        """Cancelling the scope closes the socket, and leaves its open connections alone."""
        scope = anyio.CancelScope()
        self.tasks.start_soon(self._accept, listen(path), replace(self._proxy, gate=gate), scope)
        return scope

    @contextmanager
    def side_socket(self, access: NetworkAccess) -> Iterator[Path]:
        path = self.main.with_stem(str(next(self._numbers)))
        scope = self.listen(path, self._proxy.gate.with_access(access))
        try:
            yield path
        finally:
            # A process left in the background still dials this path, so point it at the main socket. Keep
            # listening for a moment, for a connection that is already on its way.
            scope.deadline = anyio.current_time() + _HANDOVER_SECONDS
            with suppress(OSError):
                path.with_suffix(".link").symlink_to(self.main.name)
                path.with_suffix(".link").replace(path)

    async def _accept(self, listener: socket.socket, proxy: Proxy, scope: anyio.CancelScope) -> None:
        with listener, scope:
            while True:
                try:
                    stream = await accept(listener)
                except OSError:  # The host has run out of descriptors, for now.
                    await anyio.sleep(_BACK_OFF_SECONDS)
                    continue
                if self._slots.value:
                    self._slots.acquire_nowait()
                    self.tasks.start_soon(self._serve, proxy, stream)
                    continue
                async with stream:
                    full = Failure(503, f"A sandbox may have {MAX_CONNECTIONS} connections open at once.")
                    with suppress(Failure):
                        await Peer(stream, is_server=False).send(*answer(full))
                    await anyio.sleep(_BACK_OFF_SECONDS)

    async def _serve(self, proxy: Proxy, stream: ByteStream) -> None:
        try:
            await Connection(proxy, stream).serve()
        finally:
            self._slots.release()

"""Connects a launch to its own servers, and to everything else through the host's proxy.

The keeper decides nothing here. It turns a connection that the sandbox does not serve into a CONNECT request,
so the host's rules and audit log cover every TCP protocol. `Launch.proxy` describes the requests.

A container's guest uses this module and those that it imports, so they must run on Python 3.9.
"""

from __future__ import annotations

import errno
import os
import select
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

from . import kernel
from .calls import Handler, SystemCall, failure, in_thread
from .name_server import NameServer
from .plan import PROXY_HOST, PROXY_PORT, LaunchPlan
from .pump import Pump
from .sockets import Address, Loopback, connect_now, far_end, is_tcp, plain

_DNS_PORT = 53
_WATCH_MILLISECONDS = 200
_SETTLE_SECONDS = 0.02
_MOST_ANNOUNCED = 32


class Network:
    """Answers one launch's calls to `connect` and `listen`."""

    def __init__(
        self,
        open_proxy: Callable[[], socket.socket] | None,
        loopback: Loopback,
        otherwise: Callable[[SystemCall, Address], None],
    ) -> None:
        """`otherwise` makes the connections that are not this class's business, such as to a Unix socket."""
        self._open_proxy, self._loopback, self._otherwise = open_proxy, loopback, otherwise
        self._names, self._pump = NameServer(), Pump()
        self._announced: set[select.epoll] = set()

    @classmethod
    def of(
        cls, plan: LaunchPlan, loopback: Loopback, otherwise: Callable[[SystemCall, Address], None]
    ) -> Network:
        """Returns the network for a keeper, which also reaches the Unix sockets that the plan grants."""

        def granted_or_other(call: SystemCall, address: Address) -> None:
            if address.path not in plan.sockets:
                return otherwise(call, address)
            with dial(os.open(plan.sockets[address.path], os.O_PATH)) as connection:
                return call.replace(0, connection.fileno())

        proxy = plan.proxy
        return cls((lambda: dial(os.open(proxy, os.O_PATH))) if proxy else None, loopback, granted_or_other)

    def handlers(self) -> dict[str, Handler]:
        return {"connect": self._connect, "listen": self._listen}

    def _connect(self, call: SystemCall) -> None:
        address = Address(call)
        if not address.host:
            return self._otherwise(call, address)
        with self._loopback.socket_of(call, address) as theirs:
            if is_tcp(theirs):
                return self._connect_tcp(theirs, address)
            if address.port == _DNS_PORT and self._open_proxy and theirs.family == address.family:
                return connect_now(theirs, "127.0.0.1", self._names.datagram_port())
        return self._otherwise(call, address)

    def _connect_tcp(self, theirs: socket.socket, address: Address) -> None:
        host, port = address.host, address.port
        if _is_connected(theirs):
            raise failure(errno.EISCONN)
        if self._open_proxy and (host, port) == (PROXY_HOST, PROXY_PORT):
            self._join(theirs, self._open_proxy())
        elif self._open_proxy and port == _DNS_PORT:
            in_thread(partial(self._names.serve_stream, far_end(theirs)))
        elif not address.is_loopback:
            self._join(theirs, self._request("dial", self._names.names.get(host, host), port))
        elif not self._loopback.connect(theirs, host, port):
            try:
                self._join(theirs, self._request("dial", host, port))
            except PermissionError:
                # A program that waits for a server to start expects exactly this error.
                raise failure(errno.ECONNREFUSED) from None

    def _join(self, theirs: socket.socket, proxy: socket.socket) -> None:
        with ExitStack() as undo:
            undo.enter_context(proxy)
            self._pump.join(undo.enter_context(far_end(theirs)), proxy)
            undo.pop_all()

    def _request(self, purpose: str, host: str, port: int) -> socket.socket:
        """Returns a connection to the proxy on which the host has agreed to the request."""
        if not self._open_proxy:
            raise failure(errno.EACCES)
        target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        request = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\nStockade-Runner: {purpose}\r\n\r\n"
        with ExitStack() as undo:
            proxy = undo.enter_context(self._open_proxy())
            proxy.sendall(request.encode())
            # The reply is read byte by byte, because the server's first bytes may follow it at once.
            head = b""
            while not head.endswith(b"\r\n\r\n") and (byte := proxy.recv(1)):
                head += byte
            if head[9:12] != b"200":
                raise failure(errno.EACCES if head[9:12] == b"403" else errno.ECONNREFUSED)
            undo.pop_all()
        return proxy

    def _listen(self, call: SystemCall) -> bool | None:
        server = self._loopback.listen(call)
        if server is None:
            # The sandbox has a network of its own, so the call is harmless whatever socket it names by now.
            return True
        self.announce(server)
        return None

    def announce(self, server: socket.socket) -> None:
        """Tells the host of a listening socket. Closes the keeper's descriptor for it."""
        with server:
            if is_tcp(server) and self._open_proxy and len(self._announced) < _MOST_ANNOUNCED:
                # An epoll object forgets a socket when its last descriptor closes. So it can tell whether
                # the server is still there, without keeping it open.
                watch = select.epoll()
                watch.register(server, 0)
                host, port = server.getsockname()[:2]
                with suppress(OSError):
                    in_thread(partial(self._bring_clients, watch, plain(host), port))

    def _bring_clients(self, watch: select.epoll, host: str, port: int) -> None:
        """Tells the host of a server, and brings it the host's clients, for as long as it listens."""

        def listening() -> bool:
            return b"tfd:" in kernel.read(f"/proc/self/fdinfo/{watch.fileno()}") and not watch.poll(0)

        self._announced.add(watch)
        with watch, ExitStack() as stack, suppress(OSError):
            stack.callback(self._announced.remove, watch)
            # Many sockets listen only for an instant, to find a free port. The host need not hear of those.
            time.sleep(_SETTLE_SECONDS)
            if not listening():
                return
            news = stack.enter_context(self._request("listen", "localhost", port))
            poll = select.poll()
            poll.register(news, select.POLLIN)
            while listening():
                if poll.poll(_WATCH_MILLISECONDS):
                    if not news.recv(1):
                        return
                    with suppress(OSError):
                        self._bring_client(host, port)

    def _bring_client(self, host: str, port: int) -> None:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        with ExitStack() as undo:
            client = undo.enter_context(self._request("accept", "localhost", port))
            ours = undo.enter_context(socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET))
            ours.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            ours.setblocking(False)
            if self._loopback.connect(ours, host, port):
                self._pump.join(client, ours)
                undo.pop_all()


def _is_connected(end: socket.socket) -> bool:
    try:
        end.getpeername()
    except OSError:
        return False
    return True


def dial(handle: int) -> socket.socket:
    """Connects to a socket by its handle, whatever the length of its path. Closes the handle."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(f"/proc/self/fd/{handle}")
    except OSError:
        connection.close()
        raise
    finally:
        os.close(handle)
    return connection

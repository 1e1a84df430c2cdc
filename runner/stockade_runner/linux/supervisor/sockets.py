"""Reads the addresses in a launch's calls, and acts on its sockets."""

from __future__ import annotations

import errno
import os
import select
import socket
import struct
from contextlib import suppress

from . import kernel
from .calls import SystemCall, failure

_MAPPED = "::ffff:"
_CONNECT_MILLISECONDS = 10_000


class Address:
    """The keeper's own copy of the address in a `connect` or `bind`."""

    def __init__(self, call: SystemCall) -> None:
        if not 2 <= call.integer(2) <= 128:
            raise failure(errno.EINVAL)
        self.raw = raw = call.memory(1, call.integer(2))
        (self.family,) = struct.unpack_from("H", raw)
        # The path is empty for an abstract Unix socket, and for every other family of address.
        self.path = os.fsdecode(raw[2:].partition(b"\0")[0]) if self.family == socket.AF_UNIX else ""
        # The host is empty unless the address is an internet one.
        self.host, self.port = "", int.from_bytes(raw[2:4], "big")
        if self.family in (socket.AF_INET, socket.AF_INET6):
            packed = raw[4:8] if self.family == socket.AF_INET else raw[8:24]
            host = plain(socket.inet_ntop(self.family, packed))
            self.host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)

    @property
    def is_loopback(self) -> bool:
        return self.host == "::1" or self.host.startswith("127.")


def plain(host: str) -> str:
    """Returns an IPv4 address in its usual form, also if an IPv6 socket gave it."""
    return host.removeprefix(_MAPPED) if "." in host else host


def spelled_for(end: socket.socket, host: str) -> str:
    """Returns an IPv4 address in the form that the socket takes, and lets an IPv6 socket use it."""
    if end.family == socket.AF_INET or ":" in host:
        return host
    with suppress(OSError):
        end.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    return _MAPPED + host


def packed(family: int, host: str, port: int) -> bytes:
    start, address = struct.pack("H", family) + struct.pack("!H", port), socket.inet_pton(family, host)
    return start + (address + bytes(8) if family == socket.AF_INET else bytes(4) + address + bytes(4))


def borrow(call: SystemCall) -> socket.socket:
    """Returns the keeper's own descriptor for the socket in the call's first argument."""
    descriptor = call.descriptor(0)
    try:
        return socket.socket(fileno=descriptor)
    except OSError:
        os.close(descriptor)
        raise


def is_tcp(end: socket.socket) -> bool:
    return end.family in (socket.AF_INET, socket.AF_INET6) and end.type == socket.SOCK_STREAM


def connect_now(end: socket.socket, host: str, port: int) -> None:
    """Connects to a loopback address and waits for the outcome, even if the socket does not block.

    After a failure the socket is unconnected, so it can be tried on another address.
    """
    address = packed(end.family, spelled_for(end, host), port)
    try:
        try:
            kernel.call("connect", end.fileno(), address, len(address))
        except BlockingIOError:
            poll = select.poll()
            poll.register(end, select.POLLOUT)
            if not poll.poll(_CONNECT_MILLISECONDS):
                raise failure(errno.ETIMEDOUT) from None
            kernel.call("connect", end.fileno(), address, len(address))
    except OSError:
        # Connecting to no family of address stops the kernel from trying again later.
        with suppress(OSError):
            kernel.call("connect", end.fileno(), bytes(16), 16)
        raise


def far_end(theirs: socket.socket) -> socket.socket:
    """Connects the launch's socket to a new one of the keeper's, and returns that.

    No port stays open, so no other process can reach whatever the keeper then joins it to.
    """
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(_CONNECT_MILLISECONDS / 1000)
        connect_now(theirs, *server.getsockname())
        host, port = theirs.getsockname()[:2]
        # Another process could connect while the port is open, so only our own connection is accepted.
        while (accepted := server.accept())[1] != (plain(host), port):
            accepted[0].close()
    accepted[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return accepted[0]


class Loopback:
    """The loopback of a sandbox with a network of its own, where whatever listens is the sandbox's."""

    def socket_of(self, call: SystemCall, address: Address) -> socket.socket:
        return borrow(call)

    def connect(self, end: socket.socket, host: str, port: int) -> bool:
        """Connects to the sandbox's own server. Returns False if it has none on that port."""
        try:
            connect_now(end, host, port)
        except OSError as error:
            if error.errno not in (errno.ECONNREFUSED, errno.EADDRNOTAVAIL, errno.ENETUNREACH):
                raise
            # A client tries each address of `localhost`. If our server is on the other one, the client must
            # go on to it, and not end up at the machine's service on the same port.
            if _is_taken("127.0.0.1", port) or _is_taken("::1", port):
                raise
            return False
        return True

    def listen(self, call: SystemCall) -> socket.socket | None:
        """Makes a TCP socket listen, and returns it. Returns None for any other kind of socket."""
        with borrow(call) as end:
            if not is_tcp(end):
                return None
            end.listen(call.integer(1))
            return socket.socket(fileno=end.detach())


def _is_taken(host: str, port: int) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    return False

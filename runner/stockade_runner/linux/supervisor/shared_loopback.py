"""Gives a sandbox that shares the machine's network what looks like a loopback of its own.

Linux answers on all of 127.0.0.0/8. The keeper binds the sandbox's servers to random addresses in that range,
and sends the sandbox's connections to `localhost` there. So a server cannot take a port on the user's
`localhost`, and a client cannot reach one there without the host's word.
"""

import errno
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .calls import Handler, SystemCall, failure
from .sockets import Address, Loopback, borrow, connect_now, is_tcp, packed, plain, spelled_for


def _random_address() -> str:
    return "127." + ".".join(str(1 + byte % 254) for byte in os.urandom(3))


def own_addresses() -> dict[int, str]:
    """Picks a sandbox's addresses. Each family has its own, since servers often bind a port in both."""
    return {socket.AF_INET: _random_address(), socket.AF_INET6: _random_address()}


class SharedLoopback(Loopback):
    """Makes a launch's TCP calls on the sandbox's own addresses. Without addresses it serves nothing."""

    def __init__(self, addresses: dict[int, str]) -> None:
        self._addresses = addresses

    def socket_of(self, call: SystemCall, address: Address) -> socket.socket:
        try:
            return borrow(call)
        except PermissionError:
            # A container's filter may forbid borrowing. The caller then gets a new socket instead.
            fresh = socket.socket(address.family)
            call.replace(0, fresh.fileno())
            return fresh

    def connect(self, end: socket.socket, host: str, port: int) -> bool:
        if not self._addresses:
            return False
        with suppress(PermissionError), _without_wildcard_server(port):
            for family in sorted(self._addresses, key=lambda family: family != end.family):
                with suppress(ConnectionRefusedError):
                    connect_now(end, self._addresses[family], port)
                    return True
        return False

    def bind(self, call: SystemCall, address: Address) -> socket.socket | None:
        """Returns the socket if it had to start listening at once."""
        if not self._addresses:
            raise failure(errno.EACCES)
        if not address.is_loopback:
            raise failure(errno.EADDRNOTAVAIL)
        with self.socket_of(call, address) as end:
            if not is_tcp(end):
                raise failure(errno.EINVAL)
            replaced = not _can_borrow(call)
            if replaced:
                end.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            end.bind((spelled_for(end, self._addresses[end.family]), address.port))
            if not replaced:
                return None
            # The keeper will not get hold of this socket again, so it must listen now.
            end.listen(socket.SOMAXCONN)
            return socket.socket(fileno=end.detach())

    def listen(self, call: SystemCall) -> socket.socket | None:
        """Never returns None, because the kernel must not be left to make the call."""
        if not _can_borrow(call):
            return socket.socket(socket.AF_UNIX)
        with borrow(call) as end:
            # A Unix socket has been listening since it was bound.
            if is_tcp(end):
                # Left unbound, the socket would listen on every address of the machine.
                own = self._addresses[end.family]
                with suppress(OSError):
                    end.bind((spelled_for(end, own), 0))
                if plain(end.getsockname()[0]) != own:
                    raise failure(errno.EACCES)
                end.listen(call.integer(1))
            return socket.socket(fileno=end.detach())

    def handlers(self) -> dict[str, Handler]:
        """Returns the handlers that report the sandbox's addresses as the usual ones for `localhost`."""

        def report(call: SystemCall, method: str) -> bool | None:
            with suppress(OSError), borrow(call) as end:
                if is_tcp(end) and plain((found := getattr(end, method)())[0]) in self._addresses.values():
                    usual = packed(end.family, "::1" if ":" in found[0] else "127.0.0.1", found[1])
                    (room,) = struct.unpack("I", call.memory(2, 4))
                    call.write(1, usual[:room])
                    call.write(2, struct.pack("I", len(usual)))
                    return None
            return True

        return {
            "getsockname": lambda call: report(call, "getsockname"),
            "getpeername": lambda call: report(call, "getpeername"),
        }


def _can_borrow(call: SystemCall) -> bool:
    try:
        borrow(call).close()
    except PermissionError:
        return False
    return True


@contextmanager
def _without_wildcard_server(port: int) -> Iterator[None]:
    """Raises PermissionError if one of the machine's servers listens on every address with this port.

    Such a server would answer on the sandbox's addresses too. Listening on a spare address fails if there is
    one, and keeps one from starting until the block ends.
    """
    try:
        guard = socket.create_server((_random_address(), port))
    except OSError:
        raise failure(errno.EACCES) from None
    with guard:
        yield

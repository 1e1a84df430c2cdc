"""Connects a launch to the sockets and the proxy that it was granted.

The keeper opens each connection and hands it to the launch.
"""

import errno
import os
import socket
import struct
from collections.abc import Callable
from contextlib import ExitStack, suppress

from .calls import Handler, SystemCall, failure, in_thread
from .plan import PROXY_HOST, PROXY_PORT, LaunchPlan

_HOST = socket.inet_aton(PROXY_HOST)
_MAPPED_HOST = bytes(10) + b"\xff\xff" + _HOST


class Address:
    """The keeper's own copy of the address in a `connect` or `bind`."""

    def __init__(self, call: SystemCall) -> None:
        if not 2 <= call.integer(2) <= 128:
            raise failure(errno.EINVAL)
        self.raw = raw = call.memory(1, call.integer(2))
        (family,) = struct.unpack_from("H", raw)
        # The path is empty for an abstract Unix socket, and for every other family of address.
        self.path = os.fsdecode(raw[2:].partition(b"\0")[0]) if family == socket.AF_UNIX else ""
        self.is_proxy = int.from_bytes(raw[2:4]) == PROXY_PORT and (
            (family, raw[4:8]) == (socket.AF_INET, _HOST)
            or (family, raw[8:24]) == (socket.AF_INET6, _MAPPED_HOST)
        )


def connector(plan: LaunchPlan, otherwise: Callable[[SystemCall, Address], None]) -> Handler:
    """Returns the handler for `connect`. It serves granted addresses, and passes the rest to `otherwise`."""

    def connect(call: SystemCall) -> None:
        address = Address(call)
        if address.path in plan.sockets:
            with dial(os.open(plan.sockets[address.path], os.O_PATH)) as connection:
                call.replace(0, connection.fileno())
        elif address.is_proxy and plan.proxy:
            _connect_proxy(call, plan.proxy)
        else:
            otherwise(call, address)

    return connect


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


def _connect_proxy(call: SystemCall, path: str) -> None:
    """Gives the caller one end of a new TCP connection, and relays the other end to the proxy's Unix socket.

    Clients expect a proxy to speak TCP, and this way no port stays open for other processes to use.
    """
    with ExitStack() as stack:
        proxy = stack.enter_context(dial(os.open(path, os.O_PATH)))
        with socket.socket() as server, socket.socket() as theirs:
            server.bind((PROXY_HOST, 0))
            server.listen()
            theirs.connect(server.getsockname())
            # Another process could connect while the port is open, so only our own connection is accepted.
            while (accepted := server.accept())[1] != theirs.getsockname():
                accepted[0].close()
            ours = stack.enter_context(accepted[0])
            for end in (ours, theirs):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            call.replace(0, theirs.fileno())
        in_thread(_pump(ours, proxy))
        in_thread(_pump(proxy, ours))
        # The two threads now own the sockets, which close when both have finished.
        stack.pop_all()


def _pump(source: socket.socket, sink: socket.socket) -> Callable[[], None]:
    def pump() -> None:
        how = socket.SHUT_RDWR
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            how = socket.SHUT_WR
        with suppress(OSError):
            sink.shutdown(how)

    return pump

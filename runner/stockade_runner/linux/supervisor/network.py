"""The connections that a launch was given. The keeper makes them, and hands them over."""

import errno
import os
import socket
import struct
from collections.abc import Callable
from contextlib import ExitStack, suppress

from .calls import Call, Handler, failure, in_thread
from .plan import PROXY_HOST, PROXY_PORT, Plan

_HOST = socket.inet_aton(PROXY_HOST)
_MAPPED_HOST = bytes(10) + b"\xff\xff" + _HOST


class Address:
    """The keeper's own copy of the address in a `connect` or `bind`."""

    def __init__(self, call: Call) -> None:
        if not 2 <= call.integer(2) <= 128:
            raise failure(errno.EINVAL)
        self.raw = raw = call.memory(1, call.integer(2))
        (family,) = struct.unpack_from("H", raw)
        # Empty for an abstract name, and for other families.
        self.path = os.fsdecode(raw[2:].partition(b"\0")[0]) if family == socket.AF_UNIX else ""
        self.is_proxy = int.from_bytes(raw[2:4]) == PROXY_PORT and (
            (family, raw[4:8]) == (socket.AF_INET, _HOST)
            or (family, raw[8:24]) == (socket.AF_INET6, _MAPPED_HOST)
        )


def connector(plan: Plan, otherwise: Callable[[Call, Address], None]) -> Handler:
    def connect(call: Call) -> None:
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


def _connect_proxy(call: Call, path: str) -> None:
    """Clients expect TCP, so they get one end of a private TCP connection. No port stays open."""
    with ExitStack() as stack:
        proxy = stack.enter_context(dial(os.open(path, os.O_PATH)))
        with socket.socket() as server, socket.socket() as theirs:
            server.bind((PROXY_HOST, 0))
            server.listen()
            theirs.connect(server.getsockname())
            while (accepted := server.accept())[1] != theirs.getsockname():
                accepted[0].close()
            ours = stack.enter_context(accepted[0])
            for end in (ours, theirs):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            call.replace(0, theirs.fileno())
        in_thread(_pump(ours, proxy))
        in_thread(_pump(proxy, ours))
        stack.pop_all()  # they close when both threads have let go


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

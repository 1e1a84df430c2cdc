"""Finds out which addresses are this machine's and which of its ports are in use, and takes a free port."""

import errno
import socket
import sys
from contextlib import ExitStack

from stockade.policy.destination import Destination


def is_own(address: str) -> bool:
    """Whether this machine may have the address. It finds out without connecting."""
    try:
        _bound(address, 0).close()
    except OSError as error:
        # Any other error, such as a lack of descriptors, leaves the answer unknown.
        return error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT, errno.EINVAL)
    return True


def is_served(to: Destination) -> bool:
    """Whether something may be listening at this loopback address. It finds out without connecting."""
    try:
        _bound(to.host, to.port).close()
    except OSError as error:
        # Only root may bind a low port, so for those the answer is unknown.
        return error.errno in (errno.EADDRINUSE, errno.EACCES)
    return False


def take(port: int) -> list[socket.socket]:
    """Listens on both addresses of `localhost`, or raises OSError if either is in use. 0 is any free port."""
    with ExitStack() as undo:
        listeners = [undo.enter_context(_bound("127.0.0.1", port))]
        try:
            listeners.append(undo.enter_context(_bound("::1", listeners[0].getsockname()[1])))
        except OSError as error:
            # Any other error means that this machine has no IPv6.
            if error.errno == errno.EADDRINUSE:
                raise
        for listener in listeners:
            listener.listen()
            listener.setblocking(False)
        undo.pop_all()
    return listeners


def _bound(host: str, port: int) -> socket.socket:
    with ExitStack() as undo:
        end = undo.enter_context(socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET))
        # On Linux this ignores only closed connections. Elsewhere it would also ignore a server that listens
        # on every address.
        end.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform == "linux")
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        end.bind((host, port))
        undo.pop_all()
    return end

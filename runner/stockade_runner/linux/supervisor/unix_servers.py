"""Asks the kernel whether a socket file is served from inside this network namespace."""

import os
import socket
import struct
from collections.abc import Iterator

_SOCK_DIAG, _BY_FAMILY, _DUMP_REQUEST = 4, 20, 0x301
_LISTENING, _SHOW_FILE, _FILE_ATTRIBUTE = 1 << 10, 2, 1
_HEADER_BYTES = 32  # The message's header, and the fixed part of a socket's description.


def is_served_here(handle: int) -> bool:
    """A listening socket keeps its file's inode in use, so no other file can have that number meanwhile.

    The answer is no where the kernel lacks this query, or gives other numbers than `stat`, as on btrfs.
    """
    found = os.fstat(handle)
    try:
        return (found.st_ino, os.major(found.st_dev) << 20 | os.minor(found.st_dev)) in set(_served_files())
    except OSError:
        return False


def _served_files() -> Iterator[tuple[int, ...]]:
    """The inode and device of each file that a socket listens on. The format is that of sock_diag(7)."""
    query = struct.pack("=BBHIIIQ", socket.AF_UNIX, 0, 0, _LISTENING, 0, _SHOW_FILE, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _SOCK_DIAG) as link:
        link.send(struct.pack("=IHHII", 16 + len(query), _BY_FAMILY, _DUMP_REQUEST, 0, 0) + query)
        while True:
            data, (sender, _) = link.recvfrom(1 << 16)
            while data and sender == 0:  # Zero is the kernel.
                length, kind = struct.unpack_from("=IH", data)
                if kind != _BY_FAMILY:
                    return
                # The file is the first attribute, if the socket has one.
                if length >= _HEADER_BYTES + 12:
                    _, attribute, *file = struct.unpack_from("=HHII", data, _HEADER_BYTES)
                    if attribute == _FILE_ATTRIBUTE:
                        yield tuple(file)
                data = data[(length + 3) & ~3 :]

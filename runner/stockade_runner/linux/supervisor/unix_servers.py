"""Asks the kernel whether a socket file is served from inside this network namespace."""

import fcntl
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from . import kernel

_SOCK_DIAG, _BY_FAMILY, _DUMP_REQUEST = 4, 20, 0x301
_LISTENING, _SHOW_FILE, _FILE_ATTRIBUTE = 1 << 10, 2, 1
_HEADER_BYTES = 32  # The message's header, and the fixed part of a socket's description.
_SOCKET_INODE_AT = 20
_OPEN_FILE = 0x89E0  # SIOCUNIXFILE


def is_served_here(handle: int) -> bool:
    """A listening socket keeps its file's inode in use, so no other file can have that number meanwhile.

    The answer is no where the kernel lacks this query, or gives other numbers than `stat`, as on btrfs.
    """
    found = os.fstat(handle)
    wanted = found.st_ino & 0xFFFFFFFF, os.major(found.st_dev) << 20 | os.minor(found.st_dev)
    try:
        servers = {server for server, file in _served_files() if file == wanted}
        # The query gives only 32 bits of an inode number, which is all that ext4 has. Elsewhere, as on XFS, a
        # launch could make socket files until one shared those bits with a socket of the user's.
        if not servers or kernel.is_on_ext(handle):
            return bool(servers)
        return any(os.path.samestat(found, file) for file in _files_of(servers))
    except OSError:
        return False


def _files_of(servers: set[int]) -> Iterator[os.stat_result]:
    """The very files that these sockets are bound to. That takes a descriptor from a process that has one."""
    network = os.readlink("/proc/self/ns/net")
    for pid in filter(str.isdigit, os.listdir("/proc")):
        numbers = []
        with suppress(OSError):
            if os.readlink(f"/proc/{pid}/ns/net") == network:
                # Unlike `fd`, this folder is open for a process that forbids tracing, as ssh-agent does.
                numbers = os.listdir(f"/proc/{pid}/fdinfo")
        for number in numbers:
            with suppress(OSError):
                if (inode := int(kernel.fields(f"/proc/{pid}/fdinfo/{number}").get(b"ino", 0))) in servers:
                    yield _file_of(int(pid), int(number), inode)


def _file_of(pid: int, number: int, inode: int) -> os.stat_result:
    with ExitStack() as stack:
        stack.callback(os.close, process := kernel.open_process(pid))
        stack.callback(os.close, server := kernel.call("pidfd_getfd", process, number, 0))
        # The process can put something else under that number at any time, so our own copy is checked.
        if os.readlink(f"/proc/self/fd/{server}") != f"socket:[{inode}]":
            raise FileNotFoundError
        stack.callback(os.close, file := fcntl.ioctl(server, _OPEN_FILE))
        return os.fstat(file)


def _served_files() -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each listening socket's own inode, with the inode and device of its file. See sock_diag(7)."""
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
                        yield struct.unpack_from("=I", data, _SOCKET_INODE_AT)[0], tuple(file)
                data = data[(length + 3) & ~3 :]

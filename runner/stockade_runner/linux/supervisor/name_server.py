"""Answers a launch's DNS questions without asking anybody, because a real look-up could carry data out.

Each name gets a made-up address. When the launch connects to that address, the keeper asks the proxy for the
name, and the host decides.
"""

from __future__ import annotations

import _thread
import socket
import struct
from contextlib import suppress

from .calls import in_thread

# The addresses come from 198.18.0.0/15, which is reserved for tests of network equipment.
_FIRST_ADDRESS, _ADDRESSES = 0xC6120001, 1 << 16
_NAME_BYTES = frozenset(b"abcdefghijklmnopqrstuvwxyz0123456789-_.")
_HEADER = struct.Struct("!6H")
_ANSWERED, _NO_SUCH_NAME = 0x8180, 0x8183
_IPV4_QUESTION = b"\0\1\0\1"
_IDLE_SECONDS = 10


class NameServer:
    """Hands out addresses for names, and remembers which name each stands for."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        self._addresses: dict[str, str] = {}
        self._lock = _thread.allocate_lock()
        self._port = 0

    def datagram_port(self) -> int:
        """Returns the loopback port on which it answers UDP, and starts to answer there if need be."""
        with self._lock:
            if not self._port:
                server = socket.socket(type=socket.SOCK_DGRAM)
                server.bind(("127.0.0.1", 0))
                in_thread(lambda: self._serve_datagrams(server))
                self._port = server.getsockname()[1]
            return self._port

    def _serve_datagrams(self, server: socket.socket) -> None:
        while True:
            with suppress(OSError):
                question, client = server.recvfrom(512)
                server.sendto(self.answer(question), client)

    def serve_stream(self, client: socket.socket) -> None:
        client.settimeout(_IDLE_SECONDS)
        with client, client.makefile("rb") as stream, suppress(OSError):
            while size := int.from_bytes(stream.read(2), "big"):
                answer = self.answer(stream.read(size))
                client.sendall(struct.pack("!H", len(answer)) + answer)

    def answer(self, message: bytes) -> bytes:
        labels, at = [], _HEADER.size
        while at < min(len(message), 270) and message[at]:
            labels.append(message[at + 1 : at + 1 + message[at]])
            at += 1 + message[at]
        address = self._address(b".".join(labels).lower())
        record = b""
        if address and message[at + 1 : at + 5] == _IPV4_QUESTION:
            # The record points back at the name in the question, and may not be cached.
            record = b"\xc0\x0c" + _IPV4_QUESTION + struct.pack("!IH", 0, 4) + socket.inet_aton(address)
        flags = _ANSWERED if address else _NO_SUCH_NAME
        header = _HEADER.pack(int.from_bytes(message[:2], "big"), flags, 1, bool(record), 0, 0)
        return header + message[_HEADER.size : at + 5] + record

    def _address(self, spelled: bytes) -> str | None:
        if not spelled or not _NAME_BYTES.issuperset(spelled) or spelled.endswith((b".invalid", b".arpa")):
            return None
        name = spelled.decode()
        if f".{name}".endswith(".localhost") or name == socket.gethostname().lower():
            return "127.0.0.1"
        with self._lock:
            if name not in self._addresses and len(self.names) < _ADDRESSES:
                address = socket.inet_ntoa(struct.pack("!I", _FIRST_ADDRESS + len(self.names)))
                self._addresses[name], self.names[address] = address, name
            return self._addresses.get(name)

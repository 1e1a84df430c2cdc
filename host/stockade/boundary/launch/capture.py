"""Collects one command's output."""

import codecs
import secrets
from collections.abc import Callable

import anyio

KEPT_BYTES = 4 << 20  # Kept from the start of the output, and as much again from its end.
_LATER_BYTES = 256 << 10


class Capture:
    """Keeps a command's output up to `marker`, which three digits of its exit status follow.

    What a background server prints beyond that is in `later`, of which only the end is kept.
    """

    def __init__(self, progress: Callable[[str], None]) -> None:
        # Output that could be the marker's start is held back, so the marker starts with a rare byte.
        self.marker = "\x1e" + secrets.token_hex(16)
        self.ended = anyio.Event()
        self._progress = progress
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head, self._tail, self._pending = bytearray(), bytearray(), b""
        self._size = 0
        self._marked = False
        self.status: int | None = None
        self.later = bytearray()

    def feed(self, chunk: bytes) -> None:
        if self._marked or self.ended.is_set():
            return self._keep_later(chunk)
        marker = self.marker.encode()
        data, found, rest = (self._pending + chunk).partition(marker)
        start = data.rfind(marker[:1], -len(marker))
        if start < 0 or found or not marker.startswith(data[start:]):
            start = len(data)
        self._pending = data[start:]
        self._keep(data[:start])
        if found:
            self._marked = True
            self._keep_later(rest)

    def _keep_later(self, data: bytes) -> None:
        self.later += data
        if not self.ended.is_set() and len(self.later) >= 3:
            self.status = int(self.later[:3]) if self.later[:3].isdigit() else 1
            del self.later[:3]
            self.ended.set()
        if len(self.later) > 2 * _LATER_BYTES:
            del self.later[:-_LATER_BYTES]

    def end(self) -> None:
        self._keep(self._pending)
        self._pending = b""
        self.ended.set()

    def text(self) -> str:
        tail = self._tail[-KEPT_BYTES:]
        dropped = self._size - len(self._head) - len(tail)
        gap = (
            f"\n[{dropped:,} bytes were dropped here. Send output this long to a file.]\n" if dropped else ""
        )
        return (self._head + gap.encode() + tail).decode(errors="replace")

    def _keep(self, data: bytes) -> None:
        self._size += len(data)
        room = KEPT_BYTES - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if len(self._tail) > 2 * KEPT_BYTES:
            del self._tail[:-KEPT_BYTES]
        if text := self._decoder.decode(data[:room]):
            self._progress(text)

"""Copies bytes between pairs of sockets. One thread serves them all, since threads count against limits."""

from __future__ import annotations

import _thread
import os
import select
import socket
from contextlib import suppress

from .calls import in_thread

_CHUNK = 1 << 17


class _Direction:
    """One of the two directions of a connection."""

    def __init__(self, source: socket.socket, sink: socket.socket) -> None:
        self.source, self.sink = source, sink
        self.unsent = b""
        self.ended = False

    def advance(self) -> None:
        try:
            self.unsent = self.unsent or self.source.recv(_CHUNK)
            if self.unsent:
                self.unsent = self.unsent[self.sink.send(self.unsent, socket.MSG_NOSIGNAL) :]
                return
        except BlockingIOError:
            return
        except OSError:
            pass
        self.ended = True
        with suppress(OSError):
            self.sink.shutdown(socket.SHUT_WR)


class Pump:
    """Takes over pairs of connected sockets, and closes each pair when both of its directions have ended."""

    def __init__(self) -> None:
        self._pairs: list[tuple[_Direction, _Direction]] = []
        self._starting = _thread.allocate_lock()
        self._started = False
        self._woken, self._wake = os.pipe()

    def join(self, one: socket.socket, other: socket.socket) -> None:
        with self._starting:
            if not self._started:
                in_thread(self._run)
                self._started = True
        one.setblocking(False)
        other.setblocking(False)
        self._pairs.append((_Direction(one, other), _Direction(other, one)))
        os.write(self._wake, b".")

    def _run(self) -> None:
        while True:
            pairs = list(self._pairs)
            waiting = [
                (each, *((each.sink, select.POLLOUT) if each.unsent else (each.source, select.POLLIN)))
                for pair in pairs
                for each in pair
                if not each.ended
            ]
            wanted = {self._woken: select.POLLIN}
            for _, end, event in waiting:
                wanted[end.fileno()] = wanted.get(end.fileno(), 0) | event
            poll = select.poll()
            for descriptor, events in wanted.items():
                poll.register(descriptor, events)
            ready = dict(poll.poll())
            if self._woken in ready:
                os.read(self._woken, 4096)
            for direction, end, _ in waiting:
                if end.fileno() in ready:
                    direction.advance()
            for pair in pairs:
                if pair[0].ended and pair[1].ended:
                    self._pairs.remove(pair)
                    pair[0].source.close()
                    pair[1].source.close()

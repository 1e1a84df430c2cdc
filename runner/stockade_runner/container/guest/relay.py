"""Carries the launch's output and connections over standard output, on one thread."""

from __future__ import annotations

import os
import select
import socket
from collections.abc import Callable
from contextlib import suppress

from stockade_runner.container.guest import frames

PROXY = ""  # The host knows the proxy by this name, which no other socket can have.


def send(kind: int, channel: int = 0, payload: bytes = b"") -> None:
    data = memoryview(frames.frame(kind, channel, payload))
    while data:
        data = data[os.write(1, data) :]


class GuestChannel:
    """The guest's state for one stream: the launch's output, or one of its connections."""

    def __init__(self, descriptor: int, connection: socket.socket | None) -> None:
        os.set_blocking(descriptor, False)
        self.descriptor = descriptor
        self.connection = connection  # None for the output pipe
        self.credit = frames.WINDOW
        self.unwritten = bytearray()
        self.reading = True
        self.writing = connection is not None
        self.host_done = False


class GuestRelay:
    """Moves data between the launch's pipe and sockets and the host, as frames."""

    def __init__(self) -> None:
        self.channels: dict[int, GuestChannel] = {}
        self.watched: dict[int, Callable[[], None]] = {}
        self._listeners: dict[int, tuple[str, socket.socket]] = {}
        self._last = frames.OUTPUT
        # Other threads leave their connections to the proxy here, and write a byte to wake this one.
        self._dialled: list[socket.socket] = []
        self._woken, self._wake = os.pipe()

    def open_proxy(self) -> socket.socket:
        """Returns a new connection to the launch's proxy. Any thread may call this."""
        ours, theirs = socket.socketpair()
        self._dialled.append(ours)
        os.write(self._wake, b".")
        return theirs

    def listen(self, name: str, listener: socket.socket) -> None:
        listener.listen(128)
        listener.setblocking(False)
        self._listeners[listener.fileno()] = name, listener

    def turn(self, timeout: int | None) -> None:
        """Waits until something can be done, for at most `timeout` milliseconds, and does it."""
        poll = select.poll()
        accepting = (*self._listeners, self._woken) if len(self.channels) < frames.CHANNELS else ()
        for descriptor in (*self.watched, *accepting):
            poll.register(descriptor, select.POLLIN)
        for channel in self.channels.values():
            events = select.POLLIN if channel.reading and channel.credit > 0 else 0
            if events := events | (select.POLLOUT if channel.unwritten else 0):
                poll.register(channel.descriptor, events)
        ready = dict(poll.poll(timeout))
        for number, channel in list(self.channels.items()):
            if channel.descriptor in ready:
                self._read(number, channel, channel.credit)
                self._write(number, channel)
        for descriptor in ready:
            if descriptor in accepting:
                self._accept(descriptor)
            elif descriptor in self.watched:
                self.watched[descriptor]()

    def receive(self, kind: int, number: int, payload: bytes) -> None:
        channel = self.channels.get(number)
        if channel is None:
            return
        if kind == frames.CREDIT:
            channel.credit += int(payload)
        elif kind == frames.DATA:
            channel.unwritten += payload
        else:
            channel.host_done = True
            if kind == frames.CLOSE:
                channel.reading = False
        self._write(number, channel)

    def flush_output(self) -> None:
        """Sends the output that is waiting in the pipe, so that the host gets it before the exit status."""
        channel = self.channels.get(frames.OUTPUT)
        while channel and self._read(frames.OUTPUT, channel, channel.credit + frames.LEFTOVER):
            pass

    def close(self) -> None:
        self.flush_output()
        for _, listener in self._listeners.values():
            listener.close()
        self._listeners.clear()
        for number in list(self.channels):
            self._close(number)

    def _accept(self, descriptor: int) -> None:
        if len(self.channels) >= frames.CHANNELS:
            return
        with suppress(OSError, KeyError):
            if descriptor == self._woken:
                os.read(descriptor, 1)
                name, connection = PROXY, self._dialled.pop(0)
            else:
                name, listener = self._listeners[descriptor]
                connection, _ = listener.accept()
            self._last += 1
            self.channels[self._last] = GuestChannel(connection.fileno(), connection)
            send(frames.OPEN, self._last, name.encode())

    def _read(self, number: int, channel: GuestChannel, room: int) -> bool:
        if not channel.reading or room <= 0:
            return False
        try:
            data = os.read(channel.descriptor, min(room, frames.CHUNK))
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        channel.credit -= len(data)
        channel.reading = bool(data)
        send(frames.DATA if data else frames.EOF, number, data)
        if not data and not channel.writing:
            self._close(number)
        return bool(data)

    def _write(self, number: int, channel: GuestChannel) -> None:
        if number not in self.channels or channel.connection is None:
            return
        try:
            if channel.unwritten:
                count = os.write(channel.descriptor, channel.unwritten)
                del channel.unwritten[:count]
                send(frames.CREDIT, number, b"%d" % count)
            if channel.writing and channel.host_done and not channel.unwritten:
                channel.writing = False
                channel.connection.shutdown(socket.SHUT_WR)
        except BlockingIOError:
            return
        except OSError:
            # What the program sent before it hung up is still to be read.
            channel.writing = False
            channel.unwritten.clear()
        if not channel.reading and not channel.writing:
            self._close(number)

    def _close(self, number: int) -> None:
        channel = self.channels.pop(number)
        if channel.connection:
            channel.connection.close()
        else:
            os.close(channel.descriptor)
        send(frames.CLOSE, number)

"""Joins the user's terminal to a running agent."""

import os
import signal
import socket
import struct
import sys
import termios
import tty
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import anyio

from stockade.native.adapter import Stop
from stockade.native.escapes import WholeSequences, drawing_only
from stockade.native.launching import Wait
from stockade.native.relay import HEADER, KEYS, SIZE

# Agents tell a second Ctrl-C from the first by the gap between them.
_INTERRUPT_GAP_SECONDS = 0.3
_DRAIN_SECONDS = 2
# Leaves the alternate screen, shows the cursor, and ends mouse, paste and key reports.
_RESET = b"\x1b[?1049l\x1b[?25h\x1b[?1000l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[<u\x1b[0m"


class Console:
    """Passes the user's keys to the relay, and the agent's output to the user's terminal."""

    def __init__(self, path: Path, confined: bool) -> None:
        self._confined, self._sequences = confined, WholeSequences()
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        self._listener.setblocking(False)
        self._connection: socket.socket | None = None
        self._sending = anyio.Lock()
        self.stopping = anyio.Event()

    def close(self) -> None:
        self._listener.close()
        if self._connection:
            self._connection.close()

    async def attend(
        self,
        wait: Wait,
        on_output: Callable[[str], Awaitable[None]],
        plan_stop: Callable[[], Awaitable[Stop]],
    ) -> int:
        """Gives the agent's exit status. Setting `stopping` stops it, gracefully if it will."""
        drained = anyio.Event()

        async def converse() -> None:
            await anyio.wait_readable(self._listener)
            connection = self._connection = self._listener.accept()[0]
            connection.setblocking(False)
            await self._send(SIZE, _size())
            for job in (self._pass_keys, self._pass_sizes, stop):
                tasks.start_soon(job)
            with suppress(ConnectionError):
                while output := await _receive(connection):
                    drawn = self._sequences.feed(output)
                    self._show(drawing_only(drawn).encode() if self._confined else output)
                    await on_output(drawn)
            drained.set()

        async def stop() -> None:
            await self.stopping.wait()
            plan = await plan_stop()
            with anyio.move_on_after(plan.grace_seconds + plan.interrupts * _INTERRUPT_GAP_SECONDS):
                for _ in range(plan.interrupts):
                    await self._send(KEYS, b"\x03")
                    await anyio.sleep(_INTERRUPT_GAP_SECONDS)
                await anyio.sleep_forever()
            assert self._connection
            self._connection.shutdown(socket.SHUT_RDWR)

        with _raw():
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(converse)
                status = await wait()
                with anyio.move_on_after(_DRAIN_SECONDS):
                    await drained.wait()
                tasks.cancel_scope.cancel()
        if status and sys.stdout.isatty():
            self._show(_RESET)
        return status

    def _show(self, output: bytes) -> None:
        try:
            sys.stdout.buffer.write(output)
            sys.stdout.buffer.flush()
        except OSError:
            # The terminal or the pipe has closed. What the agent still says is kept all the same.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            self.stopping.set()

    async def _pass_keys(self) -> None:
        while True:
            # A file is always ready, and cannot be waited on.
            with suppress(PermissionError):
                await anyio.wait_readable(0)
            try:
                keys = os.read(0, 4096)
            except OSError:
                keys = b""
            if not keys:
                return
            await self._send(KEYS, keys)

    async def _pass_sizes(self) -> None:
        with anyio.open_signal_receiver(signal.SIGWINCH) as signals:
            async for _ in signals:
                await self._send(SIZE, _size())

    async def _send(self, kind: bytes, body: bytes) -> None:
        assert self._connection
        frame = HEADER.pack(kind, len(body)) + body
        async with self._sending:
            with suppress(ConnectionError):
                while frame:
                    await anyio.wait_writable(self._connection)
                    frame = frame[self._connection.send(frame) :]


async def _receive(connection: socket.socket) -> bytes:
    await anyio.wait_readable(connection)
    return connection.recv(65536)


def _size() -> bytes:
    columns, lines = os.get_terminal_size(1) if sys.stdout.isatty() else (0, 0)
    return struct.pack("HHHH", lines or 24, columns or 80, 0, 0)


@contextmanager
def _raw() -> Iterator[None]:
    if not os.isatty(0):
        yield
        return
    before = termios.tcgetattr(0)
    tty.setraw(0)
    try:
        yield
    finally:
        # Whatever the agent made the terminal type must not reach the user's shell.
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSAFLUSH, before)

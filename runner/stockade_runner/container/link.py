"""The host's end of the connection to a container's first process, which is called the guest.

The image may be hostile, so everything that arrives from the guest is checked.
"""

import json
import re
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import anyio
import anyio.lowlevel
from anyio.abc import ByteReceiveStream, TaskGroup

from stockade_runner.container.dial import DialledStream, dial
from stockade_runner.container.guest import frames
from stockade_runner.container.streams import Streams
from stockade_runner.interface import Exit, Limit, RunnerError
from stockade_runner.launch import Image, Platform

_GUEST = "stockade_runner.container.guest"
_SUPERVISOR = "stockade_runner.linux.supervisor"
# The guest's modules, and those that it shares with the Linux runners. Each follows those that it imports.
_MODULES = {
    _SUPERVISOR: ("kernel", "calls", "plan", "pump", "name_server", "sockets", "network"),
    _GUEST: ("frames", "relay", "filters", "connections", "audit", "names", "pod", "init"),
}
# This program receives the guest's modules as one line of JSON, and runs them. Its buffered read cannot
# swallow later data, because the host sends nothing more until the guest says hello.
BOOTSTRAP = """
import json, sys
for parent, name, text in json.loads(sys.stdin.buffer.readline() or sys.exit()):
    package = sys.modules.setdefault(parent, type(sys)(parent))
    module = sys.modules[parent + "." + name] = type(sys)(parent + "." + name)
    module.__package__ = parent
    setattr(package, name, module)
    exec(compile(text, name, "exec"), vars(module))
module.main()
"""
_HELLO = re.compile(r"(x86_64|aarch64) (3\.\d{1,3}) (?:(2\.\d{1,3})\S*)?", re.ASCII)
_LIMITS: dict[bytes, Limit] = {b"memory": "memory", b"processes": "processes"}
_BROKEN = (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError)
KILLED = Exit(137)


class UnfitImage(RunnerError):
    def __init__(self, image: Image, detail: str) -> None:
        super().__init__(
            f"The image {image.name} cannot be used ({detail}). An image must be Linux on x86-64 or ARM64, "
            "with Python 3.9 or later as python3 on its PATH."
        )


class Unconfined(RunnerError):
    """The guest found that its container would not confine the launch, and started nothing."""


@cache
def _guest() -> bytes:
    modules = [
        (package, name, (files(package) / f"{name}.py").read_text("utf-8"))
        for package, names in _MODULES.items()
        for name in names
    ]
    return json.dumps(modules).encode() + b"\n"


class HostChannel(ByteReceiveStream):
    """One stream that is carried over the link: the launch's output, or one of its connections.

    Each end grants the other credit for the bytes that it has consumed, so neither buffers without limit.
    """

    def __init__(self, number: int, send: Callable[[bytes], Awaitable[None]]) -> None:
        self._number, self._send = number, send
        self._unread: deque[bytes] = deque()
        self._unacknowledged = 0
        self._consumed = 0
        self._credit = frames.WINDOW
        self._ended = False
        self._changed = anyio.Event()
        self.closed = False

    def deliver(self, kind: int, payload: bytes = b"") -> None:
        if kind == frames.CREDIT:
            self._credit = min(self._credit + int(payload), frames.WINDOW)
        elif kind == frames.DATA and payload:
            self._unacknowledged += len(payload)
            if self._unacknowledged > frames.WINDOW + frames.LEFTOVER:
                raise ValueError("more data than there is room for")
            if self._unread and len(self._unread[-1]) < 4096:
                payload = self._unread.pop() + payload
            self._unread.append(payload)
        elif kind in (frames.EOF, frames.CLOSE):
            self._ended = True
            self.closed |= kind == frames.CLOSE
        else:
            raise ValueError("an unknown frame")
        self._changed.set()
        self._changed = anyio.Event()

    async def receive(self, max_bytes: int = 65536) -> bytes:
        # Credit is sent before data is taken from the queue, so that a cancellation cannot lose that data.
        if self._consumed >= frames.WINDOW // 4:
            count, self._consumed = self._consumed, 0
            self._unacknowledged -= count
            await self.signal(frames.CREDIT, b"%d" % count)
        elif not self._unread:
            # This flushes any credit whose sending was cancelled, without which the guest might wait for
            # ever.
            await self._send(b"")
        await anyio.lowlevel.checkpoint()
        while not self._unread:
            if self._ended:
                raise anyio.EndOfStream
            await self._changed.wait()
        data = self._unread.popleft()
        if len(data) > max_bytes:
            self._unread.appendleft(data[max_bytes:])
            data = data[:max_bytes]
        self._consumed += len(data)
        return data

    async def send(self, data: bytes) -> None:
        while self._credit < len(data) and not self.closed:
            await self._changed.wait()
        if self.closed:
            raise anyio.BrokenResourceError
        self._credit -= len(data)
        await self.signal(frames.DATA, data)

    async def signal(self, kind: int, payload: bytes = b"") -> None:
        await self._send(frames.frame(kind, self._number, payload))

    async def wait_closed(self) -> None:
        while not self.closed:
            await self._changed.wait()

    async def aclose(self) -> None:
        self._unread.clear()
        self.deliver(frames.EOF)


class ContainerLink:
    """Starts and stops the launch in one container, and carries its output and connections."""

    def __init__(self, streams: Streams, sockets: Mapping[str, Path]) -> None:
        """Takes in `sockets` the only sockets to which the guest may ask for a connection, by name."""
        self._streams, self._sockets = streams, sockets
        self.output = HostChannel(frames.OUTPUT, streams.send)
        self._channels = {frames.OUTPUT: self.output}
        self._answers, self._answered = anyio.create_memory_object_stream[tuple[int, str]](2)
        self.exit = KILLED
        self.limit: Limit | None = None
        self.exited = anyio.Event()
        self.empty = anyio.Event()
        self.ended = False
        self._measured, self._bytes_used = anyio.Event(), 0

    async def greet(self) -> Platform | None:
        """Sends the guest its code, and returns the platform that it reports, or None if it did not start."""
        await self._streams.send(_guest())
        kind, text = await self._answer()
        hello = _HELLO.fullmatch(text) if kind == frames.HELLO else None
        return Platform(machine=hello[1], python=hello[2], glibc=hello[3]) if hello else None

    async def start(self, launch: dict[str, Any]) -> None:
        await self._streams.send(frames.frame(frames.START, 0, json.dumps(launch).encode()))
        kind, text = await self._answer()
        if kind == frames.UNCONFINED:
            raise Unconfined(text)
        if kind != frames.STARTED:
            raise RunnerError(f"Cannot start in {launch['cwd']}: {text}")

    async def protect(self, rules: dict[str, Any]) -> None:
        """Returns when the guest has put the rules in force, or the container has ended."""
        await self._streams.send(frames.frame(frames.PROTECT, 0, json.dumps(rules).encode()))
        if (await self._answer())[0] == frames.FAILED:
            raise RunnerError("the image needs Python 3.11 or later for that")

    async def memory(self) -> int | None:
        """Returns the bytes that the container uses, as the guest reads them from its cgroup."""
        if self.empty.is_set():
            return None
        if self._measured.is_set():
            self._measured = anyio.Event()
        measured = self._measured
        await self._streams.send(frames.frame(frames.MEASURE))
        await measured.wait()
        return self._bytes_used or None

    async def stop(self) -> None:
        await self._streams.send(frames.frame(frames.STOP))
        await self.empty.wait()

    async def _answer(self) -> tuple[int, str]:
        with suppress(anyio.EndOfStream, anyio.ClosedResourceError):
            return await self._answered.receive()
        return 0, self.errors or "the container ended"

    @property
    def errors(self) -> str:
        return self._streams.errors.decode(errors="replace").strip()

    async def serve(self, tasks: TaskGroup) -> None:
        """Handles the guest's frames until the container ends or breaks the protocol."""
        parser = frames.Parser(frames.CHUNK)
        try:
            with suppress(ValueError, anyio.WouldBlock, anyio.ClosedResourceError):
                while data := await self._streams.receive():
                    for kind, number, payload in parser.feed(data):
                        self._handle(kind, number, payload, tasks)
        finally:
            self.ended = True
            for channel in self._channels.values():
                channel.deliver(frames.CLOSE)
            self._streams.close()
            self._answers.close()
            self._answered.close()
            self.exited.set()
            self.empty.set()
            self._measured.set()

    def _handle(self, kind: int, number: int, payload: bytes, tasks: TaskGroup) -> None:
        if kind in (frames.HELLO, frames.STARTED, frames.UNCONFINED, frames.FAILED, frames.PROTECTED):
            self._answers.send_nowait((kind, payload[:1000].decode(errors="replace")))
        elif kind == frames.EXIT:
            status, limit, others = payload.split(b" ")
            self.exit = Exit(int(status), _LIMITS.get(limit), was_last=others == b"0")
            self.exited.set()
        elif kind == frames.EMPTY:
            self.limit = _LIMITS.get(payload)
            self.empty.set()
        elif kind == frames.MEASURED:
            self._bytes_used = int(payload)
            self._measured.set()
        elif kind == frames.OPEN:
            path = self._sockets.get(payload.decode())
            # The limit here is twice the guest's, because the guest counts a channel as closed a little
            # earlier.
            if path is None or number in self._channels or len(self._channels) > 2 * frames.CHANNELS:
                raise ValueError("a connection that is not allowed")
            self._channels[number] = HostChannel(number, self._streams.send)
            tasks.start_soon(self._connect, number, path)
        elif channel := self._channels.get(number):
            channel.deliver(kind, payload)

    async def _connect(self, number: int, path: Path) -> None:
        channel = self._channels[number]

        async def outward(stream: DialledStream) -> None:
            with suppress(*_BROKEN):
                async for data in channel:
                    await stream.send(data)
                await stream.send_eof()
                await channel.wait_closed()
                both.cancel_scope.cancel()

        with suppress(*_BROKEN):
            async with await dial(path) as stream, anyio.create_task_group() as both:
                both.start_soon(outward, stream)
                with suppress(*_BROKEN):
                    async for data in stream:
                        await channel.send(data)
                await channel.signal(frames.EOF)
        del self._channels[number]
        await channel.signal(frames.CLOSE)

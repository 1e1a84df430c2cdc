"""JSON Lines on standard input and output, for the front ends that speak a protocol."""

import json
import os
import queue
import select
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

import anyio

from stockade.base.content import parse_json
from stockade.base.errors import StockadeError
from stockade.base.text import well_formed
from stockade.frontends.interrupts import Interrupts

Record = dict[str, Any]

MAX_LINE_MB = 32
MAX_BACKLOG_MB = 128
_BEHIND_BYTES = 1 << 20
_READ_BYTES = 1 << 18
_GRACE_SECONDS = 2


class Outlet:
    """Writes from a thread, so that no reader can hold up the host. It gives up on one that is too slow."""

    def __init__(self, descriptor: int, limit_mb: int = MAX_BACKLOG_MB) -> None:
        self.problem = ""
        self._descriptor, self._limit_mb = descriptor, limit_mb
        self._queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._queued = self._written = 0  # each has one writer, so no lock is needed
        self._failed, self._fail = os.pipe()
        self._thread = threading.Thread(target=self._drain, name="outlet", daemon=True)
        self._thread.start()

    @property
    def behind(self) -> bool:
        return self._queued - self._written > _BEHIND_BYTES

    def write(self, text: str) -> None:
        if self._queued - self._written > self._limit_mb << 20:
            self._give_up(f"Over {self._limit_mb} MB of output is waiting. Read it as it comes.")
        if not self.problem:
            data = text.encode()
            self._queued += len(data)
            self._queue.put(data)

    def send(self, record: Record) -> None:
        self.write(encoded(record) + "\n")

    async def failed(self) -> None:
        await anyio.wait_readable(self._failed)

    def finish(self, seconds: float | None = None) -> None:
        """Waits for the reader to take the rest."""
        self._queue.put(None)
        self._thread.join(0 if self.problem else seconds)

    def _drain(self) -> None:
        try:
            while data := self._queue.get():
                rest = memoryview(data)
                while rest:
                    select.select([], [self._descriptor], [])  # the client may have made it non-blocking
                    with suppress(BlockingIOError):
                        rest = rest[os.write(self._descriptor, rest) :]
                self._written += len(data)
        except OSError as error:
            closed = isinstance(error, ConnectionError)
            self._give_up(
                "The reader closed the output before the end."
                if closed
                else f"Cannot write the output: {error.strerror}."
            )

    def _give_up(self, problem: str) -> None:
        if not self.problem:
            self.problem = problem
            os.write(self._fail, b"!")


class Wire(Outlet):
    """Takes both streams for itself: stray output goes to standard error, and children read nothing."""

    def __init__(self) -> None:
        sys.stdout.flush()
        self._input, output = os.dup(0), os.dup(1)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        super().__init__(output)

    def run(self, work: Callable[[], Awaitable[int]], interrupts: Interrupts | None = None) -> int:
        """Gives the work's exit status. A signal cancels the work, and so does losing the reader."""
        interrupts = interrupts or Interrupts()

        async def watched() -> int:
            status = 0
            async with anyio.create_task_group() as tasks:

                async def watch() -> None:
                    await self.failed()
                    tasks.cancel_scope.cancel()

                tasks.start_soon(watch)
                status = await work()
                tasks.cancel_scope.cancel()
            return status

        try:
            status = interrupts.run(watched)
        finally:
            self.finish(_GRACE_SECONDS if interrupts.signal else None)
        if self.problem and not interrupts.signal:
            raise StockadeError(self.problem)
        return status

    async def records(self) -> AsyncIterator[Record | ValueError]:
        """Until the end of input. A line that is not a JSON object gives the error to report."""
        lines = Lines()
        while chunk := await self._read():
            for record in lines.feed(chunk):
                yield record
        for record in lines.feed(b"\n"):
            yield record

    async def json_rpc(self) -> AsyncIterator[Record]:
        """The well-formed JSON-RPC messages. The others are answered here."""
        async for record in self.records():
            if isinstance(record, ValueError):
                self.reject(None, -32700, str(record))
            elif _is_json_rpc(record):
                yield record
            else:
                known = "method" in record and is_id(record.get("id"))
                self.reject(record["id"] if known else None, -32600, "This is not a JSON-RPC 2.0 message.")

    def reject(self, request_id: object, code: int, message: str) -> None:
        self.send({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}})

    async def _read(self) -> bytes:
        while True:
            with suppress(PermissionError):  # a plain file cannot be waited on, and need not be
                await anyio.wait_readable(self._input)
            await anyio.lowlevel.checkpoint()
            try:
                return os.read(self._input, _READ_BYTES)
            except BlockingIOError:
                continue
            except OSError:
                return b""


class Lines:
    """Splits bytes at line feeds alone. A line that is too long is reported at once, and never held."""

    def __init__(self, limit: int = MAX_LINE_MB << 20) -> None:
        self._limit = limit
        self._line: bytearray | None = bytearray()  # None while one is being skipped

    def feed(self, chunk: bytes) -> list[Record | ValueError]:
        found: list[Record | ValueError] = []
        for index, piece in enumerate(chunk.split(b"\n")):
            if index:
                if self._line and not self._line.isspace():
                    found.append(_parse(self._line))
                self._line = bytearray()
            if self._line is not None:
                self._line += piece
                if len(self._line) > self._limit:
                    self._line = None
                    found.append(ValueError(f"The line is over {MAX_LINE_MB} MB, so it was skipped."))
        return found


def encoded(value: object) -> str:
    """One line of ASCII, so that no terminal acts on it and no line reader splits it."""
    return json.dumps(value, separators=(",", ":")).replace("\x7f", "\\u007f")


def is_id(value: object) -> bool:
    return type(value) in (str, int)


def _parse(line: bytearray) -> Record | ValueError:
    try:
        value = parse_json(line.decode("utf-8-sig"))
        # JSON can spell half a surrogate pair, which nothing further on accepts.
        value = json.loads(well_formed(json.dumps(value, ensure_ascii=False, allow_nan=False)))
    except (ValueError, RecursionError) as error:
        return ValueError(f"The line is not JSON: {error}.")
    return value if isinstance(value, dict) else ValueError("Each line must be one JSON object.")


def _is_json_rpc(record: Record) -> bool:
    if record.get("jsonrpc") != "2.0":
        return False
    if "method" in record:
        return isinstance(record["method"], str) and is_id(record.get("id", 0))
    return isinstance(record["error"], dict) if "error" in record else record.keys() >= {"id", "result"}

"""A server that is a child process, with one message on each line."""

import asyncio
import contextlib
import fcntl
import json
import os
import termios
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from stockade_mcp.peer import MAX_MESSAGE_BYTES, Json, RpcError, give_up

_GRACE_SECONDS = 0.5
_ANSWER_SECONDS = 1


class Stdio:
    def __init__(self, command: Sequence[str], env: Mapping[str, str], folder: Path) -> None:
        self._command, self._env, self._folder = command, env, folder
        self._closing = False
        self.on_end: Callable[[str, int], None] = give_up

    async def open(self, receive: Callable[[bytes], None]) -> None:
        if not os.path.isdir(self._folder):
            raise RpcError(f"The server's working folder, {self._folder}, is not there or not granted.")
        pipe = asyncio.subprocess.PIPE
        try:
            self._process = await asyncio.create_subprocess_exec(
                *self._command,
                env=self._env,
                cwd=self._folder,
                stdin=pipe,
                stdout=pipe,
                limit=MAX_MESSAGE_BYTES,
            )
        except OSError as error:
            raise RpcError(
                f"Cannot run {self._command[0]}: {error.strerror}. The sandbox has the system's programs, "
                'the extension\'s own files, and the programs of its dependencies, such as "npm:NAME".'
            ) from None
        assert self._process.stdin
        # A copy, which still tells what was left unread after the server has gone.
        self._input: int | None = os.dup(self._process.stdin.get_extra_info("pipe").fileno())
        self._reading = asyncio.create_task(self._read(receive))
        self._watching = asyncio.create_task(self._watch())

    async def send(self, message: Json, answered: Callable[[], bool], headers: Mapping[str, str]) -> None:
        assert self._process.stdin
        self._process.stdin.write(json.dumps(message).encode() + b"\n")
        # The pipe breaks when the server dies, and `_watch` reports that.
        with contextlib.suppress(ConnectionError):
            await self._process.stdin.drain()

    def was_read(self) -> bool:
        return self._input is not None and not any(fcntl.ioctl(self._input, termios.FIONREAD, bytes(4)))

    async def silence(self) -> None:
        """The time counts from when the server starts to read, however long it takes to load."""
        await asyncio.sleep(0.05)
        while not self.was_read():
            await asyncio.sleep(0.05)
        await asyncio.sleep(_ANSWER_SECONDS)

    def agreed(self, version: str) -> None:
        pass

    async def close(self) -> None:
        """The runner ends whatever is left."""
        assert self._process.stdin
        self._closing = True
        if self._input is not None:
            os.close(self._input)
            self._input = None
        for ask in (self._process.stdin.close, self._process.terminate):
            with contextlib.suppress(TimeoutError, ProcessLookupError):
                ask()
                await asyncio.wait_for(self._process.wait(), _GRACE_SECONDS)
                return

    async def _read(self, receive: Callable[[bytes], None]) -> None:
        assert self._process.stdout
        try:
            async for line in self._process.stdout:
                if not line.isspace():
                    receive(line)
        except ValueError:
            give_up(f"The MCP server sent a message of over {MAX_MESSAGE_BYTES >> 20} MB.")

    async def _watch(self) -> None:
        # Not `wait`, which also waits for any child of the server that holds its output open.
        while self._process.returncode is None and not self._reading.done():
            await asyncio.wait([self._reading], timeout=1)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), _GRACE_SECONDS)
        if self._closing:
            return
        if (status := self._process.returncode) is None:
            return self.on_end("The MCP server closed its output.", 1)
        status = status if status >= 0 else 128 - status
        self.on_end(f"The MCP server exited with status {status}.", status or 1)

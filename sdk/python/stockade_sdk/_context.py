"""The context that comes with every invocation."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Coroutine
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from stockade_sdk._progress import Progress
from stockade_sdk._services import Services, ToolsService
from stockade_sdk._threads import running_loop

if TYPE_CHECKING:
    from stockade_sdk._channel import Channel

T = TypeVar("T")


class Call:
    """The state of one invocation, which its contexts share."""

    __slots__ = ("cancelled", "id", "progress", "waits")

    def __init__(self, id: int, progress: Progress | None = None) -> None:
        self.id = id
        self.progress = progress
        self.cancelled = False
        self.waits: set[Future[Any]] = set()

    def cancel(self) -> None:
        self.cancelled = True
        self.progress = None
        for wait in list(self.waits):
            wait.cancel()


class Tools(ToolsService):
    @contextlib.asynccontextmanager
    async def locked(self, path: str | os.PathLike[str]) -> AsyncIterator[None]:
        """Holds a file's turn in the queue that `write` and `edit` use."""
        turn = await self.lock_file(os.fspath(path))
        try:
            yield
        finally:
            await asyncio.shield(self.unlock_file(turn))


class Context(Services):
    """The way to the host. It stays usable after the call that brought it has ended."""

    def __init__(self, channel: Channel, call: Call, handle: str) -> None:
        self._channel = channel
        self._invocation = call
        self._handle = handle

    @property
    def name(self) -> str:
        """This extension's name."""
        return self._channel.welcome.name

    @property
    def workspace(self) -> Path:
        """The project's folder, which is readable only with a grant."""
        return Path(self._channel.welcome.workspace)

    @property
    def has_ui(self) -> bool:
        """Whether anybody can answer a dialog."""
        return self._channel.welcome.has_ui

    @property
    def front_end(self) -> str:
        """tui, print, json, rpc, call and so on."""
        return self._channel.welcome.front_end

    @property
    def cancelled(self) -> bool:
        """The host no longer waits. An async function is cancelled; a plain one should look, and return."""
        return self._invocation.cancelled

    @property
    def tools(self) -> Tools:
        """The host's tools."""
        return Tools(self._call)

    def for_session(self, handle: str) -> Context:
        """A context for another session: one just switched to or, with `tasks`, any by its id."""
        if not handle:
            raise ValueError("The session handle is empty. A switch that a hook blocked returns none.")
        return Context(self._channel, self._invocation, handle)

    def progress(self, text: str) -> None:
        """Shows more output from a running tool. Anywhere else it does nothing."""
        if progress := self._invocation.progress:
            progress.add(str(text))

    def wait(self, call: Coroutine[Any, Any, T]) -> T:
        """`await` for a plain function, as in `ctx.wait(ctx.storage.get("count"))`."""
        if running_loop() is self._channel.loop:
            call.close()
            raise RuntimeError("ctx.wait would block the extension here. In an async function, use await.")
        future = asyncio.run_coroutine_threadsafe(call, self._channel.loop)
        self._invocation.waits.add(future)
        try:
            if self.cancelled:
                future.cancel()
            return future.result()
        finally:
            self._invocation.waits.discard(future)

    async def _call(self, path: str, arguments: dict[str, Any]) -> Any:
        call = self._channel.call(path, arguments, self._handle, self._invocation.id)
        if running_loop() is self._channel.loop:
            return await call
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, self._channel.loop))

"""The Python test kit. The host runs on a thread of its own, so it suits plain tests and any async plugin."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import anyio
from anyio.from_thread import BlockingPortal

from stockade.authoring.harness import Harness, Result, Seen
from stockade.authoring.script import Asked, SentRequest

T = TypeVar("T")


class _Observed:
    def __init__(self, portal: BlockingPortal, harness: Harness) -> None:
        self._portal, self._harness = portal, harness

    @property
    def workspace(self) -> Path:
        return Path(self._seen().workspace)

    @property
    def tools(self) -> list[str]:
        """The names of those that the model is offered now."""
        return self._seen().tools

    @property
    def requests(self) -> list[SentRequest]:
        """What the model was sent."""
        return self._seen().requests

    @property
    def questions(self) -> list[Asked]:
        return self._seen().questions

    @property
    def notices(self) -> list[str]:
        return self._seen().notices

    @property
    def widgets(self) -> dict[str, list[str]]:
        """The lines of each status text and widget that is shown, by its key."""
        return self._seen().widgets

    def _seen(self) -> Seen:
        return self._portal.call(self._harness.seen)


class RunningExtension(_Observed):
    def call(self, tool: str, /, **input: Any) -> Result:
        """Takes a call the whole way, hooks included, as if the model had made it."""
        return self._portal.call(lambda: self._harness.call(tool, input))

    def prompt(self, text: str) -> str:
        """Enters a prompt or a /command, waits until the agent is idle, and gives its last answer."""
        return self._portal.call(self._harness.prompt, text)

    def log(self, until: str = "") -> str:
        """The log, once it holds that text."""
        return self._portal.call(self._harness.log, until)


class AsyncRunningExtension(_Observed):
    """The same, and the test's own loop keeps turning meanwhile."""

    async def call(self, tool: str, /, **input: Any) -> Result:
        return await self._on_host(partial(self._harness.call, tool, input))

    async def prompt(self, text: str) -> str:
        return await self._on_host(partial(self._harness.prompt, text))

    async def log(self, until: str = "") -> str:
        return await self._on_host(partial(self._harness.log, until))

    async def _on_host(self, work: Callable[[], Awaitable[T]]) -> T:
        future = self._portal.start_task_soon(work)
        try:
            return await anyio.to_thread.run_sync(future.result, abandon_on_cancel=True)
        finally:
            future.cancel()

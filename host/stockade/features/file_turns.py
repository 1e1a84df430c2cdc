"""Holds an extension's turn in the queue that `write` and `edit` use."""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

import anyio

from stockade.agent.environment import Environment, Feature
from stockade.base.errors import StockadeError, UsageError
from stockade.boundary.calls.link import Link, Pending
from stockade.extensions.extension import Extension

_MAX_SECONDS = 30.0
_MAX_TURNS = 64


class FileTurns(Feature):
    def __init__(self, env: Environment) -> None:
        self._env = env
        self._turns: dict[tuple[str, str], anyio.CancelScope] = {}

    async def take(
        self,
        extension: Extension,
        link: Link,
        invocation: Pending | None,
        queue: AbstractAsyncContextManager[None],
    ) -> str:
        """Waits for the turn. It ends with the invocation, the process or the time limit, if not before."""
        if sum(name == extension.name for name, _ in self._turns) >= _MAX_TURNS:
            raise UsageError(f"An extension can lock {_MAX_TURNS} files at most. Unlock some first.")
        key, scope, decided = (extension.name, secrets.token_hex(8)), anyio.CancelScope(), anyio.Event()

        async def end_at(wait: Callable[[], Awaitable[object]]) -> None:
            await wait()
            scope.cancel()

        async def hold() -> None:
            try:
                with scope:
                    async with anyio.create_task_group() as tasks:
                        tasks.start_soon(end_at, link.ending.wait)
                        if invocation:
                            tasks.start_soon(end_at, invocation.done.wait)
                        async with queue:
                            decided.set()
                            await anyio.sleep(_MAX_SECONDS)
                        extension.blame(
                            f"it kept a file locked for over {_MAX_SECONDS:g} s, and lost its turn."
                        )
                        scope.cancel()
            finally:
                del self._turns[key]
                decided.set()

        self._turns[key] = scope
        self._env.tasks.start_soon(hold)
        try:
            await decided.wait()
        except BaseException:
            scope.cancel()
            raise
        if scope.cancel_called:
            raise StockadeError("The call that asked for the file ended before its turn came.")
        return key[1]

    def end(self, extension: str, turn: str) -> None:
        """A turn that has already ended is no error."""
        if scope := self._turns.get((extension, turn)):
            scope.cancel()

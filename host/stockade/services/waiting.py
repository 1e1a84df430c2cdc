"""Ends a context call that waits, when the work that it was made for is cancelled."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from stockade.services.caller import Caller

T = TypeVar("T")


async def unless_cancelled(caller: Caller, work: Callable[[], Awaitable[T]]) -> T | None:
    """An extension that ignores Cancel cannot leave a question on the screen."""
    result = None

    async def watch() -> None:
        if invocation := caller.invocation:
            await invocation.done.wait()
            if invocation.reply is None:
                tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch)
        result = await work()
        tasks.cancel_scope.cancel()
    return result

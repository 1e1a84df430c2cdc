"""The task group in which a sandbox relays its containers' streams."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup


@asynccontextmanager
async def task_group_apart() -> AsyncIterator[TaskGroup]:
    """Gives a task group that lives in a task of its own.

    A sandbox may be opened by one task and closed by another, and must go on relaying while its caller is
    being cancelled. An ordinary task group allows neither.
    """
    tasks, entered = anyio.create_task_group(), anyio.Event()

    async def hold() -> None:
        async with tasks:
            entered.set()
            await anyio.sleep_forever()

    holder = asyncio.create_task(hold())
    try:
        await entered.wait()
        yield tasks
    finally:
        tasks.cancel_scope.cancel()
        with anyio.CancelScope(shield=True):
            await holder

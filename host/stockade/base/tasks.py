"""Background tasks that last as long as a block."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio.abc import TaskGroup


@asynccontextmanager
async def in_background(tasks: TaskGroup) -> AsyncIterator[TaskGroup]:
    """Cancels the tasks when the block ends. A lone error is raised as it is, and not inside a group."""
    try:
        async with tasks:
            yield tasks
            tasks.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        raise group.exceptions[0] from group.exceptions[0].__cause__

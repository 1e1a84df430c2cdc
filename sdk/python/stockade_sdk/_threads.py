"""Runs plain functions in threads, so that one that blocks holds up no other call."""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

# Threads are made on demand. asyncio's own pool is too small for calls that nest or wait for the user.
_POOL = ThreadPoolExecutor(max_workers=64, thread_name_prefix="extension")


def asynchronous(function: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
    if inspect.iscoroutinefunction(function):
        return function
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{function.__name__} must return, not yield. A tool can report with ctx.progress.")

    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except StopIteration as error:
            # A future cannot carry this one, and the call would never end.
            raise RuntimeError("the function raised StopIteration") from error

    async def threaded(*args: Any, **kwargs: Any) -> Any:
        call = functools.partial(contextvars.copy_context().run, guarded, *args, **kwargs)
        result = await asyncio.get_running_loop().run_in_executor(_POOL, call)
        return await result if inspect.isawaitable(result) else result

    return threaded


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None

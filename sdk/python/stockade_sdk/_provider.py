"""From a request for a reply to the extension's generator, and from what that yields to frames."""

import asyncio
import contextlib
import inspect
from collections.abc import AsyncGenerator
from typing import Any

from stockade_protocol import pb
from stockade_sdk import types
from stockade_sdk._codec import decode, fill
from stockade_sdk._context import Context
from stockade_sdk._errors import ProviderError
from stockade_sdk._handlers import Function, Handler, name_of
from stockade_sdk._threads import asynchronous

_END = object()


def answering(function: Function) -> Handler:
    if not inspect.isasyncgenfunction(function) and not inspect.isgeneratorfunction(function):
        raise TypeError(f"The provider {name_of(function)} must yield its reply.")
    taken = len(inspect.signature(function).parameters)

    async def handle(invocation: pb.Invocation, ctx: Context, history: list[types.Message]) -> pb.Reply:
        made = function(*(decode(invocation.generate, messages=list(history)), ctx)[:taken])
        try:
            async with contextlib.aclosing(made if inspect.isasyncgen(made) else _threaded(made)) as chunks:
                async for chunk in chunks:
                    values = {
                        "id": invocation.id,
                        "chunk": {"text": chunk} if isinstance(chunk, str) else chunk,
                    }
                    ctx._channel.send(pb.AttachRequest(streamed=fill(pb.Streamed(), values)))
                    await asyncio.sleep(0)  # a generator that never awaits must still be sent and cancelled
        except ProviderError as error:
            return pb.Reply(
                provider_failure=fill(pb.ProviderFailure(), {"message": str(error), **vars(error)})
            )
        return pb.Reply()

    return handle


async def _threaded(generator: Any) -> AsyncGenerator[Any, None]:
    step = asynchronous(lambda: next(generator, _END))
    while (chunk := await step()) is not _END:
        yield chunk

"""Answers the host's invocations until the stream ends."""

import asyncio
import contextlib

from stockade_protocol import pb
from stockade_sdk import types
from stockade_sdk._channel import Channel
from stockade_sdk._codec import well_formed
from stockade_sdk._context import Call, Context
from stockade_sdk._errors import CapabilityDenied, HostError, ToolError, describe, log, log_traceback
from stockade_sdk._extension import Extension
from stockade_sdk._hooks import Mirror
from stockade_sdk._progress import Progress
from stockade_sdk._threads import asynchronous

_BACKLOG = 4096
_DRAIN_SECONDS = 0.5
_CLEAN_UP_SECONDS = 5
_FAILURE_CHARACTERS = 16_000


async def serve(extension: Extension, socket: str) -> int:
    """Gives the exit status. Raises HostError if the stream ends in an error."""
    return await _Server(extension, Channel(socket)).run()


class _Server:
    def __init__(self, extension: Extension, channel: Channel) -> None:
        self._registry = extension._registry
        self._clean_ups = extension._clean_ups
        self._starts = extension._starts
        self._channel = channel
        self._mirror = Mirror()
        self._running: dict[int, tuple[Call, asyncio.Task[None]]] = {}
        self._backlog: asyncio.Queue[tuple[pb.Invocation, list[types.Message]]] = asyncio.Queue(_BACKLOG)
        self._dropping = False
        self._ended: asyncio.Future[None] = channel.loop.create_future()

    async def run(self) -> int:
        workers = [asyncio.create_task(self._channel.write()), asyncio.create_task(self._work_off_backlog())]
        try:
            await self._channel.greet()
            try:
                for start in self._starts:
                    await start(Context(self._channel, Call(0), ""))
            except Exception as error:
                log_traceback(error)
                return 1
            self._registry.connect(self._channel.send)
            self._reader = asyncio.create_task(self._read())
            await self._ended
            return 0
        finally:
            for id in list(self._running):
                self._cancel(id)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._backlog.join(), _DRAIN_SECONDS)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._clean_up(), _CLEAN_UP_SECONDS)
            for worker in workers:
                worker.cancel()

    async def _read(self) -> None:
        """The task that reads a call answers it, and hands the reading on, which saves a turn of the loop."""
        try:
            asked = await self._next_call()
        except Exception as error:
            return self._ended.set_exception(error)
        if not asked:
            return self._ended.set_result(None)
        task, self._reader = self._reader, asyncio.create_task(self._read())
        invocation, history = asked
        progress = Progress(self._channel, invocation.id) if invocation.HasField("tool") else None
        call = Call(invocation.id, progress)
        self._running[call.id] = call, task
        await self._answer(invocation, call, history)

    async def _next_call(self) -> tuple[pb.Invocation, list[types.Message]] | None:
        """Deals with the frames that take no reply. None at the end."""
        while (frame := await self._channel.receive()) is not None:
            match frame.WhichOneof("frame"):
                case "invocation":
                    invocation = frame.invocation
                    if invocation.HasField("generate"):
                        history = self._mirror.apply(invocation.generate.messages)
                    else:
                        history = self._mirror.update(invocation.event)
                    if invocation.id:
                        return invocation, history
                    self._queue(invocation, history)
                case "cancel":
                    self._cancel(frame.cancel.id)
                case "registered":
                    self._registry.answer(frame.registered)
                case "shutdown":
                    break
        return None

    def _queue(self, invocation: pb.Invocation, history: list[types.Message]) -> None:
        if not self._backlog.full():
            self._backlog.put_nowait((invocation, history))
        elif not self._dropping:
            self._dropping = True
            log(f"More than {_BACKLOG} events are waiting for a slow hook, so new ones are dropped.")

    def _cancel(self, id: int) -> None:
        if id in self._running:
            call, task = self._running[id]
            call.cancel()
            task.cancel()
            # It stays referenced until its own clean-up has run.
            task.add_done_callback(lambda _: self._running.pop(id, None))

    async def _answer(self, invocation: pb.Invocation, call: Call, history: list[types.Message]) -> None:
        reply = await self._invoke(invocation, call, history)
        del self._running[call.id]
        if call.cancelled:
            return
        if progress := call.progress:
            call.progress = None
            progress.flush()
        reply.id = call.id
        try:
            await self._channel.send_now(pb.AttachRequest(reply=reply))
        except HostError as error:
            self._channel.send(pb.AttachRequest(reply=pb.Reply(id=call.id, failure=_failure(error))))

    async def _work_off_backlog(self) -> None:
        while True:
            invocation, history = await self._backlog.get()
            await self._invoke(invocation, Call(0), history)
            self._backlog.task_done()
            self._dropping &= not self._backlog.empty()

    async def _invoke(self, invocation: pb.Invocation, call: Call, history: list[types.Message]) -> pb.Reply:
        handler = self._registry.handler(invocation.registration_id)
        if handler is None:
            # It was removed while this invocation was on its way. A hook that is gone has no objection.
            gone = pb.Failure(message="The extension no longer offers this.")
            return pb.Reply(failure=None if invocation.HasField("event") else gone)
        try:
            return await handler(invocation, Context(self._channel, call, invocation.session), history)
        except BaseException as error:
            if _is_our_cancellation(error):
                raise
            if not (call.cancelled or (call.id and isinstance(error, ToolError | HostError))):
                log_traceback(error)
            return pb.Reply(failure=_failure(error))

    async def _clean_up(self) -> None:
        while self._clean_ups:
            try:
                await asynchronous(self._clean_ups.pop())()
            except BaseException as error:
                if _is_our_cancellation(error):
                    raise
                log_traceback(error)


def _is_our_cancellation(error: BaseException) -> bool:
    """Otherwise the function raised it of its own accord, and has simply failed."""
    task = asyncio.current_task()
    return isinstance(error, asyncio.CancelledError) and task is not None and task.cancelling() > 0


def _failure(error: BaseException) -> pb.Failure:
    return pb.Failure(
        message=well_formed(describe(error)[:_FAILURE_CHARACTERS]),
        capability=error.capability if isinstance(error, CapabilityDenied) else "",
    )

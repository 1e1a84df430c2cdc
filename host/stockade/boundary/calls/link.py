"""The host's end of the Attach stream, which carries invocations to an extension and replies back."""

import asyncio
import itertools
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

import anyio
from google.protobuf.message import DecodeError, Message

from stockade.base.cause import Cause, current_cause
from stockade.base.content import check_json
from stockade.base.errors import StockadeError
from stockade.base.settings import LimitSettings
from stockade.boundary.calls.merge import difference
from stockade.boundary.calls.meter import Meter
from stockade.boundary.calls.registry import Registry
from stockade.policy.declarations import EVENTS
from stockade_protocol import pb

PROTOCOL = 1
# Streamed events are dropped for an extension that is this far behind.
_MAX_QUEUED = 1000
_MAX_QUEUED_BYTES = 16 << 20
# An extension counts as stuck when this many messages of the largest size wait on top of that.
_UNREAD_MESSAGES = 4
# An action often starts a call and returns without waiting for it.
_AFTER_ACTION_SECONDS = 2


class ExtensionFailed(StockadeError):
    """An extension crashed, hung, or broke the protocol or a limit."""


class Receiver(Protocol):
    def receive(self, chunk: pb.Chunk) -> bool:
        """Takes one chunk of a streamed reply. Returns False if the chunk is not wanted."""


@dataclass
class Pending:
    """An invocation that awaits its reply."""

    progress: Callable[[str], None] | None
    receiver: Receiver | None = None
    seconds: float = 0
    tool_call_id: str = ""  # if it is a tool's invocation
    calls_made: int = 0
    clicked: bool = False  # whether it is a component's action, which may carry what the user typed
    cause: Cause = field(default_factory=current_cause)
    # The event and the timer are asyncio's. Every hook makes them, and anyio's cost several times as much.
    done: asyncio.Event = field(default_factory=asyncio.Event)
    reply: pb.Reply | None = None
    deadline: float = math.inf
    _timer: asyncio.TimerHandle | None = None
    _pauses: int = 0
    _left: float = 0

    def end_in(self, seconds: float) -> None:
        """Replaces the deadline, at which the wait ends with no reply."""
        if self._timer:
            self._timer.cancel()
        loop = asyncio.get_running_loop()
        self.deadline = loop.time() + seconds
        waits = seconds < math.inf and not self.done.is_set()
        self._timer = loop.call_at(self.deadline, self.done.set) if waits else None

    def finish(self) -> None:
        self.done.set()
        if self._timer:
            self._timer.cancel()

    def renew(self) -> None:
        """Gives the invocation its full time again."""
        if self._pauses:
            self._left = self.seconds
        else:
            self.end_in(self.seconds)

    @contextmanager
    def paused(self) -> Iterator[None]:
        if not self._pauses:
            self._left = self.deadline - anyio.current_time()
            self.end_in(math.inf)
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self.end_in(self._left)


class Link:
    """The connection to one process of an extension: its registrations, pending calls and outgoing queue."""

    def __init__(
        self,
        *,
        welcome: pb.Welcome,
        limits: LimitSettings,
        scrub: Callable[[Message], None],
        register: Callable[["Link", pb.Registration], pb.Failure | None],
    ) -> None:
        self.registry = Registry()
        self.pending: dict[int, Pending] = {}
        self.ready = anyio.Event()
        # Set when the process should end. If `error` is None, it was retired or closed the stream itself.
        self.ending = anyio.Event()
        self.error: StockadeError | None = None
        self.retired = False
        # Whether the process made a call outside an invocation, or changed its registrations once ready.
        self.acted_alone = False
        self.last_active = time.monotonic()
        self.client = ""  # the name and version that it gave in Hello
        # Covers the wait for the process to exit by itself. Cancelling it has the process killed now.
        self.grace = anyio.CancelScope()
        self._welcome, self._scrub, self._register = welcome, scrub, register
        self._calls = Meter(limits.calls_per_minute)
        self._attached = self._greeted = False
        self._action_ended = -math.inf
        self._ids = itertools.count(1)
        self._outbox: deque[bytes] = deque()
        self._outbox_bytes = 0
        self._outbox_filled = asyncio.Event()
        self._mirror: list[pb.Message] = []
        self._closed_with: StockadeError | None = None

    async def attach(
        self, read: Callable[[], Awaitable[bytes | None]], write: Callable[[bytes], Awaitable[None]]
    ) -> None:
        """Serves the stream until it ends."""
        if self._attached:
            raise ExtensionFailed("This extension has already attached.")
        self._attached = True
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._write, write)
                while not self.error and (data := await read()) is not None:
                    self._receive(data)
                tasks.cancel_scope.cancel()
        finally:
            self.ending.set()
        if self.error:
            raise self.error

    def fail(self, error: StockadeError | str) -> None:
        if not self.error and not self.retired:
            self.error = ExtensionFailed(error) if isinstance(error, str) else error
        self.ending.set()

    def retire(self) -> None:
        """Asks the process to clean up and exit."""
        if not self.ending.is_set():
            self.retired = True
            if self._greeted:
                self._send(pb.AttachResponse(shutdown=pb.Empty()))
            else:
                self.cut_short()
            self.ending.set()

    def cut_short(self) -> None:
        """Takes away the time that the process would get to clean up when it ends."""
        self.grace.cancel()

    def close(self, reason: StockadeError) -> None:
        """Fails the pending calls of a process that is gone. None is retried: it may have had effects."""
        self._closed_with = reason
        for pending in self.pending.values():
            pending.done.set()

    def count_call(self) -> None:
        if self._calls.exceeded_by():
            self.fail("it flooded the host with calls (limits.calls_per_minute)")

    async def invoke(
        self,
        invocation: pb.Invocation,
        seconds: float,
        progress: Callable[[str], None] | None = None,
        history: Sequence[pb.Message] | None = None,
        receiver: Receiver | None = None,
    ) -> pb.Reply | None:
        """Returns the reply, or None if the deadline passed. Each streamed chunk renews the deadline."""
        if self._closed_with:
            raise self._closed_with
        invocation.id = number = next(self._ids)
        if history is not None:
            history = list(history)
            _history_in(invocation).CopyFrom(difference(self._mirror, history))
        self._send(pb.AttachResponse(invocation=invocation))
        if history is not None:
            self._mirror = history
        pending = self.pending[number] = Pending(progress, receiver, seconds, invocation.tool.tool_call_id)
        pending.clicked = invocation.HasField("component_action")
        pending.renew()
        try:
            await pending.done.wait()
        finally:
            del self.pending[number]
            self.last_active = time.monotonic()
            if pending.clicked:
                self._action_ended = self.last_active
            pending.finish()
            if pending.reply is None and not self._closed_with:
                self._send(pb.AttachResponse(cancel=pb.Cancel(id=number)))
        if pending.reply is None and self._closed_with:
            raise self._closed_with
        return pending.reply

    def serves_a_click(self, pending: Pending | None) -> bool:
        """Whether a call that was made for this invocation, or for none, is part of a component's action."""
        return pending.clicked if pending else time.monotonic() - self._action_ended < _AFTER_ACTION_SECONDS

    def tell(self, invocation: pb.Invocation) -> None:
        """Sends an invocation that takes no reply. It is dropped if the extension has fallen behind."""
        fits = invocation.ByteSize() < self._welcome.max_message_bytes // 2
        if fits and len(self._outbox) < _MAX_QUEUED and self._outbox_bytes < _MAX_QUEUED_BYTES:
            self._send(pb.AttachResponse(invocation=invocation))

    def _send(self, frame: pb.AttachResponse) -> None:
        self._scrub(frame)
        data = frame.SerializeToString()
        if len(data) > self._welcome.max_message_bytes:
            raise ExtensionFailed(f"{len(data) >> 20} MB is too much to send to it (limits.message_mb)")
        if self._outbox_bytes > _MAX_QUEUED_BYTES + _UNREAD_MESSAGES * self._welcome.max_message_bytes:
            return self.fail("it stopped reading what the host sends")
        self._outbox.append(data)
        self._outbox_bytes += len(data)
        self._outbox_filled.set()

    async def _write(self, write: Callable[[bytes], Awaitable[None]]) -> None:
        while True:
            await self._outbox_filled.wait()
            while self._outbox:
                data = self._outbox.popleft()
                self._outbox_bytes -= len(data)
                await write(data)
            self._outbox_filled.clear()

    def _receive(self, data: bytes) -> None:
        try:
            frame = pb.AttachRequest.FromString(data)
        except DecodeError:
            return self.fail("it sent a malformed frame")
        kind = frame.WhichOneof("frame")
        if (kind == "hello") == self._greeted:
            return self.fail("it must send Hello first, and only once")
        if kind == "reply" and (pending := self.pending.get(frame.reply.id)) and not pending.done.is_set():
            pending.reply = _checked_reply(frame.reply)
            return pending.done.set()
        # Streamed chunks do not count as calls, because the receiver has its own limits for them.
        pending = self.pending.get(frame.streamed.id) if kind == "streamed" else None
        if (
            pending
            and pending.receiver
            and not pending.done.is_set()
            and pending.receiver.receive(frame.streamed.chunk)
        ):
            return pending.renew()
        self.count_call()
        if kind == "hello":
            self._greet(frame.hello)
        elif kind == "registration":
            self.acted_alone |= self.ready.is_set()
            failure = self._register(self, frame.registration)
            self._send(pb.AttachResponse(registered=pb.Registered(id=frame.registration.id, failure=failure)))
        elif kind == "ready":
            self.last_active = time.monotonic()
            self.ready.set()
        elif kind == "progress":
            if (pending := self.pending.get(frame.progress.id)) and pending.progress:
                pending.progress(frame.progress.text[-65536:])
        elif kind is None:
            self.fail("it sent a frame of no known kind")

    def _greet(self, hello: pb.Hello) -> None:
        if hello.protocol != (ours := self._welcome.protocol):
            return self.fail(
                f"it speaks protocol {hello.protocol}, and the host {ours}. Update the older one."
            )
        self._greeted, self.client = True, hello.sdk
        self._send(pb.AttachResponse(welcome=self._welcome))


def _history_in(invocation: pb.Invocation) -> pb.History:
    if invocation.HasField("generate"):
        return invocation.generate.messages
    kind = EVENTS[invocation.event.WhichOneof("kind") or ""]
    history: pb.History = getattr(getattr(invocation.event, kind.name), kind.history_field or "")
    return history


def _checked_reply(reply: pb.Reply) -> pb.Reply:
    try:
        check_json(reply)
    except ValueError as error:
        return pb.Reply(failure=pb.Failure(message=f"in its reply, {error}"))
    return reply

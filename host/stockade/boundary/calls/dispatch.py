"""Takes an event through its hooks."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Protocol

import anyio
from google.protobuf.message import Message

from stockade.base.cause import current_cause
from stockade.base.errors import Refused, StockadeError
from stockade.base.hooks import E, Outcome
from stockade.base.settings import LimitSettings
from stockade.base.text import one_line
from stockade.boundary.calls import merge
from stockade.boundary.calls.attendance import Attendance
from stockade.boundary.calls.registry import Registry
from stockade.policy import declarations
from stockade.policy.declarations import EventKind
from stockade_protocol import pb

# The hooks of these events have no result, and so nothing that they could block.
_UNANSWERED = (pb.MERGE_OBSERVE, pb.MERGE_STREAM)


class Hooked(Protocol):
    """What dispatching an event needs of an extension."""

    name: str
    registry: Registry
    limits: LimitSettings
    attendance: Attendance | None  # Only an extension that the team requires has one.

    @property
    def running(self) -> bool: ...
    def allows(self, capability: str) -> bool: ...
    def require(self, capability: str) -> None: ...
    def blame(self, problem: str) -> None: ...
    async def restarted(self) -> None: ...
    async def invoke(
        self, invocation: pb.Invocation, *, history: Sequence[pb.Message] | None
    ) -> pb.Reply: ...


@dataclass
class Dispatch(Generic[E]):
    """One event on its way through the hooks. Hooks that may change it run first, and then the guards."""

    kind: EventKind
    outcome: Outcome[E]
    handle: str
    check: Callable[[Outcome[E]], None] | None
    settled: bool = False
    failure: Refused | None = None  # of a required extension's hook

    async def run(self, extensions: Sequence[Hooked], skip: Collection[str]) -> Outcome[E]:
        event = self.outcome.event
        hooked = [each for each in extensions if each.name not in skip and hooks_of(each, self.kind, event)]
        guards = []
        if self.kind.merge == pb.MERGE_VETO:
            changing = declarations.may_change(self.kind.name)
            guards = [each for each in hooked if not any(map(each.allows, changing))]
        only_guards = set(guards)
        for extension in hooked:
            if extension in only_guards:
                continue
            if self.settled and self.kind.merge == pb.MERGE_VETO:
                guards.append(extension)
            elif not self.settled and not self.outcome.blocked_by:
                await self._run_hooks(extension, final=False)
        if guards and not self.outcome.blocked_by:
            await self._run_guards(guards)
        if self.failure:
            raise self.failure
        if self.kind.name == "turn_start":
            await _check_observers(extensions)
        return self.outcome

    async def _run_guards(self, guards: Sequence[Hooked]) -> None:
        if len(guards) == 1:
            return await self._run_hooks(guards[0], final=True)
        # Guards run at once, each on a copy. The first in load order gives the reason, whichever is faster.
        copies = [replace(self) for _ in guards]
        async with anyio.create_task_group() as tasks:
            for copy, guard in zip(copies, guards, strict=True):
                tasks.start_soon(copy._run_hooks, guard, True)
        self.outcome = next((copy.outcome for copy in copies if copy.outcome.blocked_by), self.outcome)

    async def _run_hooks(self, extension: Hooked, final: bool) -> None:
        """Runs each of the extension's hooks. A `final` event can be blocked, but no longer changed."""
        # An extension cannot be kept waiting for itself.
        attends = extension.attendance and extension.name not in current_cause().extensions
        if attends and self.kind.merge != pb.MERGE_STREAM:
            await catch_up(extension)
        elif attends or self._fails_closed(extension):
            await extension.restarted()
        elif not extension.running:
            return
        for hook in hooks_of(extension, self.kind, self.outcome.event):
            try:
                await self._run_hook(extension, hook, final)
            except (StockadeError, ValueError) as error:
                problem = f"its {self.kind.name} hook failed: {one_line(str(error), 600)}"
                if self._fails_closed(extension):
                    self.outcome = replace(self.outcome, blocked_by=extension.name, reason=problem)
                    # Not every event can be blocked, so this ends whatever was waiting for the answer.
                    self.failure = None if self.kind.fails_closed else _stopped_by(extension, problem)
                elif extension.attendance:
                    extension.attendance.missed = problem
                extension.blame(problem)
            if self.outcome.blocked_by or (self.settled and self.kind.merge != pb.MERGE_VETO):
                return

    def _fails_closed(self, extension: Hooked) -> bool:
        return self.kind.fails_closed or (bool(extension.attendance) and self.kind.merge not in _UNANSWERED)

    async def _run_hook(self, extension: Hooked, hook: int, final: bool) -> None:
        kind, outcome = self.kind, self.outcome
        if not may_see(extension, kind, outcome.event):
            if self._fails_closed(extension):
                extension.require(declarations.fill(kind.seen_with[0], outcome.event))
            return
        invocation = invocation_for(extension, hook, kind, outcome.event, self.handle)
        reply = await extension.invoke(invocation, history=outcome.history if kind.history_field else None)
        if not reply.WhichOneof("kind"):
            return
        if not reply.HasField("event") or reply.event.WhichOneof("kind") not in (None, kind.name):
            raise ValueError(f"what it returned is not a result of {kind.name}")
        if not reply.event.WhichOneof("kind") or not getattr(reply.event, kind.name).ListFields():
            return
        if capability := declarations.lacking(reply.event, extension.allows, outcome.event):
            extension.require(capability)
        change = getattr(reply.event, kind.name)
        if (reason := merge.block_reason(change)) is not None:
            self.outcome = replace(outcome, blocked_by=extension.name, reason=one_line(reason, 2000))
        elif not self.settled:
            if final:
                raise ValueError("the other guards have seen the final call, so it can no longer change")
            changed = merge.merged(outcome, extension.name, kind.name, reply.event)
            if self.check:
                self.check(changed)
            self.outcome, self.settled = changed, kind.merge == pb.MERGE_FIRST or merge.settles(change)


async def _check_observers(extensions: Sequence[Hooked]) -> None:
    """A hook that only observes has nothing to block, so its failure stops the next request to the model."""
    for extension in extensions:
        if attendance := extension.attendance:
            await catch_up(extension)
            problem = attendance.missed
            # A run that waits for this one, as for a sub-agent, has to stop too.
            if len(current_cause().runs) <= 1:
                attendance.missed = ""
            if problem or not extension.running:
                raise _stopped_by(extension, problem or "it is no longer running")


async def catch_up(extension: Hooked) -> None:
    """Waits until a required extension is up, and has handled the streamed events so far."""
    if extension.attendance:
        await extension.restarted()
        if extension.name not in current_cause().extensions:
            await extension.attendance.caught_up(extension.limits.hook_seconds)


def _stopped_by(extension: Hooked, problem: str) -> Refused:
    return Refused(f"The team's policy requires {extension.name}, and {problem}")


def hooks_of(extension: Hooked, kind: EventKind, event: Message) -> list[int]:
    return extension.registry.hooks(kind.name, getattr(event, "tool_name", ""))


def may_see(extension: Hooked, kind: EventKind, event: Message) -> bool:
    return not kind.seen_with or any(
        extension.allows(declarations.fill(each, event)) for each in kind.seen_with
    )


def invocation_for(
    extension: Hooked, hook: int, kind: EventKind, event: Message, handle: str
) -> pb.Invocation:
    invocation = pb.Invocation(registration_id=hook, session=handle)
    copy = getattr(invocation.event, kind.name)
    copy.CopyFrom(event)
    declarations.withhold(copy, extension.allows)
    return invocation

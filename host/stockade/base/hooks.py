"""All that the loop knows of extensions."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from google.protobuf.message import Message

from stockade.base.tool import Tool
from stockade_protocol import pb

E = TypeVar("E", bound=Message)


@dataclass
class Outcome(Generic[E]):
    """An event after its hooks."""

    event: E
    history: Sequence[pb.Message] = ()
    # The changes, merged. Those to fields that the event has are also made there.
    result: pb.EventResult = field(default_factory=pb.EventResult)
    # Each change, with the extension that made it.
    changes: list[tuple[str, pb.EventResult]] = field(default_factory=list)
    blocked_by: str = ""
    reason: str = ""

    @property
    def changed_by(self) -> list[str]:
        return list(dict.fromkeys(extension for extension, _ in self.changes))


class Hooks(Protocol):
    async def emit(
        self,
        event: E,
        handle: str = "",
        *,
        history: Sequence[pb.Message] = (),
        check: Callable[[Outcome[E]], None] | None = None,
        skip: Collection[str] = (),
    ) -> Outcome[E]:
        """Runs the event's hooks by its merge rule, and leaves `event` itself as it was.

        `history` fills the event's History field. `check` sees each change before it counts, and
        refuses it with ValueError. `skip` names extensions that are not told.
        """

    def publish(self, event: Message, handle: str = "") -> None:
        """Queues a streamed event for its observers."""

    def listens(self, kind: type[Message], tool_name: str = "") -> bool: ...

    def required_rewriter(self, kind: type[Message]) -> str:
        """The name of an extension that the team requires, and that may change this event. Or nothing."""

    def tools(self, built_in: Sequence[Tool]) -> dict[str, Tool]:
        """These and the extensions' tools, by the names that the model sees."""

    def modes(self) -> dict[str, pb.Mode]: ...

    def profiles(self) -> dict[str, pb.Profile]: ...

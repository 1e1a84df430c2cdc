"""The one stream of events that every front end draws."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from google.protobuf.message import Message

from stockade.base.errors import StockadeError
from stockade_protocol import pb

# The tool name under which the user's own `!` commands appear in events. No tool can have it.
USER_SHELL = "!"


@dataclass(frozen=True)
class Notice:
    """Something that the user should know, from the host or from the named extension."""

    text: str
    level: Literal["debug", "info", "warning", "error"] = "info"
    extension: str = ""
    syntax: str = ""  # "diff" if the text is one


@dataclass(frozen=True)
class Surface:
    """An extension's status or widget. With no lines, it is cleared."""

    extension: str
    place: str
    key: str
    lines: tuple[str, ...]


@dataclass(frozen=True)
class RegistrationsChanged:
    """What the extension offers may be different now, so a front end that lists it should look again."""

    extension: str


@dataclass(frozen=True)
class RunResult:
    """How a run ended. One is published for every run, whoever asked for it."""

    stop_reason: pb.StopReason
    text: str = ""  # the answer
    usage: pb.Usage = field(default_factory=pb.Usage)
    error: StockadeError | None = None
    recorded: bool = False  # whether the session itself says that the run failed or was stopped


@dataclass(frozen=True)
class PromptReturned:
    """A prompt that goes back to the user to edit: it was withdrawn, or the session went back to before it.

    Hooks may have rewritten it, so a front end must never run its text as a command.
    """

    message: pb.Message


# A Message is one of the protocol's events, as it stands after the hooks. All text is untrusted.
Event = Message | Notice | Surface | RegistrationsChanged | RunResult | PromptReturned
# Called with the id of the session concerned, if there is one. It must not block or raise.
Listener = Callable[[Event, str], None]


class EventStream:
    def __init__(self) -> None:
        self._listeners: list[Listener] = []

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def publish(self, event: Event, session_id: str = "") -> None:
        for listener in tuple(self._listeners):
            listener(event, session_id)

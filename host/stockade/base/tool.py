"""A tool as the loop sees it, whoever provides it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from stockade.base.errors import Refused, StockadeError
from stockade.base.settings import ToolApproval
from stockade_protocol import pb


class ToolError(StockadeError):
    """The tool failed. The message goes back to the model."""


class ToolRefused(ToolError, Refused):
    """The call reaches for what policy keeps from tools, which the audit log records."""


@dataclass(frozen=True)
class Preview:
    """What the user is asked to approve."""

    text: str
    syntax: str


@dataclass(frozen=True)
class Call:
    """A call whose input has passed the tool's schema."""

    id: str
    input: dict[str, Any]
    session_id: str = ""
    progress: Callable[[str], None] = lambda text: None
    handle: str = ""  # names the session to extensions
    # The conversation that the model had when it made the call. None if a program made the call.
    history: Sequence[pb.Message] | None = None
    # What the user was shown, if they were asked about the call.
    approved: Preview | None = None
    # It was let through without a question because it seems only to read, and must be held to that.
    looks_only: bool = False
    # The extensions that made or rewrote the call. None of them may approve a call that this one makes.
    authors: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Tool:
    spec: pb.ToolSpec
    run: Callable[[Call], Awaitable[pb.ToolResult]]
    approval: ToolApproval  # the default, which settings override
    extension: str | None = None
    preview: Callable[[Call], Awaitable[Preview]] | None = None  # without one, the input is shown
    # Gives the reason, if there is one, that a call must be asked about whatever the rules allow.
    # Raises Refused if no call can run.
    must_ask: Callable[[], Awaitable[str | None]] | None = None
    # The same, where the reason lies in the call's input.
    must_ask_about: Callable[[Call], Awaitable[str | None]] | None = None

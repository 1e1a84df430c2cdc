"""The browser's tabs, and the prompts that go back into their editors."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import anyio

from stockade.agent.prompts import Prompt
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.frontends.web.desk import WebDesk


@dataclass(eq=False)
class Tab:
    """One connection, and the desk that it shows."""

    desk: "WebDesk"
    connected: bool = True
    change: anyio.Event = field(default_factory=anyio.Event)

    def wake(self) -> None:
        self.change.set()
        self.change = anyio.Event()

    def shows(self, session_id: str) -> bool:
        return self.connected and self.desk.session_id == session_id


# The tab whose request is being served, also in the work that the request starts.
acting = ContextVar[Tab]("acting")


class Returns:
    """Holds each prompt that the host gives back, until the tab in which it was typed takes it."""

    def __init__(self) -> None:
        self._typed: list[tuple[Prompt, Tab]] = []
        self._waiting: list[tuple[str, pb.Message, Tab | None]] = []

    def note_typed(self, prompt: Prompt) -> None:
        self._typed = [*(each for each in self._typed if not each[0].done.is_set()), (prompt, acting.get())]

    def add(self, session_id: str, message: pb.Message) -> None:
        """One that was not waiting in a queue, such as after an undo, goes to the tab that asked for it."""
        owner = next((tab for prompt, tab in self._typed if prompt.message is message), acting.get(None))
        self._waiting.append((session_id, message, owner))

    def waiting_for(self, tab: Tab) -> list[pb.Message]:
        """If its own tab has closed or gone elsewhere, a prompt is for any tab that shows its session."""
        return [
            message
            for session_id, message, owner in self._waiting
            if tab.shows(session_id) and (owner is tab or not (owner and owner.shows(session_id)))
        ]

    def take(self, tab: Tab) -> list[pb.Message]:
        taken = self.waiting_for(tab)
        self._waiting = [each for each in self._waiting if not any(each[1] is one for one in taken)]
        return taken

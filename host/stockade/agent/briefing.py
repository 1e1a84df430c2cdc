"""Tells the model the date and the project's instructions, without changing what it has been sent.

A change to the system prompt empties the provider's cache and voids Claude's earlier thinking. So the system
prompt keeps the date and the instructions that the session began with, and each change follows as a message.
"""

from collections import defaultdict
from collections.abc import Callable

from stockade.base.content import text_block
from stockade.sessions import conversation
from stockade.sessions.session import Session
from stockade_protocol import pb

# The topic of the date. Every other topic is the path of a file of instructions.
DATE = "\0date"


class Briefing:
    """What one session's model has been told on each topic, and what is true now."""

    def __init__(self, session: Session, scrub: Callable[[str], str]) -> None:
        self._session, self._scrub = session, scrub
        self._opening: dict[str, str] = {}
        # Each is a topic, its new text, and the id of the message that it follows.
        self._changes: list[list[str]] = []
        self._now: dict[str, str] = {}

    def opening(self, now: dict[str, str]) -> dict[str, str]:
        """Takes each topic's present text, and returns the texts for the system prompt."""
        self._now = now
        self._opening, self._changes = self._session.prefix_part("briefing") or ({}, [])
        # Instructions that are gone, or that a hook has withheld, cannot be taken back by adding a message.
        withdrawn = {*self._opening, *(topic for topic, _, _ in self._changes)} - now.keys()
        if withdrawn or not self._opening or not self._session.messages:
            self._opening, self._changes = now, []
            self._keep()
        return {topic: self._scrub(text) for topic, text in self._opening.items()}

    def with_changes(self, messages: list[pb.Message]) -> list[pb.Message]:
        """Adds each change where the model first saw it. If that place has gone, it moves to the end."""
        if not self._changes and self._now == self._opening:
            return messages
        ids = {"", *(message.id for message in messages)}
        placed = [change for change in self._changes if change[2] in ids]
        told = self._opening | {topic: text for topic, text, _ in placed}
        end = conversation.end_before_prompt(messages)
        if new := [[topic, text, end] for topic, text in self._now.items() if told.get(topic) != text]:
            self._changes = placed = placed + new
            self._keep()
        following = defaultdict(list)
        for topic, text, after in placed:
            words = f"The instructions from {topic} are now these, in place of any earlier ones:\n\n{text}"
            content = [text_block(f"The date is now {text}." if topic == DATE else self._scrub(words))]
            following[after].append(pb.Message(role=pb.ROLE_USER, content=content, custom_type="briefing"))
        return conversation.inserted(messages, following)

    def _keep(self) -> None:
        self._session.keep_prefix_part("briefing", [self._opening, self._changes])

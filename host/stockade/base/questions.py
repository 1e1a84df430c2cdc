"""The one way that the host asks the user anything. Each front end implements `Asker`."""

from dataclasses import dataclass
from typing import Literal, Protocol

# The host's own questions, then the dialogs that it shows for an extension.
Kind = Literal[
    "approval", "grant", "host", "trust", "unprotected", "protected", "select", "confirm", "input", "editor"
]


@dataclass(frozen=True)
class Choice:
    id: str
    label: str
    takes_text: bool = False


@dataclass(frozen=True, kw_only=True)
class Question:
    """All of its text is untrusted: a front end shows it inert, and shows the subject whole."""

    kind: Kind
    title: str
    subject: str = ""  # the command, diff or list that is being decided
    syntax: str = ""  # the subject's language: bash, diff or json
    notes: tuple[str, ...] = ()
    choices: tuple[Choice, ...] = ()  # with none, the answer is free text
    text: str = ""  # what a text field starts with
    chosen: str = ""  # in a list, the id of the choice that is selected at first
    extension: str | None = None  # set for dialogs alone, which must not look like the host's questions
    tool_call_id: str = ""
    task: str = ""  # the name of the task that it comes from, if it comes from one
    session_id: str = ""  # empty only for the question about trust, which comes before any session


@dataclass(frozen=True)
class Answer:
    choice: str = ""
    text: str = ""


class Asker(Protocol):
    @property
    def interactive(self) -> bool:
        """Whether anybody is there to ask."""

    async def ask(self, question: Question) -> Answer | None:
        """None if the question was dismissed. Calls may overlap, and cancelling one withdraws it."""


class Unattended:
    """Never waits."""

    interactive = False

    async def ask(self, question: Question) -> Answer | None:
        return None

"""Holds the open questions, which outlast any connection."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

import anyio

from stockade.base.errors import UsageError
from stockade.base.questions import Answer, Question
from stockade.base.text import inert
from stockade.frontends.json_shapes import Record

_REFUSALS = ("no", "never", "reason")


@dataclass
class _Open:
    question: Question
    done: anyio.Event = field(default_factory=anyio.Event)
    answer: Answer | None = None


class WebAsker:
    interactive = True

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._open: dict[str, _Open] = {}

    async def ask(self, question: Question) -> Answer | None:
        key = secrets.token_hex(8)
        waiting = self._open[key] = _Open(question)
        self._changed()
        try:
            await waiting.done.wait()
        finally:
            self._open.pop(key, None)
            self._changed()
        return waiting.answer

    def first(self) -> Record | None:
        """The one to show. No extension's dialog comes before a question of the host's."""
        if not self._open:
            return None
        key = min(self._open, key=lambda each: bool(self._open[each].question.extension))
        question = self._open[key].question
        return {
            "id": key,
            "kind": question.kind,
            "title": inert(question.title),
            "subject": inert(question.subject),
            "syntax": question.syntax,
            "notes": [inert(note) for note in question.notes],
            "choices": [
                {"label": inert(each.label), "takesText": each.takes_text, "refuses": each.id in _REFUSALS}
                for each in question.choices
            ],
            "text": question.text,
            "extension": question.extension or "",
        }

    def answer(self, key: str, choice: int | None, text: str | None) -> Question:
        """With neither a choice nor a text, it is dismissed."""
        if not (waiting := self._open.get(key)):
            raise UsageError("That question is no longer open.")
        choices = waiting.question.choices
        if choice is not None and 0 <= choice < len(choices):
            waiting.answer = Answer(choices[choice].id, text or "")
        elif choice is not None or (choices and text is not None):
            raise UsageError("That is not one of the choices.")
        elif text is not None:
            waiting.answer = Answer(text=text)
        self._open.pop(key).done.set()
        return waiting.question

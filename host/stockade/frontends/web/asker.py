"""Holds the open questions, which outlast any connection."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import anyio

from stockade.base.errors import UsageError
from stockade.base.questions import Answer, Choice, Question
from stockade.base.text import inert
from stockade.frontends.json_shapes import Record

_APART = Choice("apart", "Decide one by one")
_REFUSALS = ("no", "never", "reason", "cancel", _APART.id)


@dataclass
class _Open:
    question: Question
    done: anyio.Event = field(default_factory=anyio.Event)
    answer: Answer | None = None
    apart: bool = False  # whether the user wants to see it by itself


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

    @property
    def waiting(self) -> bool:
        return bool(self._open)

    def first(self) -> Record | None:
        """The one to show. No extension's dialog comes before a question of the host's.

        Grants that wait together are shown as one question, whose id names them all.
        """
        if not self._open:
            return None
        key = min(self._open, key=lambda each: bool(self._open[each].question.extension))
        question = self._open[key].question
        keys = [key, *(each for each in self._open if each != key and self._go_together(key, each))]
        if len(keys) > 1:
            question = _joined([self._open[each].question for each in keys])
        return {
            "id": "+".join(keys),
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
        """Answers just the questions that `key` names. With neither a choice nor a text, dismisses them."""
        keys = list(dict.fromkeys(key.split("+")))
        if not all(each in self._open for each in keys):
            raise UsageError("That question is no longer open.")
        waiting = [self._open[each] for each in keys]
        question = _joined([each.question for each in waiting]) if len(keys) > 1 else waiting[0].question
        answer = _answer_to(question, choice, text)
        for name, each in zip(keys, waiting, strict=True):
            if len(keys) > 1 and answer and answer.choice == _APART.id:
                each.apart = True
            else:
                each.answer = answer
                self._open.pop(name).done.set()
        return question

    def _go_together(self, one: str, other: str) -> bool:
        pair = self._open[one], self._open[other]
        plain = all(
            each.question.kind == "grant" and not (each.apart or each.question.syntax) for each in pair
        )
        return plain and pair[0].question.choices == pair[1].question.choices


def _joined(questions: Sequence[Question]) -> Question:
    """Every word of each goes into the subject, which must be scrolled to its end before it is allowed."""
    parts = ("\n  ".join([each.title, *each.subject.splitlines(), *each.notes]) for each in questions)
    leaking = sum(any(note.startswith("Warning") for note in each.notes) for each in questions)
    return Question(
        kind="grant",
        title=f"Allow these {len(questions)} extensions to do this?",
        subject="\n\n".join(parts),
        notes=(f"Warning: for {leaking} of them, this opens a way out of the sandbox.",) * bool(leaking),
        choices=(*questions[0].choices, _APART),
    )


def _answer_to(question: Question, choice: int | None, text: str | None) -> Answer | None:
    if choice is not None and 0 <= choice < len(question.choices):
        return Answer(question.choices[choice].id, text or "")
    if choice is not None or (question.choices and text is not None):
        raise UsageError("That is not one of the choices.")
    return None if text is None else Answer(text=text)

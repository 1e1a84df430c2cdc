"""The questions that extensions put to the user. The host's own never come this way (promise 5)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import anyio

from stockade.agent.agent import Agent
from stockade.agent.environment import Feature
from stockade.base.errors import UsageError
from stockade.base.hooks import Hooks, Outcome
from stockade.base.questions import Asker, Choice, Question
from stockade.base.text import inert, one_line
from stockade_protocol import pb

_MAX_OPTIONS = 1000
_MAX_CHARACTERS = 256_000


@dataclass(eq=False)
class _Open:
    agent: Agent
    options: Sequence[str]
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    answer: str | None = None


class Dialogs(Feature):
    def __init__(self, asker: Asker, hooks: Hooks) -> None:
        self._asker, self._hooks = asker, hooks
        self._open: list[_Open] = []

    async def show(
        self,
        extension: str,
        kind: Literal["select", "confirm", "input", "editor"],
        title: str,
        *,
        options: Sequence[str] = (),
        message: str = "",
        text: str = "",
    ) -> str | None:
        """The option that was chosen or, with no options, the text. None if there is no answer."""
        _check_size(options, title, message, text)
        question = Question(
            kind=kind,
            title=inert(title),
            subject=inert(message),
            choices=tuple(Choice(option, one_line(option)) for option in dict.fromkeys(options)),
            text=inert(text),
            extension=extension,
        )
        self._hooks.publish(pb.DialogEvent(open=True, kind=kind, title=question.title))
        try:
            answer = await self._asker.ask(question)
        finally:
            self._hooks.publish(pb.DialogEvent(open=False, kind=kind, title=question.title))
        if answer and options:
            return answer.choice if answer.choice in options else None
        return answer.text if answer else None

    async def ask(self, agent: Agent, extension: str, text: str, options: Sequence[str]) -> str | None:
        """A question that other extensions may see and answer."""
        _check_size(options, text)

        def check_early(outcome: Outcome[pb.QuestionAskedEvent]) -> None:
            _check_answer(outcome.result.question_asked.answer, options)

        event = pb.QuestionAskedEvent(text=text, options=options, asker=extension)
        asked, question = await agent.emit(event, check=check_early), _Open(agent, options)
        if asked.changes:
            question.answer = asked.result.question_asked.answer
        else:
            self._open.append(question)
            try:
                with question.scope:
                    kind: Literal["select", "input"] = "select" if options else "input"
                    question.answer = await self.show(extension, kind, text, options=options)
            finally:
                self._open.remove(question)
        if question.answer is None:
            return None
        answered = pb.QuestionAnsweredEvent(text=text, answer=question.answer, asker=extension)
        return (
            await agent.emit(answered, check=lambda to: _check_answer(to.event.answer, options))
        ).event.answer

    def answer(self, agent: Agent, text: str) -> bool:
        """Answers the session's oldest question from `ask`. False if none is open."""
        for question in self._open:
            if question.agent is agent and question.answer is None:
                _check_answer(text, question.options)
                question.answer = text
                question.scope.cancel()
                return True
        return False


def _check_size(options: Sequence[str], *texts: str) -> None:
    if len(options) > _MAX_OPTIONS or sum(map(len, (*options, *texts))) > _MAX_CHARACTERS:
        raise UsageError(
            f"A dialog can hold {_MAX_OPTIONS} options and {_MAX_CHARACTERS:,} characters at most."
        )


def _check_answer(answer: str, options: Sequence[str]) -> None:
    if options and answer not in options:
        raise ValueError(f"'{one_line(answer, 80)}' is not one of the question's options")

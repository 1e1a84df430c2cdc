"""The model and the user of a test: each follows a script, and remembers what it was sent."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any

from pydantic import BaseModel, ConfigDict

from stockade.base.content import text_block, text_of, to_json
from stockade.base.questions import Answer, Question
from stockade.models import ModelError, Request, Watcher
from stockade_protocol import pb

MODEL = "scripted/model"


class ScriptedCall(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tool: str
    input: dict[str, Any] = {}


Reply = str | ScriptedCall | list[str | ScriptedCall]


@dataclass(frozen=True)
class SentMessage:
    role: str  # user, assistant or tool
    text: str
    tool_name: str
    is_error: bool


@dataclass(frozen=True)
class SentRequest:
    system: str
    messages: list[SentMessage]
    tools: list[str]


@dataclass(frozen=True)
class Asked:
    kind: str
    title: str
    subject: str
    choices: list[str]


class ScriptedModel:
    def __init__(self, replies: Iterable[Reply], complain: Callable[[str], None]) -> None:
        self._replies, self._complain, self._ids = deque(replies), complain, count(1)
        self.requests: list[SentRequest] = []

    async def generate(self, request: Request, reply: pb.Message, watcher: Watcher) -> None:
        messages = [
            SentMessage(_role(each), text_of(each.content), each.tool_name, each.is_error)
            for each in request.messages
        ]
        self.requests.append(SentRequest(request.system, messages, [tool.name for tool in request.tools]))
        if not self._replies:
            problem = f"The script has no reply for model call {len(self.requests)}. Add one to `model`."
            self._complain(problem)
            raise ModelError(problem)
        step = self._replies.popleft()
        reply.role, reply.model, reply.stop_reason = pb.ROLE_ASSISTANT, request.model, pb.STOP_REASON_STOP
        for part in step if isinstance(step, list) else [step]:
            if isinstance(part, str):
                reply.content.append(text_block(part))
                watcher.delta(pb.Delta(text=reply.content[-1].text))
            else:
                reply.stop_reason, arguments = pb.STOP_REASON_TOOL_USE, to_json(part.input).text
                call = pb.ToolCall(id=f"call-{next(self._ids)}", name=part.tool, arguments=arguments)
                reply.content.add(tool_call=call)

    async def info(self, model: str) -> pb.ModelInfo:
        return pb.ModelInfo(id=model)


class ScriptedUser:
    """With `answers` None, nobody is there."""

    def __init__(self, answers: Iterable[str | None] | None, complain: Callable[[str], None]) -> None:
        self.interactive = answers is not None
        self._answers, self._complain = deque(answers or ()), complain
        self.questions: list[Asked] = []

    async def ask(self, question: Question) -> Answer | None:
        if question.kind == "grant":
            return None  # the test has chosen the grants
        choices = [choice.id for choice in question.choices]
        self.questions.append(Asked(question.kind, question.title, question.subject, choices))
        if not self._answers:
            if self.interactive:
                self._complain(f"The script has no answer for {question.title!r}. Add one to `answers`.")
            return None
        answer = self._answers.popleft()
        if answer is None:
            return None
        if not choices:
            return Answer(text=answer)
        if answer not in choices:
            self._complain(f"{answer!r} does not answer {question.title!r}. Its choices are {choices}.")
            return None
        return Answer(answer)


def _role(message: pb.Message) -> str:
    return pb.Role.Name(message.role).removeprefix("ROLE_").lower()

"""Puts questions to the client. The host's own and an extension's are different records (promise 5)."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

import anyio
from pydantic import BaseModel, ConfigDict

from stockade.base.errors import UsageError
from stockade.base.questions import Answer, Question
from stockade.base.text import inert, one_line
from stockade.frontends.json_events import ui_request
from stockade.frontends.json_shapes import Record, present
from stockade.frontends.validation import validated


class _Response(BaseModel):
    model_config = ConfigDict(strict=True)

    id: str
    cancelled: bool = False
    value: str | None = None
    confirmed: bool | None = None
    choice: str | None = None
    text: str = ""


@dataclass
class _Open:
    question: Question
    done: anyio.Event = field(default_factory=anyio.Event)
    answer: Answer | None = None


class RpcAsker:
    def __init__(self, send: Callable[[Record], None]) -> None:
        self.interactive = True
        self._send = send
        self._open: dict[str, _Open] = {}

    async def ask(self, question: Question) -> Answer | None:
        if not self.interactive:
            return None
        request = _dialog(question, question.extension) if question.extension else _host_request(question)
        waiting = self._open[request["id"]] = _Open(question)
        self._send(request)
        try:
            await waiting.done.wait()
        finally:
            if self._open.pop(request["id"], None):
                self._send({"type": "request_withdrawn", "id": request["id"]})
        return waiting.answer

    def take(self, record: Record) -> bool:
        """False if the record is not an answer. Raises UsageError, and keeps waiting, for a bad one."""
        if (kind := record.get("type")) not in ("extension_ui_response", "host_response"):
            return False
        response = validated(_Response, record)
        if not (waiting := self._open.get(response.id)):
            raise UsageError(f"No request with the id {one_line(response.id, 40)} is open.")
        expected = "extension_ui_response" if waiting.question.extension else "host_response"
        if kind != expected:
            raise UsageError(f"That request is answered by {expected}.")
        waiting.answer = None if response.cancelled else _answer(waiting.question, response)
        self._open.pop(response.id).done.set()
        return True

    def close(self) -> None:
        self.interactive = False
        for waiting in self._open.values():
            waiting.done.set()


def _host_request(question: Question) -> Record:
    return {
        "type": "host_request",
        "id": secrets.token_hex(8),
        "kind": question.kind,
        "title": inert(question.title),
        "subject": inert(question.subject),
        "syntax": question.syntax,
        "notes": [inert(note) for note in question.notes],
        "choices": [
            {"id": each.id, "label": inert(each.label), "takesText": each.takes_text}
            for each in question.choices
        ],
        **present(toolCallId=question.tool_call_id, task=question.task),
    }


def _dialog(question: Question, extension: str) -> Record:
    fields: dict[str, Record] = {
        "select": {"options": [inert(each.id) for each in question.choices]},
        "confirm": {"message": question.subject},
        "input": {"placeholder": question.text},
        "editor": {"prefill": question.text},
    }
    # In the title too, for clients that know nothing of the field.
    title = f"[{extension}] {question.title}"
    return ui_request(question.kind, extension, title=title, **fields[question.kind])


def _answer(question: Question, response: _Response) -> Answer:
    if question.extension and question.kind == "confirm":
        if response.confirmed is None:
            raise UsageError("Give confirmed or cancelled.")
        return Answer("yes" if response.confirmed else "no")
    name, given = ("value", response.value) if question.extension else ("choice", response.choice)
    if not question.choices:
        if question.extension and given is None:
            raise UsageError("Give value or cancelled.")
        return Answer(text=given or response.text)
    offered = {inert(each.id): each.id for each in question.choices}
    if given not in offered:
        raise UsageError(f"Give cancelled, or as {name} one of: {one_line(', '.join(offered), 400)}.")
    return Answer(offered[given], response.text)

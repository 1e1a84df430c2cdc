"""Puts questions to the editor: as permission requests, or as forms where the answer is text."""

import secrets
from collections.abc import Callable
from typing import Any

import anyio
from acp import RequestError
from acp.connection import Connection

from stockade.base.questions import Answer, Question
from stockade.base.text import one_line
from stockade.frontends.acp import calls
from stockade.frontends.acp.updates import Updates
from stockade.frontends.stdio import Record

# An editor draws an option by its kind, and may answer by it. Any other choice allows once.
_KINDS = {"no": "reject_once", "never": "reject_always"}
_KINDS |= dict.fromkeys(("run", "always", "edit", "autonomous"), "allow_always")
_DISMISS = {"optionId": "dismiss", "name": "Dismiss", "kind": "reject_once"}


class EditorAsker:
    """Editors show a question only within a conversation, so the first ones wait for `release`."""

    interactive = True

    def __init__(
        self, editor: Connection, updates: Updates, has_forms: bool, on_hold: Callable[[], None]
    ) -> None:
        self.holding = False
        self._editor, self._updates, self._has_forms, self._on_hold = editor, updates, has_forms, on_hold
        self._released = anyio.Event()

    def release(self) -> None:
        self.holding = False
        self._released.set()

    async def ask(self, question: Question) -> Answer | None:
        if not self._released.is_set():
            self.holding = True
            self._on_hold()
            await self._released.wait()
        return await (self._choose(question) if question.choices else self._fill_in(question))

    async def _choose(self, question: Question) -> Answer | None:
        of_a_call = question.kind == "approval"
        call: Record = {
            "toolCallId": (of_a_call and question.tool_call_id) or f"question-{secrets.token_hex(6)}",
            "title": _title(question),
            "status": "pending",
            "content": self._content(question),
        }
        if not of_a_call:
            self._updates.send("tool_call", kind="other", **call)
        choices, options = _options(question)
        chosen = None
        try:
            match await self._request("session/request_permission", toolCall=call, options=options):
                case {"outcome": {"outcome": "selected", "optionId": str(option)}}:
                    chosen = choices.get(option)
        finally:
            status = "in_progress" if of_a_call else "failed" if chosen is None else "completed"
            self._updates.send("tool_call_update", toolCallId=call["toolCallId"], status=status)
        return None if chosen is None else Answer(chosen)

    async def _fill_in(self, question: Question) -> Answer | None:
        if not self._has_forms:
            self._updates.notice(
                f"This editor cannot ask for text, so this was dismissed: {_title(question)}"
            )
            return None
        field = {"type": "string", "title": "Answer", "default": question.text}
        form = {"type": "object", "properties": {"text": field}, "required": ["text"]}
        asked = {"mode": "form", "message": _title(question), "requestedSchema": form}
        match await self._request("elicitation/create", **asked):
            case {"action": "accept", "content": {"text": str(text)}}:
                return Answer(text=text)
        return None

    async def _request(self, method: str, **params: Any) -> Any:
        try:
            return await self._editor.send_request(method, {"sessionId": self._updates.session_id, **params})
        except (RequestError, ConnectionError):
            return None

    def _content(self, question: Question) -> list[Record]:
        is_diff = question.syntax == "diff"
        shown = calls.diffs(question.subject, self._updates.workspace) if is_diff else []
        if question.subject and not shown:
            shown = [calls.verbatim(question.subject, question.syntax)]
        notes = question.notes
        if question.extension:
            notes = (f"This is a question from the extension {question.extension}. It approves nothing.",)
        return [*shown, calls.verbatim("\n".join(notes))] if notes else shown


def _title(question: Question) -> str:
    if question.extension:
        return calls.title(f"The extension {question.extension} asks: {one_line(question.title, 1000)}")
    command = f" {one_line(question.subject)}" if question.syntax == "bash" else ""
    return calls.title(one_line(question.title, 1000) + command)


def _options(question: Question) -> tuple[dict[str, str], list[Record]]:
    """Each option's choice by its id, and the options."""
    offered = [each for each in question.choices if not each.takes_text]
    if question.extension or question.kind == "select":
        mark = f"[{question.extension}] " if question.extension else ""
        options = [
            {"optionId": f"option-{at}", "name": mark + one_line(each.label), "kind": "allow_once"}
            for at, each in enumerate(offered)
        ]
        return {f"option-{at}": each.id for at, each in enumerate(offered)}, [*options, _DISMISS]
    options = [
        {"optionId": each.id, "name": each.label, "kind": _KINDS.get(each.id, "allow_once")}
        for each in offered
    ]
    return {each.id: each.id for each in offered}, options

"""Asks the MCP client's user to approve a call, if the client can show a form."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from stockade.base.questions import Answer, Question
from stockade.base.text import inert, one_line

_FIELD = "answer"
_MAX_PUT_OFF = 100


class InputNeeded(Exception):
    """Since 2026-07-28 a server asks nothing: it returns its question, and the client calls again."""

    def __init__(self, result: types.InputRequiredResult) -> None:
        self.result = result


@dataclass(frozen=True)
class _Request:
    context: ServerRequestContext[Any]
    asked: Question | None  # in the earlier round of this call
    response: object


_request: ContextVar[_Request | None] = ContextVar("request", default=None)


class ClientAsker:
    """There is somebody to ask only while a client's own call is being admitted."""

    def __init__(self) -> None:
        self._put_off: dict[str, Question] = {}

    @property
    def interactive(self) -> bool:
        request = _request.get()
        offered = request and request.context.session.client_capabilities
        forms = offered.elicitation if offered else None
        # A client that names no kind of elicitation has forms.
        return forms is not None and (forms.form is not None or forms.url is None)

    @contextmanager
    def answering(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> Iterator[str]:
        """Gives the id for the call."""
        asked = self._put_off.pop(params.request_state or "", None)
        token = _request.set(_Request(context, asked, (params.input_responses or {}).get(_FIELD)))
        try:
            yield asked.tool_call_id if asked else f"mcp-{secrets.token_hex(6)}"
        finally:
            _request.reset(token)

    async def ask(self, question: Question) -> Answer | None:
        if not (request := _request.get()) or not self.interactive or question.kind != "approval":
            return None
        choices = {each.label: each.id for each in question.choices if not each.takes_text}
        lines = [one_line(question.title), inert(question.subject), *map(one_line, question.notes)]
        field = {"type": "string", "title": "Your answer", "enum": list(choices)}
        form = types.ElicitRequestFormParams(
            message="\n\n".join(lines),
            requested_schema={"type": "object", "properties": {_FIELD: field}, "required": [_FIELD]},
        )
        match await self._elicit(request, question, form):
            case types.ElicitResult(action="accept", content={"answer": str(label)}) if label in choices:
                return Answer(choices[label])
        return None

    async def _elicit(
        self, request: _Request, question: Question, form: types.ElicitRequestFormParams
    ) -> object:
        context = request.context
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            try:
                return await context.session.elicit_form(
                    form.message, form.requested_schema, context.request_id
                )
            except (MCPError, ValueError):
                return None
        # An answer counts once, and only for the very call that was shown (promise 5).
        if request.asked == question:
            return request.response
        if len(self._put_off) >= _MAX_PUT_OFF:
            del self._put_off[next(iter(self._put_off))]
        self._put_off[state := secrets.token_hex(16)] = question
        requests: types.InputRequests = {_FIELD: types.ElicitRequest(params=form)}
        raise InputNeeded(types.InputRequiredResult(input_requests=requests, request_state=state))

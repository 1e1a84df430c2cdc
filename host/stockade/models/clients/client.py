"""What all clients share: the steps of an attempt, from the conversation to the finished reply."""

import base64
import json
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import anyio
import httpx
from httpx_sse import EventSource

from stockade.base.content import tool_calls
from stockade.base.errors import UsageError
from stockade.base.text import one_line
from stockade.models.catalogue import ModelListing
from stockade.models.clients import discovery
from stockade.models.clients.fitting import Fitted, fit_request
from stockade.models.connections import Connections
from stockade.models.draft import Draft
from stockade.models.failures import CutShort, PartRefused, Reported, explain
from stockade.models.history import Dialect, Json, WireTranscript, WireTranscripts, encode
from stockade.models.interface import ModelError, Request, Watcher
from stockade.models.retry import Transient
from stockade.models.rounds import PORTABLE_ID, Round
from stockade.models.routes import Route, base_variables, key_variables
from stockade.models.transport import Exchange
from stockade_protocol import pb

# How long a server may take over anything but a model call.
_QUESTION_SECONDS = 5


@dataclass(frozen=True)
class Endings:
    """A provider's words for why a reply ended. Any other word is a failure."""

    complete: tuple[str, ...]
    out_of_tokens: tuple[str, ...]
    worth_retrying: tuple[str, ...] = ()


class Client(ABC):
    """Calls one model in its provider's wire format. A subclass translates to and from that format."""

    endings: ClassVar[Endings]
    # The field of the request that holds the conversation.
    conversation_field: ClassVar[str] = "messages"

    def __init__(self, route: Route, connections: Connections, key: str | None, token: str | None) -> None:
        """`token` is a bearer token, for a provider that takes one in place of its usual key."""
        self.route, self.key, self.token = route, key, token
        self._connections = connections

    @abstractmethod
    def convert(self, round_: Round) -> list[Json]:
        """One round, as the provider's messages."""

    @abstractmethod
    def path(self, stream: bool) -> str:
        """Where to send a model call, below the API's address."""

    @abstractmethod
    def fields(self, call: Fitted) -> Json:
        """The body of the request, less the conversation."""

    @abstractmethod
    def read_event(self, event: Json, draft: Draft) -> None:
        """Adds one event of a stream to the draft."""

    @abstractmethod
    def usage(self, counts: Json) -> pb.Usage:
        """Translates `Draft.usage`."""

    def read_whole(self, answer: Json, draft: Draft) -> None:
        """Fills the draft from an answer that was not streamed."""
        self.read_event(answer, draft)

    def conversation(self, call: Fitted, transcript: WireTranscript) -> list[bytes]:
        """The messages to send, each as JSON."""
        return transcript.items

    def headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.key}"} if self.key else {}

    def id_pattern(self) -> re.Pattern[str] | None:
        """The call ids that the provider accepts, if it does not accept all that its model writes."""
        return PORTABLE_ID if self.route.claude else None

    def takes_schema(self, schema: Json) -> bool:
        """Whether the API can hold the reply to this schema. If not, the model is asked in words."""
        return self.route.listing.schemas is not False

    def prepare(
        self, request: Request, transcripts: WireTranscripts, reply: pb.Message, watcher: Watcher
    ) -> Callable[[], Awaitable[None]]:
        """Returns a function that makes one attempt at the request."""
        exchange = Exchange(
            self._connections, watcher, self.key or self.token, request.settings.chunk_seconds
        )

        async def attempt() -> None:
            with transcripts.borrow(request.turn.session_id if request.turn else "", request.model) as kept:
                while True:
                    call = await self._fit(request, kept, watcher)
                    try:
                        return await self._attempt(call, kept, exchange, reply)
                    except PartRefused as refusal:
                        if not kept.withhold(refusal.part):
                            raise ModelError(str(refusal)) from None

        return attempt

    async def receive(
        self, call: Fitted, transcript: WireTranscript, exchange: Exchange, draft: Draft
    ) -> None:
        """Sends the request, and reads the answer into the draft."""
        # The conversation is JSON already, so it is joined to the other fields as bytes.
        start = encode(self.fields(call) | {self.conversation_field: []})
        body = b"".join([start.removesuffix(b"]}"), b",".join(self.conversation(call, transcript)), b"]}"])
        response = await exchange.handle_async_request(self._request("POST", self.path(call.stream), body))
        if response.is_error:
            raise Reported(None)
        # Some servers answer a request for a stream with one document, above all when it is an error.
        if not call.stream or "application/json" in response.headers.get("content-type", ""):
            return self.read_whole(_checked(json.loads(await response.aread())), draft)
        async with aclosing(self.events(response)) as events:  # type: ignore[type-var]
            async for data in events:
                if data.strip() not in ("", "[DONE]"):
                    self.read_event(_checked(json.loads(data)), draft)

    async def events(self, response: httpx.Response) -> AsyncIterator[str]:
        async for event in EventSource(response).aiter_sse():
            yield event.data

    async def connect(self) -> None:
        """Leaves a TLS connection in the pool. httpx opens one only for a request, so this sends a HEAD."""
        if self.route.base.startswith("https://"):
            await anyio.to_thread.run_sync(self._connections.trust, abandon_on_cancel=True)
            url = self._url(self.path(True)).copy_with(userinfo=b"", query=None)
            await self._exchange(httpx.Request("HEAD", url))

    async def ask_about_model(self) -> ModelListing:
        """What the server says of the model. Raises ModelError if it cannot answer yet."""
        return await discovery.ask_compatible_server(self.route.name, self.ask)

    async def ask(self, path: str, body: Json | None = None) -> Any:
        """The server's answer to a question, or None if it has no such path."""
        request = self._request("POST" if body else "GET", path, encode(body) if body else None)
        response = await self._exchange(request)
        if response is not None and response.status_code in (502, 503):
            raise ModelError(f"{self.route.model} is not ready.")
        with suppress(ValueError, RecursionError):
            return response.json() if response is not None and response.is_success else None
        return None

    async def _exchange(self, request: httpx.Request) -> httpx.Response | None:
        """The whole response to a request that is no model call, or None if it takes too long."""
        exchange = Exchange(self._connections, Watcher(), self.key, _QUESTION_SECONDS * 2)
        with anyio.move_on_after(_QUESTION_SECONDS):
            try:
                async with exchange.attempt():
                    response = await exchange.handle_async_request(request)
                    await response.aread()
                    return response
            except httpx.HTTPError:
                raise ModelError(f"{self.route.model} cannot be reached.") from None
        return None

    async def _fit(self, request: Request, transcript: WireTranscript, watcher: Watcher) -> Fitted:
        route = self.route
        call = fit_request(request, route, self.takes_schema)
        bound_to = encode([call.system, call.tools]) if route.adaptive else b""
        dialect = Dialect(
            route.model, route.client, route.listing.images is not False, self.id_pattern(), bound_to
        )
        call.notices += await transcript.update(call.messages, dialect, self.convert)
        if call.budget and transcript.turn_lacks_thinking:
            call.leave_out_thinking("it cannot start to think in the middle of a turn")
        for notice in call.notices:
            if notice not in transcript.told:
                transcript.told.add(notice)
                watcher.notice(f"{route.model}: {notice}")
        return call

    async def _attempt(
        self, call: Fitted, transcript: WireTranscript, exchange: Exchange, reply: pb.Message
    ) -> None:
        for name in ("content", "usage", "stop_reason"):
            reply.ClearField(name)
        draft = Draft(exchange.show)
        try:
            try:
                async with exchange.attempt():
                    await self.receive(call, transcript, exchange, draft)
            finally:
                self._fill(reply, draft, transcript)
            reply.stop_reason = self._stop_reason(draft, reply)
        except Exception as error:
            variable = key_variables(self.route.provider)[0]
            # The cause is not chained, because it can hold the request with its key.
            raise explain(error, exchange, self.route.model, variable) from None

    def _fill(self, reply: pb.Message, draft: Draft, transcript: WireTranscript) -> None:
        finished = draft.ending in self.endings.complete
        reply.content.extend(draft.content(transcript.call_ids, transcript.digest, finished=finished))
        usage = self.usage(draft.usage)
        if usage.input_tokens or usage.output_tokens:
            if not usage.HasField("cost") and (cost := self.route.listing.cost(usage)) is not None:
                usage.cost = cost
            reply.usage.CopyFrom(usage)

    def _stop_reason(self, draft: Draft, reply: pb.Message) -> pb.StopReason:
        if not draft.ending:
            raise CutShort
        if draft.ending in self.endings.complete:
            return pb.STOP_REASON_TOOL_USE if tool_calls(reply) else pb.STOP_REASON_STOP
        if draft.ending in self.endings.out_of_tokens:
            return pb.STOP_REASON_LENGTH
        why = one_line(": ".join(filter(None, [draft.ending, draft.explanation])), 400).rstrip(".")
        said = f"{self.route.model} did not complete its reply ({why})."
        if draft.ending in self.endings.worth_retrying:
            raise Transient(said)
        raise ModelError(f"{said} Reword the request, or choose another model.")

    def _url(self, path: str) -> httpx.URL:
        try:
            return _joined(self.route.base, path)
        except httpx.InvalidURL:
            variables = " or ".join(base_variables(self.route.provider))
            raise UsageError(f"{variables} is not an address. Write it as https://HOST/PATH.") from None

    def _request(self, method: str, path: str, body: bytes | None) -> httpx.Request:
        url = self._url(path)
        headers = {"user-agent": "stockade", "accept": "*/*", "content-type": "application/json"}
        headers |= self.headers()
        if url.userinfo:
            login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            headers["authorization"], url = f"Basic {login}", url.copy_with(userinfo=b"")
        return httpx.Request(method, url, headers=headers, content=body)


@lru_cache(64)  # because httpx is slow to parse an address, and each turn needs the same one
def _joined(base: str, path: str) -> httpx.URL:
    """A gateway's address may have a query, which is kept. It may also end with the path already."""
    url = httpx.URL(base)
    path, _, query = path.partition("?")
    root = url.raw_path.decode().partition("?")[0].rstrip("/").removesuffix(path)
    if path.startswith("/../"):
        root, path = root.rpartition("/")[0], path[3:]
    elif path.startswith("/v1/"):
        root = root.removesuffix("/v1/messages").removesuffix("/v1")
    return url.copy_with(path=root + path).copy_merge_params(query)


def _checked(answer: Any) -> Json:
    if not isinstance(answer, dict):
        raise ValueError("it is not a JSON object")
    if answer.get("error"):
        raise Reported(answer["error"])
    return answer


def counted(**counts: int | None) -> pb.Usage:
    """Servers write zero for a count that they do not have, so zero is read as absent."""
    return pb.Usage(**{f"{name}_tokens": count for name, count in counts.items() if count})

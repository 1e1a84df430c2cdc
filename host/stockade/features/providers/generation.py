"""One attempt at one reply from a provider extension."""

import math
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import anyio

from stockade.agent.environment import Environment
from stockade.base.content import check_json, check_plain, text_result, to_json, tool_calls
from stockade.base.errors import StockadeError, UsageError, leaves
from stockade.base.text import one_line
from stockade.boundary.calls.link import ExtensionFailed
from stockade.boundary.calls.offers import is_amount
from stockade.extensions.extension import Extension
from stockade.features.providers.assembly import Assembly, ProvidedCall
from stockade.features.providers.states import State, fingerprint
from stockade.models import ContextOverflow, ModelError, Request, Watcher
from stockade.models.interface import Turn
from stockade.models.retry import Transient
from stockade.models.streaming import levels_for, streams
from stockade.sessions.database import Database
from stockade_protocol import pb

NOT_NOW = "A provider can ask about tools only during its own reply to a turn, with that reply's context."
_NO_RESULT = "This call ended without a result. It may or may not have had its effect."
# So that a flood of small chunks reaches the limit on a reply's size too.
_BYTES_PER_CHUNK = 64
_MAX_CALLS = 2000
_MAX_STATE_BYTES = 1 << 20


@dataclass(frozen=True)
class ProvidedModel:
    extension: Extension
    registration: int
    provider: str
    name: str
    info: pb.ModelInfo


class Generation:
    """Chunks and the ends of bridged calls pass through one queue, so they are shown and stored in order."""

    def __init__(
        self,
        env: Environment,
        database: Database,
        route: ProvidedModel,
        request: Request,
        reply: pb.Message,
        watcher: Watcher,
    ) -> None:
        self._env, self._route, self._request = env, route, request
        self._reply, self._watcher, self._turn = reply, watcher, request.turn
        self._assembly = Assembly(request.messages)
        self._post, self._inbox = anyio.create_memory_object_stream[pb.Chunk | anyio.Event](math.inf)
        self._room = env.settings.limits.message_mb << 19
        self._states = self._turn and State(
            database, self._turn.session_id, route.extension.source.id, request.model
        )
        self._state: pb.Json | None = None
        self._produced: list[bytes] = []
        self._answer: pb.Reply | ExtensionFailed | None = None
        self._decisions: dict[str, tuple[pb.ToolCall, pb.ToolDecision]] = {}
        self._locks: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._helping: set[anyio.CancelScope] = set()
        self._calls_left = _MAX_CALLS
        self._acted = self._over = False

    async def run(self) -> None:
        reply = self._reply
        for name in ("content", "usage", "stop_reason", "details"):
            reply.ClearField(name)
        if self._turn:
            self._turn.provider = self._route.extension.name
        try:
            with self._inbox, self._post:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._invoke)
                    async for item in self._inbox:
                        await self._take(item)
        except BaseExceptionGroup as group:
            error = leaves(group)[0]
            if isinstance(error, ValueError):
                raise ModelError(self._blame(f"it sent a broken chunk: {error}")) from None
            raise error from None
        finally:
            await self._close()
        self._raise_failure()
        if reply.stop_reason != pb.STOP_REASON_LENGTH:
            reply.stop_reason = pb.STOP_REASON_TOOL_USE if tool_calls(reply) else pb.STOP_REASON_STOP
        if self._states and self._state is not None:
            seen = [*map(fingerprint, self._request.messages), *self._produced, fingerprint(reply)]
            self._states.put(self._state, seen)

    def receive(self, chunk: pb.Chunk) -> bool:
        """False if the chunk is not wanted."""
        if self._over or self._room < 0:
            return False
        self._room -= max(chunk.ByteSize(), _BYTES_PER_CHUNK)
        self._enqueue(chunk)
        return True

    async def approve(self, asked: pb.ProviderToolRequest) -> pb.ToolDecision:
        async with self._helping_with(asked) as (turn, call):
            known = self._assembly.calls.get(call.id)
            if known and (known.owner == "bridge" or known.result is not None):
                return pb.ToolDecision(reason="The call with this id has already run.")
            # A decision holds for the very call that it was about.
            if call.id not in self._decisions or self._decisions[call.id][0] != call:
                self._decisions[call.id] = call, await turn.approve(call)
            if self._approved(call.id) and (known := self._assembly.calls.get(call.id)):
                self._hand_to_provider(known)
            return self._decisions[call.id][1]

    async def run_tool(self, asked: pb.ProviderToolRequest) -> pb.ToolResult:
        async with self._helping_with(asked) as (turn, call):
            if self._approved(call.id):
                raise UsageError(
                    "The provider was approved to run the call with this id, so the host will not."
                )
            known = self._assembly.add(call)
            if known.result is None:
                known.owner, known.call.name, known.call.arguments = (
                    "bridge",
                    call.name,
                    call.arguments or "{}",
                )
                self._show(known)
                try:
                    known.result = await turn.run(known.call)
                finally:
                    if known.result is None:
                        await self._give_up_on(known)
                    self._enqueue(anyio.Event())
            assert known.result is not None
            return known.result

    @asynccontextmanager
    async def _helping_with(self, asked: pb.ProviderToolRequest) -> AsyncIterator[tuple[Turn, pb.ToolCall]]:
        """After the chunks that have arrived, one at a time for each id, and no longer than the reply."""
        if not self._turn or self._over:
            raise UsageError(NOT_NOW)
        if len(self._locks) >= _MAX_CALLS:
            raise UsageError(f"One reply can ask about {_MAX_CALLS} tool calls at most.")
        call_id = asked.id or f"call_{secrets.token_hex(8)}"
        self._acted = True
        with anyio.CancelScope() as scope:
            self._helping.add(scope)
            try:
                self._enqueue(reached := anyio.Event())
                await reached.wait()
                async with self._locks[call_id]:
                    yield (
                        self._turn,
                        pb.ToolCall(id=call_id, name=asked.name[:200], arguments=asked.input.text),
                    )
            finally:
                self._helping.discard(scope)
        if scope.cancelled_caught:
            raise StockadeError("The reply ended before this call did.")

    def _enqueue(self, item: pb.Chunk | anyio.Event) -> None:
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            self._post.send_nowait(item)

    @property
    def _silence(self) -> float:
        return self._request.settings.chunk_seconds or self._env.settings.limits.model_silence_seconds

    async def _invoke(self) -> None:
        route, handle = self._route, self._turn.handle if self._turn else ""
        invocation = pb.Invocation(
            registration_id=route.registration, session=handle, generate=self._question()
        )
        history = [_for_a_model(message) for message in self._request.messages]
        with self._post:
            try:
                self._answer = await route.extension.stream(invocation, self._silence, history, self)
            except ExtensionFailed as error:
                self._answer = error

    def _question(self) -> pb.ProviderRequest:
        request, route, settings = self._request, self._route, self._env.settings
        chosen = settings.for_model(route.provider, route.name)
        state, seen = self._states.take(request.messages) if self._states else (None, 0)
        question = pb.ProviderRequest(
            model=route.name,
            system=request.system,
            tools=request.tools,
            tools_callable=request.tools_callable,
            settings=request.settings,
            output_schema=None if request.output_schema is None else to_json(request.output_schema),
            stream=streams(levels_for(route.info, route.provider, route.name, settings), request.stream),
            options=to_json({key: value for each in chosen for key, value in each.options.items()}),
            cache=next((each.cache for each in reversed(chosen) if each.cache is not None), True),
            conversation=self._turn.session_id if self._turn else f"side-{secrets.token_hex(8)}",
            state=state,
            seen=seen,
        )
        question.settings.thinking = request.settings.thinking or settings.thinking
        return question

    async def _take(self, item: pb.Chunk | anyio.Event) -> None:
        if isinstance(item, anyio.Event):
            await self._keep_step()
            return item.set()
        if self._room < 0:
            raise ValueError("the reply is over half of limits.message_mb")
        check_json(item)
        match kind := item.WhichOneof("kind"):
            case "text" | "reasoning":
                if piece := getattr(item, kind):
                    self._assembly.write(kind, piece)
                    self._watcher.delta(pb.Delta(**{kind: piece}))
            case "reasoning_data":
                self._assembly.write("reasoning", "", item.reasoning_data)
            case "tool_call":
                self._take_call(item.tool_call)
            case "tool_result":
                await self._take_result(item.tool_result)
            case "usage":
                self._reply.usage.CopyFrom(_priced(item.usage, self._route.info))
            case "stop_reason":
                if item.stop_reason not in (
                    pb.STOP_REASON_STOP,
                    pb.STOP_REASON_TOOL_USE,
                    pb.STOP_REASON_LENGTH,
                ):
                    raise ValueError("a stop reason is stop, tool_use or length")
                self._reply.stop_reason = item.stop_reason
            case "metadata":
                self._reply.details.CopyFrom(item.metadata)
            case "state":
                if item.state.ByteSize() > _MAX_STATE_BYTES:
                    raise ValueError(f"a state can take {_MAX_STATE_BYTES >> 20} MB at most")
                self._state = item.state
            case _:
                raise ValueError("it is of no known kind")

    def _take_call(self, call: pb.ToolCall) -> None:
        if call.provider_executed and not self._turn:
            return  # a side generation keeps only its answer
        self._calls_left -= 1
        if self._calls_left < 0:
            raise ValueError(f"one reply can make {_MAX_CALLS} tool calls at most")
        known = self._assembly.add(call)
        if call.provider_executed or self._approved(call.id):
            self._hand_to_provider(known)

    async def _take_result(self, given: pb.ProviderToolResult) -> None:
        if not self._turn:
            return
        known = self._assembly.calls.get(given.tool_call_id)
        if not known:
            raise ValueError(f"the result of {one_line(given.tool_call_id, 80)!r} follows no such call")
        self._hand_to_provider(known)
        if known.owner == "provider" and known.result is None:
            check_plain(given.content)
            details = given.details if given.HasField("details") else None
            known.result = pb.ToolResult(content=given.content, details=details, is_error=given.is_error)
            await self._turn.report(known.call, known.result)
            await self._keep_step()

    def _approved(self, call_id: str) -> bool:
        return call_id in self._decisions and self._decisions[call_id][1].approved

    def _hand_to_provider(self, known: ProvidedCall) -> None:
        if known.owner == "host":
            known.owner, self._acted = "provider", True
            self._show(known)

    def _show(self, known: ProvidedCall) -> None:
        if self._turn and not known.shown:
            known.shown = True
            self._turn.show(known.call)

    async def _give_up_on(self, known: ProvidedCall) -> None:
        assert self._turn
        known.result = text_result(_NO_RESULT, is_error=True)
        await self._turn.report(known.call, known.result)

    async def _keep_step(self) -> None:
        if self._turn and (messages := self._assembly.take_step(self._request.model)):
            self._produced += map(fingerprint, messages)
            await self._turn.keep(messages)

    async def _close(self) -> None:
        """However the reply ended, what may have had an effect is stored, with a result."""
        self._over = True
        for scope in self._helping:
            scope.cancel()
        try:
            for known in self._assembly.unanswered:
                await self._give_up_on(known)
            await self._keep_step()
        finally:
            self._reply.content.extend(self._assembly.content())

    def _raise_failure(self) -> None:
        answer, wait = self._answer, None
        if answer is None:
            problem, retryable = (
                f"it sent nothing for {self._silence:g} s (limits.model_silence_seconds)",
                True,
            )
        elif isinstance(answer, ExtensionFailed):
            problem, retryable = str(answer), False
        elif answer.HasField("provider_failure"):
            failure = answer.provider_failure
            problem, retryable = failure.message, failure.retryable
            if failure.context_overflow:
                raise ContextOverflow(self._blame(problem))
            if failure.HasField("retry_after_seconds") and is_amount(failure.retry_after_seconds):
                wait = failure.retry_after_seconds
        elif answer.WhichOneof("kind"):
            problem, retryable = answer.failure.message or "what it returned is not a reply", False
        else:
            return
        if retryable and not self._acted:
            raise Transient(self._blame(problem), wait)
        raise ModelError(
            self._blame(problem) + " It was not tried again, since a tool may have run." * retryable
        )

    def _blame(self, problem: str) -> str:
        said = one_line(self._env.secrets.scrub(problem), 2000).rstrip(".") or "it gave no reason"
        route = self._route
        return f"The provider {route.provider}, of the extension {route.extension.name}, failed: {said}."


def _for_a_model(message: pb.Message) -> pb.Message:
    """Less its details, which are for renderers and extensions."""
    if not message.HasField("details"):
        return message
    copy = pb.Message()
    copy.CopyFrom(message)
    copy.ClearField("details")
    return copy


def _priced(usage: pb.Usage, info: pb.ModelInfo) -> pb.Usage:
    if not is_amount(usage.cost):
        raise ValueError("a cost must be a number, 0 or more")
    if not usage.HasField("cost") and info.HasField("input_cost") and info.HasField("output_cost"):
        read = info.cache_read_cost if info.HasField("cache_read_cost") else info.input_cost
        write = info.cache_write_cost if info.HasField("cache_write_cost") else info.input_cost
        fresh = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
        usage.cost = (
            fresh * info.input_cost
            + usage.cache_read_tokens * read
            + usage.cache_write_tokens * write
            + usage.output_tokens * info.output_cost
        )
    return usage

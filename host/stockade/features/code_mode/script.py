"""The host's side of one running script. The script is not trusted, so each request of its is checked."""

import base64
import json
import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal

import anyio
from anyio.abc import SocketListener, SocketStream, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream
from pydantic import BaseModel, JsonValue

from stockade.agent.agent import Agent
from stockade.base.content import check_plain, from_json, text_block, text_of, text_result, to_json
from stockade.base.text import one_line
from stockade.base.tool import Call
from stockade.boundary.calls.tool_call import ToolCall
from stockade.boundary.launch import Process
from stockade.features.tool_search import ranked, within_reach
from stockade.sessions import conversation
from stockade_protocol import pb

NAME = "codemode"
_MOST_REQUESTS = 2000
_MOST_AT_ONCE = 16
_MOST_BYTES = 16 << 20  # of one request, and of all the output
_MOST_OUTPUTS = 100_000
_MOST_STORED = 1 << 20
_INTERRUPTED = "This call was interrupted, because its script was."


class _Request(BaseModel):
    """One line from the script."""

    kind: Literal["call", "search", "text", "image", "end"]
    id: int = 0
    name: str = ""  # of a tool, or an image's media type
    text: str = ""  # arguments, a query, output, an image's data, or an error
    limit: int = 8
    store: dict[str, JsonValue] = {}


class Script:
    def __init__(self, agent: Agent, call: Call, code: str) -> None:
        self._agent, self._call, self._code, self._tools = agent, call, code, within_reach(agent)
        self._seconds = agent.env.settings.limits.tool_seconds
        # A file that the script has read counts as seen, so `write` may replace it.
        self._history = None if call.history is None else list(call.history)
        self._output: list[pb.Content] = []
        self._output_bytes = self._requests = self._calls = self._running = 0
        self._end: _Request | None = None
        self._timer = anyio.CancelScope()
        self._sending, self._slots = anyio.Lock(), anyio.Semaphore(_MOST_AT_ONCE)

    async def run(self, process: Process, listener: SocketListener) -> pb.ToolResult:
        """Returns once the script has ended, and so have the calls that it began."""
        log, problem = bytearray(), ""

        async def watch() -> None:
            async for chunk in process.output:
                log[:] = (log + chunk)[-600:]
            if not connected:
                self._timer.cancel()

        connected = False
        async with anyio.create_task_group() as watcher:
            watcher.start_soon(watch)
            async with anyio.create_task_group() as calls:
                with self._timer:
                    self._set_timer()
                    async with await listener.accept() as stream:
                        connected = True
                        problem = await self._serve(stream, calls)
                        if not self._end and not problem and (await process.wait()).limit == "memory":
                            problem = "It ran out of memory (limits.memory_mb)."
                if self._timer.cancelled_caught and connected:
                    problem = f"It was stopped after {self._seconds:g} s (limits.tool_seconds)."
                await process.stop()
            watcher.cancel_scope.cancel()
        if not self._end:
            problem = problem or f"Its process ended early. {one_line(log.decode(errors='replace'), 600)}"
        return self._result(problem or (self._end.text if self._end else ""))

    async def _serve(self, stream: SocketStream, calls: TaskGroup) -> str:
        """Answers requests until the script ends. Returns the limit or rule that it broke, if any."""
        specs = [_described(tool.spec) for tool in self._tools.values()]
        await self._send(stream, code=self._code, tools=specs, store=_stored(self._agent.session.branch))
        lines = BufferedByteReceiveStream(stream)
        while not self._end:
            try:
                request = _Request.model_validate_json(await lines.receive_until(b"\n", _MOST_BYTES))
                await self._handle(request, stream, calls)
            except (anyio.IncompleteRead, anyio.BrokenResourceError):
                break
            except anyio.DelimiterNotFound:
                return f"It sent over {_MOST_BYTES >> 20} MB at once."
            except ValueError as error:
                return f"It was stopped: {one_line(str(error), 300)}."
        return ""

    async def _handle(self, request: _Request, stream: SocketStream, calls: TaskGroup) -> None:
        if request.kind == "end":
            if len(json.dumps(request.store)) > _MOST_STORED:
                raise ValueError(f"it stores over {_MOST_STORED >> 20} MB")
            self._end = request
        elif request.kind in ("text", "image"):
            self._add_output(request)
        elif (requests := self._requests + 1) > _MOST_REQUESTS:
            raise ValueError(f"it made over {_MOST_REQUESTS} calls")
        elif request.kind == "search":
            self._requests = requests
            found = ranked(self._tools.values(), request.text[:2000], max(request.limit, 0))
            await self._send(stream, id=request.id, value=[tool.spec.name for tool in found])
        else:
            self._requests = requests
            await self._begin_call(request, stream, calls)

    def _add_output(self, request: _Request) -> None:
        self._output_bytes += len(request.text)
        if self._output_bytes > _MOST_BYTES or len(self._output) >= _MOST_OUTPUTS:
            raise ValueError("it printed too much")
        if request.kind == "text":
            self._output.append(text_block(request.text))
            return self._call.progress(f"{request.text}\n")
        block = pb.Content(image=pb.Image(mime_type=request.name, data=base64.b64decode(request.text)))
        check_plain([block])
        self._output.append(block)

    async def _begin_call(self, request: _Request, stream: SocketStream, calls: TaskGroup) -> None:
        """Calls are approved in the order that they were made, and then run side by side."""
        self._calls += 1
        made = pb.ToolCall(
            id=f"{self._call.id}/{self._calls}", name=request.name[:200], arguments=request.text
        )
        history = None if self._history is None else list(self._history)
        way = ToolCall(self._agent, made, self._tools, history=history, whole=True)
        self._running += 1
        self._set_timer()
        await self._slots.acquire()
        try:
            await way.admit()
        except BaseException:
            await _report_interrupted(way)
            raise
        if made.name in self._tools and self._tools[made.name].spec.sequential:
            await self._finish_call(way, made, request.id, stream)
        else:
            calls.start_soon(self._finish_call, way, made, request.id, stream)

    async def _finish_call(self, way: ToolCall, made: pb.ToolCall, number: int, stream: SocketStream) -> None:
        run = self._agent.current_run
        try:
            result = (await way.finish(run.seconds_for(made.name) if run else None)).result
        except BaseException:
            await _report_interrupted(way)
            raise
        if self._history is not None:
            asking = pb.Message(role=pb.ROLE_ASSISTANT, content=[pb.Content(tool_call=made)])
            self._history += [asking, conversation.result_for(made, result)]
        self._slots.release()
        self._running -= 1
        self._set_timer()
        if result.is_error:
            await self._send(stream, id=number, error=text_of(result.content))
        else:
            await self._send(stream, id=number, value=_value_of(result))

    def _set_timer(self) -> None:
        """The script's time does not run while a call does, which has its own limit or waits for the user."""
        self._timer.deadline = math.inf if self._running else anyio.current_time() + self._seconds

    async def _send(self, stream: SocketStream, **fields: Any) -> None:
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async with self._sending:
                await stream.send(json.dumps(fields).encode() + b"\n")

    def _result(self, problem: str) -> pb.ToolResult:
        lines = [block.text for block in self._output if block.HasField("text")]
        if problem:
            lines.append(f"The script failed after {self._calls} tool calls, which are not undone: {problem}")
        result = text_result("\n".join(lines) or "The script gave no output.", is_error=bool(problem))
        result.content.extend(block for block in self._output if block.HasField("image"))
        if not problem and self._end and self._end.store != _stored(self._agent.session.branch):
            result.details.CopyFrom(to_json({"store": self._end.store}))
        return result


async def _report_interrupted(way: ToolCall) -> None:
    """Front ends would otherwise show the call as running for ever."""
    with anyio.CancelScope(shield=True):
        await way.report(text_result(_INTERRUPTED, is_error=True))


def _described(spec: pb.ToolSpec) -> dict[str, Any]:
    schemas = {"inputSchema": from_json(spec.input_schema), "outputSchema": from_json(spec.output_schema)}
    return {"name": spec.name, "description": spec.description, **schemas}


def _value_of(result: pb.ToolResult) -> Any:
    if result.HasField("structured"):
        return from_json(result.structured)
    text = text_of(result.content)
    if image := next((block.image for block in result.content if block.HasField("image")), None):
        data = base64.b64encode(image.data).decode()
        return {"type": "image", "data": data, "mimeType": image.mime_type, "note": text}
    return text


def _stored(branch: Iterable[pb.Entry]) -> Any:
    """What scripts last stored. It lies in their results, so each branch of a session has its own."""
    details = (
        from_json(each.message.details) for each in reversed(list(branch)) if each.message.tool_name == NAME
    )
    return next((each["store"] for each in details if isinstance(each, dict) and "store" in each), {})

"""Turns the host's events into the records of `--mode json`, `--mode rpc` and the library."""

import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from typing import Any

from stockade.base.content import text_of
from stockade.base.events import Event, Notice, PromptReturned, RunResult, Surface
from stockade.base.text import inert, well_formed
from stockade.boundary.audit.reading import Refusals
from stockade.frontends import json_shapes as shapes
from stockade.frontends.json_shapes import Record
from stockade.host import Workbench
from stockade_protocol import pb

VERSION = 1
_PARTIAL_CHARACTERS = 50_000
_QUEUES = {"steering": pb.DELIVERY_STEER, "followUp": pb.DELIVERY_FOLLOW_UP}


class JsonEvents:
    """A listener. The first record is the session's header, so nothing is sent before `attach`."""

    def __init__(self, send: Callable[[Record], None], behind: Callable[[], bool] = lambda: False) -> None:
        """While the reader is `behind`, updates are merged, since each repeats all that came before it."""
        self._send, self._behind = send, behind
        self._workbench: Workbench | None = None
        self._refusals = Refusals()
        self._early: list[tuple[Event, str]] = []
        self._sessions: defaultdict[str, _Stream] = defaultdict(_Stream)
        self._queues: Record = {name: [] for name in _QUEUES}

    def attach(self, workbench: Workbench) -> None:
        self._workbench = workbench
        workbench.env.audit.listeners.append(self._refusals.note)
        self._send(_header(workbench))
        while self._early:
            self(*self._early.pop(0))

    def __call__(self, event: Event, session_id: str) -> None:
        if not (workbench := self._workbench):
            if not isinstance(event, pb.SessionStartEvent):
                self._early.append((event, session_id))
            return
        # A client must not take the end of a sub-agent's run for the end of its own.
        own = session_id in ("", workbench.agent.session.id)
        if own and isinstance(event, pb.SessionStartEvent):
            self._send(_header(workbench))
        for record in self._sessions[session_id].records(event, self._behind()):
            if own and isinstance(event, RunResult):
                record["refusals"] = list(map(asdict, self._refusals.take()))
            self._send(record if own else {"type": "background", "sessionId": session_id, "event": record})
        if isinstance(event, RunResult) and not own:
            del self._sessions[session_id]
        self.report_queue()

    def report_queue(self) -> None:
        """Sends it, if it has changed."""
        assert self._workbench
        agent = self._workbench.agent
        # Before its run has begun, a prompt is in the queue without waiting for anything.
        waiting = [each for each in agent.queue if each.message] if agent.current_run else []
        queues = {
            name: [
                text_of(each.message.content) for each in waiting if each.message and each.delivery == kind
            ]
            for name, kind in _QUEUES.items()
        }
        if queues != self._queues:
            self._queues = queues
            self._send({"type": "queue_update", **queues})


class _Stream:
    """One session's events. The host sends changes, where these records carry the whole so far."""

    def __init__(self) -> None:
        self._reply = _Reply()
        self._arguments: dict[str, Any] = {}
        self._output: dict[str, str] = {}
        self._attempt = 0

    def records(self, event: Event, behind: bool) -> Iterator[Record]:
        match event:
            case pb.MessageStartEvent():
                self._reply = _Reply()
                yield {"type": "message_start", "message": _message(event.message)}
            case pb.MessageUpdateEvent():
                yield from self._reply.add(event.delta, behind)
            case pb.MessageEndEvent():
                yield from self._ended(event.message)
            case pb.ModelRetryEvent():
                self._reply, self._attempt = _Reply(), event.attempt
                delay = {"delayMs": int(event.seconds * 1000), "errorMessage": event.reason}
                yield {"type": "auto_retry_start", "attempt": event.attempt, **delay}
            case pb.ToolExecutionStartEvent():
                arguments = self._arguments[event.tool_call_id] = shapes.value(event.input.text)
                yield _tool("start", event) | {"args": arguments}
            case pb.ToolCallEvent():  # as rewritten
                self._arguments[event.tool_call_id] = shapes.value(event.input.text)
            case pb.ToolExecutionUpdateEvent():
                call = event.tool_call_id
                text = self._output[call] = (self._output.get(call, "") + event.text)[-_PARTIAL_CHARACTERS:]
                if not behind:
                    partial = {"content": [{"type": "text", "text": text}]}
                    yield _tool("update", event) | {
                        "args": self._arguments.get(call),
                        "partialResult": partial,
                    }
            case pb.ToolExecutionEndEvent():
                self._arguments.pop(event.tool_call_id, None)
                self._output.pop(event.tool_call_id, None)
                result = event.result
                shape = {
                    "content": shapes.content(result.content),
                    "details": shapes.value(result.details.text),
                }
                yield _tool("end", event) | {"result": shape, "isError": result.is_error}
            case _:
                if record := _plain(event):
                    yield record

    def _ended(self, message: pb.Message) -> Iterator[Record]:
        shape = _message(message)
        if message.role == pb.ROLE_ASSISTANT:
            yield from self._reply.close()
            for index, block in enumerate(shape["content"]):
                if block["type"] == "toolCall":
                    yield _update(shape, "toolcall_start", index)
                    yield _update(shape, "toolcall_end", index, toolCall=block)
            if self._attempt:
                success = message.stop_reason not in (pb.STOP_REASON_ERROR, pb.STOP_REASON_ABORTED)
                ending = {"success": success, "attempt": self._attempt}
                yield {"type": "auto_retry_end", **ending, **shapes.present(finalError=message.error)}
                self._attempt = 0
        yield {"type": "message_end", "message": shape}


class _Reply:
    """The assistant's message, as it streams."""

    def __init__(self) -> None:
        self._blocks: list[Record] = []
        self._kind = self._unsent = ""

    def add(self, delta: pb.Delta, behind: bool) -> Iterator[Record]:
        kind = "text" if delta.HasField("text") else "thinking"
        if kind != self._kind:
            yield from self.close()
            self._kind = kind
            self._blocks.append({"type": kind, kind: ""})
            yield self._update("start")
        self._unsent += delta.text or delta.reasoning
        if not behind:
            yield from self._flush()

    def close(self) -> Iterator[Record]:
        if self._kind:
            yield from self._flush()
            yield self._update("end", content=self._blocks[-1][self._kind])
            self._kind = ""

    def _flush(self) -> Iterator[Record]:
        piece, self._unsent = self._unsent, ""
        if piece:
            self._blocks[-1][self._kind] += piece
            yield self._update("delta", delta=piece)

    def _update(self, step: str, **fields: Any) -> Record:
        partial = {"role": "assistant", "content": [dict(block) for block in self._blocks]}
        return _update(partial, f"{self._kind}_{step}", len(self._blocks) - 1, **fields)


def ui_request(method: str, extension: str, **fields: Any) -> Record:
    shape = {"type": "extension_ui_request", "id": secrets.token_hex(8), "method": method}
    return shape | {"extension": extension, **fields}


def _plain(event: Event) -> Record | None:
    """The events that are left out tell a client nothing more, or exist for hooks to change."""
    match event:
        case Notice(level="debug"):
            return None
        case Notice(extension=""):
            return {"type": "notice", "level": event.level, "text": inert(event.text)}
        case Notice():
            return ui_request("notify", event.extension, message=inert(event.text), notifyType=event.level)
        case PromptReturned():
            return {"type": "prompt_returned", "content": shapes.content(event.message.content)}
        case Surface():
            return _surface(event)
        case RunResult():
            return {
                "type": "result",
                "text": event.text,
                "stopReason": shapes.STOP_REASONS.get(event.stop_reason),
                "usage": shapes.usage(event.usage),
                "error": event.error and str(event.error),
            }
        case pb.AgentStartEvent():
            return {"type": "agent_start"}
        case pb.AgentEndEvent():
            return {"type": "agent_end", "messages": _messages(event.messages), "willRetry": False}
        case pb.AgentSettledEvent():
            return {"type": "agent_settled"}
        case pb.TurnStartEvent():
            return {"type": "turn_start"}
        case pb.TurnEndEvent():
            results = _messages(event.tool_results)
            return {"type": "turn_end", "message": _message(event.message), "toolResults": results}
        case pb.SessionBeforeCompactEvent():
            return {"type": "compaction_start", "reason": event.reason}
        case pb.SessionCompactEvent():
            ending = {"result": shapes.summary(event.entry.summary), "aborted": False}
            retry = event.reason == "overflow"
            return {"type": "compaction_end", "reason": event.reason, "willRetry": retry, **ending}
        case pb.ModelSelectEvent():
            return {"type": "model_select", "model": event.model}
        case pb.ThinkingLevelSelectEvent():
            return {"type": "thinking_level_select", "level": shapes.thinking_level(event.level)}
        case pb.ModeSelectEvent():
            return {"type": "mode_select", "mode": event.mode, "profile": event.profile}
        case pb.EntryAddedEvent() if event.entry.HasField("note") or event.entry.HasField("custom"):
            return {"type": "entry_appended", "entry": shapes.entry(event.entry)}
    return None


def _surface(event: Surface) -> Record:
    # Keys are an extension's own, so that it cannot replace what another shows.
    key, lines = f"{event.extension}:{event.key}", list(event.lines)
    if event.place == "status":
        text = shapes.present(statusText=" ".join(lines))
        return ui_request("setStatus", event.extension, statusKey=key, **text)
    shown = shapes.present(widgetLines=lines or None, widgetPlacement=f"{event.place}Editor")
    return ui_request("setWidget", event.extension, widgetKey=key, **shown)


def _header(workbench: Workbench) -> Record:
    info = workbench.agent.session.info
    return {
        "type": "session",
        "version": VERSION,
        "id": info.id,
        "timestamp": shapes.moment(info.created),
        "cwd": well_formed(str(workbench.env.workspace.root)),
    }


def _update(message: Record, kind: str, index: int, **fields: Any) -> Record:
    change = {"type": kind, "contentIndex": index, **fields, "partial": message}
    return {"type": "message_update", "message": message, "assistantMessageEvent": change}


def _tool(step: str, event: Any) -> Record:
    return {"type": f"tool_execution_{step}", "toolCallId": event.tool_call_id, "toolName": event.tool_name}


def _message(message: pb.Message) -> Record:
    return shapes.message(message, time.time())


def _messages(messages: Iterable[pb.Message]) -> list[Record]:
    return [_message(each) for each in messages]

"""Turns the host's events into one session's updates."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from stockade.base.content import text_of
from stockade.base.events import Event, Notice, PromptReturned
from stockade.base.text import inert, one_line
from stockade.frontends import json_shapes as shapes
from stockade.frontends.acp import calls
from stockade.frontends.stdio import Record, Wire
from stockade.host import Workbench
from stockade_protocol import pb

DEFAULT_MODE = "default"
# The editor keeps the list of sessions, and would not know of a change.
_LEAVING = ("new", "resume", "fork", "clone", "handoff")
_OUTPUT_CHARACTERS = 16_000


class Updates:
    def __init__(self, wire: Wire, session_id: str, workspace: Path) -> None:
        self.session_id, self.workspace = session_id, workspace
        self._wire = wire
        self._held: list[Record] | None = []
        self._output: dict[str, str] = {}
        self._last: dict[str, object] = {"plan": []}

    def release(self) -> None:
        held, self._held = self._held or [], None
        for message in held:
            self._wire.send(message)

    def send(self, update: str, /, **fields: Any) -> None:
        params = {"sessionId": self.session_id, "update": {"sessionUpdate": update, **fields}}
        message = {"jsonrpc": "2.0", "method": "session/update", "params": params}
        if self._held is None:
            self._wire.send(message)
        else:
            self._held.append(message)

    def notice(self, text: str, extension: str = "") -> None:
        """Every line carries an extension's name, so that none can pass for the host's."""
        lines = (f"[{extension}] {line}" for line in text.split("\n")) if extension else [f"stockade: {text}"]
        self._text("agent_message_chunk", "\n\n" + calls.fenced("\n".join(lines)) + "\n\n")

    def draw(self, event: Event, own: bool) -> None:
        """Of a sub-agent, only the tool calls are shown, as they may need approval."""
        match event:
            case Notice() if event.level != "debug":
                self.notice(event.text, event.extension)
            case pb.ToolExecutionStartEvent():
                self._start(event.tool_call_id, event.tool_name, event.input.text)
            case pb.ToolCallEvent():  # as rewritten
                described = calls.described(event.tool_name, shapes.value(event.input.text), self.workspace)
                self.send("tool_call_update", toolCallId=event.tool_call_id, **described)
            case pb.ToolExecutionUpdateEvent():
                call = event.tool_call_id
                text = self._output[call] = (self._output.get(call, "") + event.text)[-_OUTPUT_CHARACTERS:]
                if not self._wire.behind:
                    shown = [calls.verbatim(text)]
                    self.send("tool_call_update", toolCallId=call, status="in_progress", content=shown)
            case pb.ToolExecutionEndEvent():
                self._output.pop(event.tool_call_id, None)
                self._end(event.tool_call_id, event.tool_name, event.result)
            case _ if own:
                self._draw_own(event)

    def replay(self, branch: Iterable[pb.Entry]) -> None:
        for entry in branch:
            message = entry.message
            if entry.HasField("note"):
                self.notice(entry.note.text, entry.extension)
            elif message.role == pb.ROLE_TOOL:
                self._end(message.tool_call_id, message.tool_name, message)
            elif not message.custom_type:
                self._replay_message(message)
                if message.error:
                    self.notice(message.error)

    def refresh(self, workbench: Workbench) -> None:
        """Sends the todo list and the commands, if they have changed."""
        plan = [
            {
                "content": one_line(each.name, 1000),
                "priority": "medium",
                "status": "completed" if each.completed else "pending",
            }
            for each in workbench.features.todos.of(workbench.agent.session.id)
        ]
        known = workbench.features.commands.list()
        commands = [_command(each) for each in known if each.spec.name not in _LEAVING]
        for update, field, now in (
            ("plan", "entries", plan),
            ("available_commands_update", "availableCommands", commands),
        ):
            if self._last.get(update) != now:
                self._last[update] = now
                self.send(update, **{field: now})

    def _draw_own(self, event: Event) -> None:
        match event:
            case pb.MessageUpdateEvent() if event.delta.HasField("text"):
                self._text("agent_message_chunk", event.delta.text)
            case pb.MessageUpdateEvent():
                self._text("agent_thought_chunk", event.delta.reasoning)
            case pb.ModelRetryEvent():
                self.notice(f"{one_line(event.reason, 300)} Trying again in {event.seconds:.0f} s.")
            case pb.ModeSelectEvent():
                self.send("current_mode_update", currentModeId=event.mode or DEFAULT_MODE)
            case pb.SessionUpdateEvent():
                self.send("session_info_update", title=one_line(event.session.name))
            case pb.SessionStartEvent() if event.previous_session_id:
                self.notice("This is now another session. Later, open it from the editor's history.")
            case pb.EntryAddedEvent() if event.entry.HasField("note"):
                # The host's note on a failed or stopped run repeats what the prompt's response says.
                if event.entry.extension or not event.entry.note.level:
                    self.notice(event.entry.note.text, event.entry.extension)
            case PromptReturned():
                self.notice(f"This prompt is not in the conversation:\n{text_of(event.message.content)}")

    def _replay_message(self, message: pb.Message) -> None:
        update = "user_message_chunk" if message.role == pb.ROLE_USER else "agent_message_chunk"
        for block in message.content:
            match block.WhichOneof("kind"):
                case "text" if message.extension:
                    self.notice(block.text, message.extension)
                case "text":
                    self._text(update, block.text)
                case "image":
                    self.send(update, content=shapes.content([block])[0])
                case "reasoning" if block.reasoning.text:
                    self._text("agent_thought_chunk", block.reasoning.text)
                case "tool_call":
                    self._start(block.tool_call.id, block.tool_call.name, block.tool_call.arguments)

    def _text(self, update: str, text: str) -> None:
        self.send(update, content={"type": "text", "text": inert(text)})

    def _start(self, call_id: str, name: str, arguments: str) -> None:
        described = calls.described(name, shapes.value(arguments), self.workspace)
        self.send("tool_call", toolCallId=call_id, status="pending", **described)

    def _end(self, call_id: str, name: str, result: pb.ToolResult | pb.Message) -> None:
        ended = calls.ended(name, result.content, result.details, result.is_error, self.workspace)
        self.send("tool_call_update", toolCallId=call_id, **ended)


def _command(info: pb.CommandInfo) -> Record:
    mark = f"[{info.extension}] " if info.extension else ""
    shape: Record = {"name": info.spec.name, "description": mark + one_line(info.spec.description)}
    if hint := one_line(" ".join(each.description for each in info.spec.arguments)):
        shape["input"] = {"hint": hint}
    return shape

"""A session as a list of things to draw, kept current as events arrive. The terminal and the page draw it.

All of its text is untrusted, and is not yet safe to show.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import TYPE_CHECKING, Any, Literal

from stockade.base.content import from_json, text_of, text_result, to_json, tool_calls
from stockade.base.events import USER_SHELL, Event, Notice, RunResult
from stockade.base.text import one_line
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.sessions.session import Session

Level = Literal["info", "warning", "error"]

_LEVELS: dict[int, Level] = {pb.LEVEL_WARNING: "warning", pb.LEVEL_ERROR: "error"}
_OUTPUT_CHARACTERS = 50_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Item:
    """One row of the conversation. It is replaced and never edited, so identity shows what has changed."""

    kind: Literal["user", "response", "tool", "shell", "log"]
    id: str
    entry: pb.Entry | None = None  # None while it is under way, and for what is never stored
    extension: str = ""
    text: str = ""  # for a call, what it has printed while it has no result
    level: Level = "info"
    syntax: str = ""  # "diff" for a notice that is one
    reasoning: str = ""
    name: str = ""
    input: pb.Json = field(default_factory=pb.Json)
    result: pb.ToolResult | None = None


class Transcript:
    """Folds the lead session's entries and events into items."""

    def __init__(self, on_change: Callable[[int], None] = lambda place: None) -> None:
        """`on_change` gets the place of each item that is added or replaced, or -1 when all are removed."""
        self.items: list[Item] = []
        self._on_change, self._numbers = on_change, count()
        self._branch: list[pb.Entry] | None = None
        self._seen = 0
        # The places of items that may still change: the reply that is streaming, calls, and keyed notes.
        self._reply: int | None = None
        self._calls: dict[str, int] = {}
        self._notes: dict[tuple[str, str], int] = {}

    def sync(self, session: "Session") -> bool:
        """Catches up with the session's branch. Gives True if there was anything to catch up with."""
        # A session makes a new list when it moves to another branch.
        if moved := session.branch is not self._branch:
            if self._branch is not None:
                self.items = []
                self._on_change(-1)
            self._branch, self._seen, self._reply, self._calls, self._notes = session.branch, 0, None, {}, {}
        fresh, self._seen = session.branch[self._seen :], len(session.branch)
        for entry in fresh:
            self._add_entry(entry)
        return moved or bool(fresh)

    def take(self, event: Event) -> None:
        """Shows what is under way or passing, and so is not in the session."""
        match event:
            case Notice(level="info" | "warning" | "error" as level):
                self.say(event.text, level, event.extension, event.syntax)
            case RunResult(error=Exception() as error, recorded=False):
                self.say(str(error), "error")
            case RunResult(stop_reason=pb.STOP_REASON_ABORTED, recorded=False):
                self.say("Interrupted.", "warning")
            case RunResult(stop_reason=pb.STOP_REASON_LENGTH):
                self.say("The answer was cut off at a limit.", "warning")
            case pb.MessageUpdateEvent():
                if self._reply is None:
                    self._reply = self._put(Item(kind="response", id="live"))
                reply, delta = self.items[self._reply], event.delta
                self._amend(
                    self._reply, text=reply.text + delta.text, reasoning=reply.reasoning + delta.reasoning
                )
            case pb.ModelRetryEvent() | pb.AgentEndEvent():
                self._amend(self._reply, text="", reasoning="")
                self._reply = None
                if isinstance(event, pb.ModelRetryEvent):
                    self.say(
                        f"{one_line(event.reason, 300)} Trying again in {event.seconds:.0f} s.", "warning"
                    )
            # The model's calls are open already, so one that it named "!" cannot pass for the user's.
            case pb.ToolExecutionStartEvent() if event.tool_call_id not in self._calls:
                call = Item(kind="tool", id=event.tool_call_id, name=event.tool_name, input=event.input)
                self._calls[call.id] = self._put(
                    replace(call, kind="shell") if call.name == USER_SHELL else call
                )
            case pb.ToolCallEvent():  # the arguments, as the hooks rewrote them
                self._amend(self._calls.get(event.tool_call_id), input=event.input)
            case pb.ToolExecutionUpdateEvent() if (place := self._calls.get(event.tool_call_id)) is not None:
                self._amend(place, text=(self.items[place].text + event.text)[-_OUTPUT_CHARACTERS:])
            case pb.ToolExecutionEndEvent():
                self._amend(self._calls.get(event.tool_call_id), result=event.result, text="")

    def say(self, text: str, level: Level = "info", extension: str = "", syntax: str = "") -> None:
        key = f"notice-{next(self._numbers)}"
        self._put(Item(kind="log", id=key, text=text, level=level, extension=extension, syntax=syntax))

    def _add_entry(self, entry: pb.Entry) -> None:
        item = Item(
            kind="log", id=entry.id, entry=entry, extension=entry.message.extension or entry.extension
        )
        match entry.WhichOneof("kind"):
            case "message":
                self._add_message(entry.message, replace(item, text=text_of(entry.message.content)))
            case "custom":  # it has no text, and shows only if its extension draws it
                self._put(item)
            case "summary":
                what = "Compacted the conversation." if entry.summary.compaction else "Left a branch."
                self._put(replace(item, text=f"{what}\n{entry.summary.text}"))
            case "edit":
                self._put(replace(item, text="Changed what the model sees of the above."))
            case "note" if entry.note.level != pb.LEVEL_DEBUG:
                self._add_note(entry.note, item)

    def _add_note(self, note: pb.Note, item: Item) -> None:
        item = replace(item, text=note.text + "…" * note.loading, level=_LEVELS.get(note.level, "info"))
        if note.tool_name:
            result = None if note.loading else text_result(note.text, is_error=item.level == "error")
            item = replace(item, kind="tool", name=note.tool_name, input=note.input, result=result)
        place = self._put(item, self._notes.get((item.extension, note.key)))
        if note.key:
            self._notes[item.extension, note.key] = place

    def _add_message(self, message: pb.Message, item: Item) -> None:
        if message.role == pb.ROLE_TOOL:
            result = pb.ToolResult(
                content=message.content, details=message.details, is_error=message.is_error
            )
            self._amend(self._calls.pop(message.tool_call_id, None), result=result, text="")
        elif item.extension:
            self._put(item)
        elif message.custom_type == "user_bash":
            self._add_shell(message, item)
        elif message.custom_type == "attachment":
            self._add_attachment(message, item)
        elif message.role == pb.ROLE_USER:
            self._put(replace(item, kind="user"))
        else:
            self._add_response(message, item)

    def _add_response(self, message: pb.Message, item: Item) -> None:
        reasoning = "".join(block.reasoning.text for block in message.content)
        self._put(replace(item, kind="response", reasoning=reasoning), self._reply)
        self._reply = None
        for call in tool_calls(message):
            # A call that the provider ran itself has had an item since it started.
            shown = self._calls.get(call.id) if call.provider_executed else None
            named = replace(
                item, kind="tool", id=call.id, text="", name=call.name, input=pb.Json(text=call.arguments)
            )
            self._calls[call.id] = self._put(named, shown)
        if message.stop_reason in (pb.STOP_REASON_ERROR, pb.STOP_REASON_ABORTED):
            level: Level = "error" if message.error else "warning"
            self._put(replace(item, id=f"{item.id}-end", text=message.error or "Interrupted.", level=level))

    def _add_attachment(self, message: pb.Message, item: Item) -> None:
        """Shows a file that was named with @ as the call that read it."""
        details = fields_of(message.details)
        text = item.text.partition("\n")[2].removeprefix("<file>\n").removesuffix("\n</file>")
        call = replace(
            item,
            kind="tool",
            name=str(details.get("tool", "read")),
            text="",
            input=to_json({"path": details.get("path")}),
            result=text_result(text, is_error=bool(details.get("failed"))),
        )
        self._put(call, self._calls.pop(str(details.get("call")), None))

    def _add_shell(self, message: pb.Message, item: Item) -> None:
        # A hook on the message may have changed its details.
        details = {"command": "", "status": 0} | fields_of(message.details)
        output = item.text.partition(f"$ {details['command']}\n")[2].rpartition("\n")[0]
        result = text_result(output, is_error=details["status"] != 0)
        # If it ran just now, it takes the place of the item that showed it running.
        ran = (
            key
            for key, place in self._calls.items()
            if self.items[place].kind == "shell"
            and (given := fields_of(self.items[place].input))["command"] == details["command"]
            and not given["private"]
        )
        stored = replace(item, kind="shell", name=USER_SHELL, text="", input=message.details, result=result)
        self._put(stored, self._calls.pop(next(ran, ""), None))

    def _put(self, item: Item, place: int | None = None) -> int:
        """Replaces the item at `place`, or with no place appends. Gives the place."""
        place = len(self.items) if place is None else place
        self.items[place : place + 1] = [item]
        self._on_change(place)
        return place

    def _amend(self, place: int | None, **changes: Any) -> None:
        if place is not None:
            self._put(replace(self.items[place], **changes), place)


def fields_of(value: pb.Json) -> dict[str, Any]:
    """Gives the fields of a JSON object, and nothing for any other text."""
    with suppress(ValueError):
        if isinstance(parsed := from_json(value), dict):
            return parsed
    return {}

"""The conversation on screen. Only what is in view is ever drawn, so its length costs nothing."""

from typing import TYPE_CHECKING

from textual.strip import Strip

from stockade.base.content import text_of, text_result, tool_calls
from stockade.base.events import Event
from stockade.frontends.terminal.allowance import ALLOWANCE
from stockade.frontends.terminal.blocks import (
    Banner,
    Block,
    Call,
    Remark,
    Reply,
    Said,
    View,
    fields_of,
    said_text,
)
from stockade.frontends.terminal.lines import BLANK
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.sessions.session import Session

_LEVELS = {pb.LEVEL_WARNING: "warning", pb.LEVEL_ERROR: "error"}


class Transcript:
    def __init__(self) -> None:
        self.blocks: list[Block] = [Banner()]
        self.in_view: list[Block] = []
        # The block and line at the top of the view. None follows the end.
        self._top: tuple[int, int] | None = None
        self._branch: list[pb.Entry] | None = None
        self._seen = 0
        self._reply: Reply | None = None
        self._calls: dict[str, Call] = {}
        self._notes: dict[tuple[str, str], int] = {}

    @property
    def following(self) -> bool:
        return self._top is None

    def follow(self) -> None:
        self._top = None

    def add(self, block: Block) -> None:
        self.blocks.append(block)

    def sync(self, session: "Session") -> bool:
        """Catches up with the session's branch. True if there was anything to catch up with."""
        # A session makes a new list when it moves to another branch.
        if moved := session.branch is not self._branch:
            if self._branch is not None:
                self.blocks, self._top = [Banner()], None
            self._branch, self._seen, self._reply, self._calls, self._notes = session.branch, 0, None, {}, {}
        fresh, self._seen = session.branch[self._seen :], len(session.branch)
        for entry in fresh:
            self._enter(entry)
        return moved or bool(fresh)

    def take(self, event: Event) -> None:
        """What is under way, and so not in the session yet."""
        block: Block | None = None
        match event:
            case pb.MessageUpdateEvent():
                if not (block := self._reply):
                    self.add(block := Reply(streaming=True))
                self._reply = block
                block.text += event.delta.text
                block.reasoning += event.delta.reasoning
            case pb.ModelRetryEvent() | pb.AgentEndEvent() if self._reply:
                block, self._reply = self._reply, None
                block.text = block.reasoning = ""
            case pb.ToolExecutionStartEvent() if event.tool_call_id not in self._calls:
                # The model's calls are open already, so one that it named "!" cannot pass for the user's.
                self._open(
                    event.tool_call_id, Call(event.tool_name, event.input, shell=event.tool_name == "!")
                )
            case pb.ToolCallEvent() if block := self._calls.get(event.tool_call_id):
                block.input = event.input
            case pb.ToolExecutionUpdateEvent() if block := self._calls.get(event.tool_call_id):
                block.progress(event.text)
            case pb.ToolExecutionEndEvent() if block := self._calls.get(event.tool_call_id):
                block.result, block.output = event.result, ""
        if block:
            block.changed()

    def visible(self, view: View, height: int) -> list[Strip]:
        for block in self.in_view:
            if block.unfinished:
                block.changed()
        index, skip = min(self._top or (len(self.blocks), 0), end := self._last_page(view, height))
        if (index, skip) == end:
            self._top = None
        rows: list[Strip] = []
        self.in_view = []
        while index < len(self.blocks) and len(rows) < height:
            self.in_view.append(self.blocks[index])
            rows += self.blocks[index].lines(view)[skip : skip + height]
            index, skip = index + 1, 0
        ALLOWANCE.put_off += any(block.unfinished for block in self.in_view)
        return [*rows[:height], *[BLANK] * (height - len(rows))]

    def scroll(self, lines: int, view: View, height: int) -> None:
        self._top = self._moved(self._top or self._last_page(view, height), lines, view)

    def to_start(self) -> None:
        self._top = (0, 0)

    def _last_page(self, view: View, height: int) -> tuple[int, int]:
        return self._moved((len(self.blocks), 0), -height, view)

    def _moved(self, start: tuple[int, int], lines: int, view: View) -> tuple[int, int]:
        def size(index: int) -> int:
            return len(self.blocks[index].lines(view))

        index, offset = start[0], start[1] + lines
        while offset < 0 and index > 0:
            index -= 1
            offset += size(index)
        while index < len(self.blocks) and offset >= size(index):
            index, offset = index + 1, offset - size(index)
        return index, max(offset, 0)

    def _open(self, call_id: str, call: Call) -> None:
        self._calls[call_id] = call
        self.add(call)

    def _enter(self, entry: pb.Entry) -> None:
        match entry.WhichOneof("kind"):
            case "message":
                self._message(entry)
            case "custom":
                self.add(Remark("", extension=entry.extension, entry=entry))
            case "summary":
                what = "Compacted the conversation." if entry.summary.compaction else "Left a branch."
                self.add(Remark(f"{what}\n{entry.summary.text}", extension=entry.extension, folds=True))
            case "edit":
                self.add(Remark("Changed what the model sees of the above.", extension=entry.extension))
            case "note" if entry.note.level != pb.LEVEL_DEBUG:
                self._note(entry.note, entry.extension)

    def _note(self, note: pb.Note, extension: str) -> None:
        block: Block = Remark(
            note.text + "…" * note.loading, _LEVELS.get(note.level, "muted"), extension, folds=True
        )
        if note.tool_name:
            result = None if note.loading else text_result(note.text, is_error=note.level == pb.LEVEL_ERROR)
            block = Call(note.tool_name, note.input, extension, result=result)
        end = len(self.blocks)
        place = self._notes.setdefault((extension, note.key), end) if note.key else end
        self.blocks[place : place + 1] = [block]

    def _message(self, entry: pb.Entry) -> None:
        message = entry.message
        extension = message.extension or entry.extension
        if message.role == pb.ROLE_TOOL:
            if call := self._calls.pop(message.tool_call_id, None):
                call.result = pb.ToolResult(
                    content=message.content, details=message.details, is_error=message.is_error
                )
                call.changed()
        elif extension:
            drawable = entry if message.custom_type else None
            self.add(Remark(said_text(message.content), "text", extension, drawable, folds=True))
        elif message.custom_type == "user_bash":
            self._shell(message)
        elif message.role == pb.ROLE_USER:
            self.add(Said(said_text(message.content)))
        else:
            self._answer(message)

    def _answer(self, message: pb.Message) -> None:
        if not (reply := self._reply):
            self.add(reply := Reply())
        self._reply, reply.streaming, reply.text = None, False, text_of(message.content)
        reply.reasoning = "".join(block.reasoning.text for block in message.content)
        reply.changed()
        for call in tool_calls(message):
            if not (call.provider_executed and call.id in self._calls):  # it was drawn as it ran
                self._open(call.id, Call(call.name, pb.Json(text=call.arguments)))

    def _shell(self, message: pb.Message) -> None:
        # A hook on the message may have changed its details.
        details = {"command": "", "status": 0} | fields_of(message.details)
        ran = (each.subject for each in self._calls.values() if each.shell)
        if str(details["command"]) in ran:
            return  # it was drawn as it ran
        output = text_of(message.content).partition(f"$ {details['command']}\n")[2].rpartition("\n")[0]
        self.add(
            Call(
                "!", message.details, shell=True, result=text_result(output, is_error=details["status"] != 0)
            )
        )

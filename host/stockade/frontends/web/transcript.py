"""The current session as the page's list of items. Components are given these, so all is scrubbed."""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import count

from stockade.base.content import text_of, tool_calls
from stockade.base.events import Event, Notice
from stockade.base.text import inert, one_line
from stockade.features.commands.shell import TOOL_NAME as USER_SHELL
from stockade.frontends import json_shapes as shapes
from stockade.frontends.activity import gist
from stockade.frontends.json_shapes import Record
from stockade.sessions.session import Session
from stockade_protocol import pb

_LEVELS = {pb.LEVEL_WARNING: "warning", pb.LEVEL_ERROR: "error"}
_NOTICES = 100
_LIVE_CHARACTERS = 20_000


class Transcript:
    """An item is replaced and never edited, so that what a page already has is known by identity."""

    def __init__(self, scrub: Callable[[str], str]) -> None:
        self.items: list[Record] = []
        self.notices: deque[Record] = deque(maxlen=_NOTICES)
        self._scrub, self._numbers = scrub, count()
        self._branch: list[pb.Entry] | None = None
        self._seen = 0
        self._places: dict[str, int] = {}
        self._text = self._reasoning = ""
        self._output: dict[str, str] = {}
        self._shells: dict[str, str] = {}

    def sync(self, session: Session) -> None:
        # A session makes a new list when it moves to another branch.
        if session.branch is not self._branch:
            if self._branch is not None:
                self.notices.clear()
            self.items, self._branch, self._seen, self._places = [], session.branch, 0, {}
        fresh, self._seen = session.branch[self._seen :], len(session.branch)
        for entry in fresh:
            self._enter(entry)

    def live(self) -> Record:
        """What is under way, and so not in the session yet."""
        return {
            "text": self._clean(self._text),
            "reasoning": self._clean(self._reasoning),
            "output": dict(self._output),
            "shells": dict(self._shells),
        }

    def take(self, event: Event) -> None:
        match event:
            case Notice() if event.level != "debug":
                self._notice(event.text, event.level, event.extension)
            case pb.MessageUpdateEvent():
                self._text += event.delta.text
                self._reasoning += event.delta.reasoning
            case pb.ModelRetryEvent():
                self._text = self._reasoning = ""
                self._notice(f"{event.reason} Trying again in {event.seconds:.0f} s.", "warning")
            case pb.AgentEndEvent():
                self._text = self._reasoning = ""
            case pb.ToolExecutionStartEvent() if event.tool_name == USER_SHELL:
                # The model's calls are listed already, so one that it named "!" cannot pass for the user's.
                if event.tool_call_id not in self._places:
                    self._shells[event.tool_call_id] = inert(gist(shapes.value(event.input.text)))
            case pb.ToolCallEvent():  # as rewritten
                self._amend(event.tool_call_id, self._arguments(event.input.text))
            case pb.ToolExecutionUpdateEvent():
                so_far = self._output.get(event.tool_call_id, "") + inert(event.text)
                self._output[event.tool_call_id] = so_far[-_LIVE_CHARACTERS:]
            case pb.ToolExecutionEndEvent():
                self._output.pop(event.tool_call_id, None)
                command = self._shells.pop(event.tool_call_id, None)
                last = self.items[-1] if self.items else {}
                # What `!!` prints is in no entry.
                if command is not None and last.get("command") != command:
                    self._notice(f"$ {command}\n{text_of(event.result.content)}", "info")

    def _notice(self, text: str, level: str, extension: str = "") -> None:
        shape = {"id": f"notice-{next(self._numbers)}", "type": "log", "after": len(self.items)}
        self.notices.append(
            shape | {"text": self._clean(text)[:_LIVE_CHARACTERS], "level": level, "extension": extension}
        )

    def _enter(self, entry: pb.Entry) -> None:
        item: Record = {"id": entry.id, "type": "log", "created": entry.created, "extension": entry.extension}
        match entry.WhichOneof("kind"):
            case "message":
                self._message(entry.message, item | {"extension": entry.message.extension or entry.extension})
            case "summary":
                what = "Compacted the conversation." if entry.summary.compaction else "Left a branch."
                self.items.append(item | {"text": self._clean(f"{what}\n{entry.summary.text}")})
            case "edit":
                self.items.append(item | {"text": "Changed what the model sees of the above."})
            case "note" if entry.note.level != pb.LEVEL_DEBUG:
                note, end = entry.note, len(self.items)
                text = f"{note.tool_name}: " * bool(note.tool_name) + note.text + "…" * note.loading
                place = self._places.setdefault(f"{entry.extension} {note.key}", end) if note.key else end
                level = _LEVELS.get(note.level, "info")
                self.items[place : place + 1] = [item | {"text": self._clean(text), "level": level}]

    def _message(self, message: pb.Message, item: Record) -> None:
        item |= {"text": self._clean(text_of(message.content)), "images": _images(message.content)}
        details = shapes.value(self._scrub(message.details.text))
        details = details if isinstance(details, dict) else {}
        if message.role == pb.ROLE_TOOL:
            result = {"text": item["text"], "images": item["images"], "finished": True}
            diff = {"diff": inert(details["diff"])} if isinstance(details.get("diff"), str) else {}
            self._amend(message.tool_call_id, result | diff | {"failed": message.is_error})
        elif item["extension"]:
            self.items.append(item)
        elif message.custom_type == "user_bash":
            command = inert(str(details.get("command", "")))
            output = item["text"].partition(f"$ {command}\n")[2] or item["text"]
            self.items.append(item | {"type": "shell", "command": command, "text": output})
        elif message.role == pb.ROLE_USER:
            self.items.append(item | {"type": "user"})
        else:
            self._response(message, item)

    def _response(self, message: pb.Message, item: Record) -> None:
        self._text = self._reasoning = ""
        reasoning = self._clean("".join(block.reasoning.text for block in message.content))
        if item["text"] or reasoning or message.error:
            facts = {"model": message.model, "usage": shapes.usage(message.usage)}
            said = {"reasoning": reasoning, "error": self._clean(message.error)}
            self.items.append(item | {"type": "response"} | facts | said)
        for call in tool_calls(message):
            self._places[call.id] = len(self.items)
            named = {"id": call.id, "type": "tool", "name": one_line(self._scrub(call.name), 64), "text": ""}
            self.items.append(item | named | self._arguments(call.arguments))

    def _arguments(self, text: str) -> Record:
        arguments = shapes.value(self._scrub(text))
        fields = arguments.items() if isinstance(arguments, dict) else ()
        simple = {key: value for key, value in fields if not isinstance(value, dict | list)}
        return {"args": arguments, "gist": one_line(gist(simple), 300)}

    def _amend(self, call_id: str, change: Record) -> None:
        if (place := self._places.get(call_id)) is not None:
            self.items[place] = self.items[place] | change

    def _clean(self, text: str) -> str:
        return inert(self._scrub(text))


def _images(content: Iterable[pb.Content]) -> list[str]:
    images = shapes.content(block for block in content if block.HasField("image"))
    return [f"data:{each['mimeType']};base64,{each['data']}" for each in images]

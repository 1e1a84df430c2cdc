"""The transcript in the shapes that the page draws. All is scrubbed, because components get it too."""

from collections.abc import Callable, Iterable, Sequence
from weakref import WeakKeyDictionary

from stockade.base.content import text_of
from stockade.base.text import inert, one_line
from stockade.features.commands.shell import UNCONFINED_LABEL
from stockade.frontends import json_shapes as shapes
from stockade.frontends.activity import gist
from stockade.frontends.json_shapes import Record
from stockade.frontends.transcript import Item, Transcript, fields_of
from stockade_protocol import pb

_NOTICES = 100
_LIVE_CHARACTERS, _NOTICE_CHARACTERS = 20_000, 250_000


class PageItems:
    """Splits the transcript into stored items, which are sent once, and what is passing or under way."""

    def __init__(self, transcript: Transcript, scrub: Callable[[str], str]) -> None:
        self._transcript, self._scrub = transcript, scrub
        # The same item gives the same record, so that what a page already has is known by identity.
        self._records = WeakKeyDictionary[Item, Record]()

    def current(self, outdated: Sequence[str]) -> tuple[list[Record], Record]:
        """Gives the stored items, and the `notices` and `live` sections of the page's state.

        A notice that holds any text in `outdated` is left out.
        """
        stored: list[Record] = []
        notices: list[Record] = []
        live: Record = {"text": "", "reasoning": "", "output": {}, "shells": {}}
        for item in self._transcript.items:
            if item.kind in ("tool", "shell") and not item.result:
                live["output"][item.id] = inert(item.text[-_LIVE_CHARACTERS:])
            # An extension can empty the conversation too, but it must not hide from the user what happened.
            if item.entry and item.entry.edit.clear and not item.extension:
                stored, notices = [], []
            elif item.entry:
                if item.text or item.reasoning or item.name or self._record(item)["images"]:
                    stored.append(self._record(item))
            elif item.kind == "response":
                live |= {"text": self._clean(item.text), "reasoning": self._clean(item.reasoning)}
            elif item.kind == "shell" and not item.result:
                live["shells"][item.id] = self._record(item)["command"]
            elif item.kind != "tool" and not _needless(item, outdated):
                notices.append(self._record(item) | {"after": len(stored)})
        return stored, {"notices": notices[-_NOTICES:], "live": live}

    def _record(self, item: Item) -> Record:
        if item not in self._records:
            self._records[item] = self._shape(item)
        return self._records[item]

    def _shape(self, item: Item) -> Record:
        text = self._clean(text_of(item.result.content) if item.result else item.text)
        shape: Record = {
            "id": item.id,
            "type": item.kind,
            "extension": item.extension,
            "images": _images(item),
        }
        shape |= {"text": text, "created": item.entry.created} if item.entry else {"text": _shortened(text)}
        if item.kind == "shell":
            return shape | {"command": self._clean(str(fields_of(item.input).get("command", "")))}
        if item.kind == "response" and item.entry:
            message = item.entry.message
            facts = {"model": message.model, "usage": shapes.usage(message.usage)}
            return shape | facts | {"reasoning": self._clean(item.reasoning)}
        if item.kind == "tool" and not item.extension:
            return shape | self._call(item)
        # An extension's picture of a call is drawn as its remark, so that it cannot pass for a real one.
        name = f"{self._clean(item.name)}: " if item.name else ""
        return shape | {
            "type": "user" if item.kind == "user" else "log",
            "level": item.level,
            "syntax": item.syntax,
            "text": name + shape["text"],
        }

    def _call(self, item: Item) -> Record:
        arguments = shapes.value(self._scrub(item.input.text))
        fields = arguments.items() if isinstance(arguments, dict) else ()
        simple = {key: value for key, value in fields if not isinstance(value, dict | list)}
        shape = {
            "name": one_line(self._scrub(item.name), 64),
            "args": arguments,
            "gist": one_line(gist(simple), 300),
        }
        if not item.result:
            return shape | {"text": ""}
        diff = fields_of(item.result.details).get("diff")
        shown = {"diff": self._clean(diff)} if isinstance(diff, str) else {}
        return shape | shown | {"finished": True, "failed": item.result.is_error}

    def _clean(self, text: str) -> str:
        return inert(self._scrub(text))


def _needless(notice: Item, outdated: Sequence[str]) -> bool:
    """The card of a `!` command already names it, and says that it is unconfined."""
    repeats = not notice.extension and notice.text.startswith(UNCONFINED_LABEL)
    return repeats or any(each in notice.text for each in outdated)


def _shortened(text: str) -> str:
    return (
        text if len(text) <= _NOTICE_CHARACTERS else f"{text[:_NOTICE_CHARACTERS]}\n[It is cut short here.]"
    )


def _images(item: Item) -> list[str]:
    holder = item.result or (item.entry.message if item.entry and item.kind != "tool" else None)
    return image_urls(holder.content) if holder else []


def image_urls(content: Iterable[pb.Content]) -> list[str]:
    images = shapes.content(block for block in content if block.HasField("image"))
    return [f"data:{each['mimeType']};base64,{each['data']}" for each in images]

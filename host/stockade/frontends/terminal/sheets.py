"""What takes the editor's place for a while: the base, and the dialogs."""

from dataclasses import dataclass, field

import anyio
from textual.events import Key
from textual.strip import Strip

from stockade.base.questions import Answer, Question
from stockade.frontends.terminal.keys import ANSWER_KEY, NEW_LINE_KEYS, typed
from stockade.frontends.terminal.lines import BLANK, cut, first_lines, line, prose, window
from stockade.frontends.terminal.look import Look
from stockade.frontends.terminal.surfaces import credit, frame_bottom, frame_top, sided

_MAX_TEXT, _MAX_LINES = 20_000, 500
_LIST_ROWS = 10


@dataclass
class Drawn:
    above: list[Strip]
    below: list[Strip] = field(default_factory=list)


class Sheet:
    """A question, a list or a view that is shown above the editor, or in its place.

    Of the sheets that are open, the first of the highest rank is shown. One that the user did not ask for
    can appear in the middle of a sentence, so it leaves the keyboard with the editor until the user presses
    `ANSWER_KEY`, which is no part of typing.
    """

    rank = 0
    has_keyboard = True
    extension: str | None = None
    hosts_own = False  # nothing of an extension's is drawn beside it
    overflows = False  # it has more than fits, so scrolling moves it and not the conversation
    stops_run = False  # when it is dismissed
    draft: str | None = None  # the text of its field, while it has one

    def __init__(self) -> None:
        self.answer: Answer | None = None
        self.done = anyio.Event()
        self.shown_at: float | None = None
        self.offset, self.page_rows = 0, 1

    def finish(self, answer: Answer | None = None) -> None:
        self.answer = answer
        self.done.set()

    def come_into_view(self) -> None:
        """After a switch of desks, no key that was pressed before the sheet is drawn again can answer it."""
        self.shown_at = None
        self.has_keyboard = self.has_keyboard and type(self).has_keyboard

    def heeds(self, at: float) -> bool:
        """Whether what was typed at that time was meant for it."""
        return self.shown_at is not None and at >= self.shown_at

    def has_use_for(self, text: str) -> bool:
        """Whether it takes this typed or pasted text. If not, the text and the keyboard go to the editor."""
        return True

    def draw(self, width: int, height: int, look: Look, now: float) -> Drawn:
        raise NotImplementedError

    def press(self, key: Key) -> bool:
        """False leaves the key to the text field."""
        raise NotImplementedError

    def paste(self, text: str) -> None:
        """Called only while it has no text field."""

    def page(self, count: int, room: int) -> slice:
        """The part of that many lines which is scrolled into view."""
        self.overflows, self.page_rows = count > room, room
        self.offset = max(0, min(self.offset, count - room))
        return slice(self.offset, self.offset + room)


class Dialog(Sheet):
    """An extension's dialog, or one of the host's lists."""

    def __init__(self, question: Question, has_keyboard: bool = True) -> None:
        super().__init__()
        self._question, self.has_keyboard = question, has_keyboard
        self.extension, self.rank = question.extension, 0 if question.extension else 1
        self._choices = question.choices
        self.draft = None if self._choices else question.text
        self._filter, self._matches = "", list(self._choices)
        self._chosen = next((at for at, each in enumerate(self._choices) if each.id == question.chosen), 0)
        self._text: tuple[tuple[int, Look], list[Strip]] | None = None

    def draw(self, width: int, height: int, look: Look, now: float) -> Drawn:
        question = self._question
        title = credit(question.extension, look) if question.extension else BLANK
        listed = self._list(width - 4, max(min(_LIST_ROWS, height - 6), 1), look) if self._choices else []
        text, room = self._prose(width - 4, look), max(height - len(listed) - 2, 1)
        hints = ["↑↓ choose", "type to filter"] if self._choices else []
        hints += ["ctrl+j new line"] * (question.kind == "editor") + ["pgdn more"] * (len(text) > room)
        rows = [*text[self.page(len(text), room)], *listed]
        hints = [*hints, "enter accept"] if self.has_keyboard else [f"{ANSWER_KEY} to answer"]
        bottom = frame_bottom(" · ".join([*hints, "esc cancel"]), width, look)
        return Drawn([frame_top(title, width, look), *sided(rows, width, look)], [bottom])

    def press(self, key: Key) -> bool:
        if key.key == "escape":
            self.finish()
        elif self.draft is not None:
            if key.key != "enter":
                return key.key in NEW_LINE_KEYS and self._question.kind != "editor"
            self.finish(Answer(text=self.draft))
        elif key.key == "enter" and self._matches:
            self.finish(Answer(self._matches[self._chosen].id))
        elif key.key in ("up", "down", "ctrl+r") and self._matches:
            self._chosen = (self._chosen + (-1 if key.key == "up" else 1)) % len(self._matches)
        elif key.key == "backspace":
            self._narrow(self._filter[:-1])
        elif text := typed(key):
            self._narrow(self._filter + text)
        return True

    def paste(self, text: str) -> None:
        self._narrow(self._filter + text[:200])

    def _narrow(self, text: str) -> None:
        words = text.casefold().split()
        self._filter, self._chosen = text, 0
        self._matches = [each for each in self._choices if all(w in each.label.casefold() for w in words)]

    def _prose(self, width: int, look: Look) -> list[Strip]:
        if not self._text or self._text[0] != (width, look):
            question = self._question
            rest = "\n".join(part for part in (question.subject, *question.notes) if part)
            rows = prose(_clipped(question.title), width, look("bold"))
            self._text = ((width, look), [*rows, *(prose(_clipped(rest), width) if rest else ())])
        return self._text[1]

    def _list(self, width: int, most: int, look: Look) -> list[Strip]:
        rows = [
            cut(
                option(self._matches[index].label[:500], self.has_keyboard and index == self._chosen, look),
                width,
            )
            for index in window(len(self._matches), self._chosen, most)
        ]
        if self._filter or len(self._matches) > most:
            place = f"{self._chosen + 1} of {len(self._matches)}" if self._matches else "no match"
            rows.append(line((f"  {place}  ", look("muted")), self._filter))
        return rows


def option(label: str, chosen: bool, look: Look) -> Strip:
    return line((f"» {label}", look("bold accent"))) if chosen else line(f"  {label}")


def _clipped(text: str) -> str:
    start = first_lines(text[:_MAX_TEXT], _MAX_LINES)
    return text if start == text else f"{start}…"

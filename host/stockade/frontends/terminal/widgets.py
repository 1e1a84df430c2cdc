"""The screen is two runs of lines with a text field between them."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from rich.style import Style
from textual.events import Key
from textual.geometry import Region
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import TextArea

from stockade.base.text import inert
from stockade.frontends.terminal.keys import NEW_LINE_KEYS, typed
from stockade.frontends.terminal.lines import BLANK, fill, line

_LONG_LINES, _LONG_CHARACTERS = 10, 1000
_PASTE_MARK = re.compile(r"\[paste #\d+: \d+ (?:lines|characters)\]")
# The keys of a shell's line editor that Textual lacks, each with Textual's key for the same thing.
_SHELL_KEYS = {
    "ctrl+b": "left",
    "ctrl+f": "right",
    "alt+d": "alt+delete",
    **dict.fromkeys(("alt+b", "alt+left"), "ctrl+left"),
    **dict.fromkeys(("alt+f", "alt+right"), "ctrl+right"),
    **dict.fromkeys(("ctrl+underscore", "ctrl+minus"), "ctrl+z"),
}
_CUTTING = ("delete_word", "delete_to", "cut")


class LinesWidget(Widget):
    def __init__(self) -> None:
        super().__init__()
        self._rows: Sequence[Strip] = ()
        self._ground = Style()

    def show(self, rows: Sequence[Strip], ground: Style) -> None:
        before, self._rows = self._rows if ground == self._ground else (), rows
        self._ground, self.styles.height = ground, len(rows)
        for y, (old, new) in enumerate(zip_longest(before, rows)):
            if old != new:
                self.refresh(Region(0, y, self.size.width, 1))

    def render_line(self, y: int) -> Strip:
        row = fill(self._rows[y] if y < len(self._rows) else BLANK, self.size.width, self._ground)
        if self.text_selection and (span := self.text_selection.get_span(y)):
            start, end = span[0], row.cell_length if span[1] < 0 else span[1]
            chosen = row.crop(start, end).apply_style(Style(reverse=True))
            row = line(row.crop(0, start), chosen, row.crop(end))
        return row.apply_offsets(0, y)

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        return selection.extract("\n".join(row.text.rstrip() for row in self._rows)), "\n"

    def selection_updated(self, selection: Selection | None) -> None:
        self.refresh()


class Field(TextArea):
    """The app hands it keys one by one: through Textual's queues, a letter can overtake a backspace."""

    def __init__(self) -> None:
        super().__init__(compact=True, highlight_cursor_line=False)
        self.cursor_blink = False
        # Whether the user alone wrote the start, and nobody else has changed anything since.
        self.users_own = True
        self._pastes: dict[str, str] = {}  # by the mark that stands for each
        self._deleted = ("", True)  # the text that was last cut, and whether it was the user's own

    @property
    def whole_text(self) -> str:
        """The text, with each long paste in place of its mark."""
        return _PASTE_MARK.sub(lambda mark: self._pastes.get(mark[0], mark[0]), self.text)

    @property
    def cursor(self) -> int:
        row, column = self.cursor_location
        return sum(len(each) + 1 for each in self.document.lines[:row]) + column

    @property
    def rows(self) -> int:
        return self.wrapped_document.height

    def put(self, text: str, users_own: bool) -> None:
        self.load_text(_clean(text))
        self.move_cursor(self.document.end)
        self.users_own = users_own or not text
        if not text:
            self._pastes.clear()

    def paste(self, text: str) -> None:
        """Shows a long text as a short mark, except in a shell command, where all that runs must be seen."""
        text = _clean(text)
        lines = len(text.splitlines())
        if (lines > _LONG_LINES or len(text) > _LONG_CHARACTERS) and not self.text.startswith("!"):
            size = f"{lines} lines" if lines > 1 else f"{len(text)} characters"
            mark = f"[paste #{len(self._pastes) + 1}: {size}]"
            self._pastes[mark], text = text, mark
        self.write(text)

    def write(self, text: str, users_own: bool = True, replacing: int = 0) -> None:
        """At the cursor, in place of the selection or of that many characters before it."""
        start, end = sorted(self.selection)
        if replacing:
            start = self.document.get_location_from_index(self.cursor - replacing)  # type: ignore[attr-defined]
        if users_own and start == (0, 0) and text in ("!", "/") and not self.users_own:
            self._reclaim()
        self.move_cursor(self.replace(_clean(text), start, end).end_location)
        self.users_own &= users_own

    async def press(self, key: Key) -> None:
        if text := "\n" if key.key in NEW_LINE_KEYS else typed(key):
            return self.write(text)
        if key.key == "ctrl+y":
            return self.write(*self._deleted)
        before = self.text
        if key.key == "backspace" and self.selection.is_empty:
            for mark in filter(before[: self.cursor].endswith, self._pastes):
                return self.write("", replacing=len(mark))
        for binding in self._bindings.key_to_bindings.get(_SHELL_KEYS.get(key.key, key.key), ())[:1]:
            await self.run_action(binding.action)
            if binding.action.startswith(_CUTTING) and (gone := len(before) - len(self.text)):
                self._deleted = (before[self.cursor : self.cursor + gone], self.users_own)
        if not self.users_own and not self.text:
            self._reclaim()

    def action_paste(self) -> None:
        self.write(*self._deleted)

    def _reclaim(self) -> None:
        self.users_own = True
        self.history.clear()  # or undo would bring back what an extension wrote


def _clean(text: str) -> str:
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\u2028", "\n").replace("\u2029", "\n")
    return inert(text)

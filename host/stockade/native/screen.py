"""Reads plain text out of what an agent draws, and infers from it whether the agent has reached its limit."""

import re
from collections.abc import Sequence

from stockade.native.escapes import ESCAPE

_KEPT = 60_000
# An agent at its limit says little more. One that only showed a file with the phrase in it goes on working.
_MOST_AFTER_LIMIT = 1000
_POSITION = re.compile(r"\x1b\[(\d{1,5});(\d{1,5})H")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class AgentScreen:
    """Collects the lines that an agent has drawn. Full-screen programs redraw them, so each is kept once."""

    def __init__(self, limit_phrases: Sequence[str]) -> None:
        self.lines_seen = 0
        self._phrases = [_squeezed(phrase) for phrase in limit_phrases]
        self._lines: dict[str, None] = {}
        self._size = self._row = self._column = 0
        self._unfinished = self._recent = ""
        self._since_phrase: int | None = None

    @property
    def shows_limit(self) -> bool:
        """Whether a limit phrase is among the last things that the agent said."""
        return self._since_phrase is not None and self._since_phrase <= _MOST_AFTER_LIMIT

    def feed(self, drawn: str) -> str:
        """Takes output that holds only whole escape sequences, and returns its plain text."""
        text = _CONTROLS.sub("", ESCAPE.sub(self._movement, drawn))
        for index, piece in enumerate(text.split("\n")):
            if index:
                self._end_line()
            self._unfinished = (self._unfinished + piece)[-_KEPT:]
            self._look_for_phrase(_squeezed(piece))
        return text

    def transcript(self) -> str:
        """Returns the end of what was shown."""
        return "\n".join([*self._lines, self._unfinished]).rstrip()

    def _movement(self, escape: re.Match[str]) -> str:
        """Returns a space for a move of the cursor along its row, and a line break for any other move."""
        if position := _POSITION.fullmatch(escape[0]):
            row, column = map(int, position.groups())
            along = row == self._row and column > self._column
            self._row, self._column = row, column
            return " " if along else "\n"
        if not escape[0].startswith("\x1b["):
            return ""
        return " " if escape[0][-1] in "CG" else "\n" if escape[0][-1] in "BEHdf" else ""

    def _look_for_phrase(self, piece: str) -> None:
        for phrase in self._phrases:
            if phrase in self._recent[max(len(self._recent) - len(phrase) + 1, 0) :] + piece:
                self._since_phrase = 0
        self._recent = (self._recent + piece)[-max(map(len, self._phrases), default=1) :]

    def _end_line(self) -> None:
        line, self._unfinished = self._unfinished.rstrip(), ""
        if not line:
            return
        if line in self._lines:
            del self._lines[line]
        else:
            self.lines_seen += 1
            self._size += len(line)
            if self._since_phrase is not None:
                self._since_phrase += len(_squeezed(line))
        self._lines[line] = None
        while self._size > _KEPT:
            del self._lines[oldest := next(iter(self._lines))]
            self._size -= len(oldest)


def without(text: str, phrases: Sequence[str]) -> str:
    """Removes limit phrases from a handoff. The next agent may show it, and would seem to be at its limit."""
    for phrase in phrases:
        text = re.sub(r"\s*".join(map(re.escape, "".join(phrase.split()))), "[…]", text, flags=re.IGNORECASE)
    return text


def _squeezed(text: str) -> str:
    """Programs often draw a space by moving the cursor, so spaces do not count at all."""
    return "".join(text.split()).casefold()

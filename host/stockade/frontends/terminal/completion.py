"""The list of completions under the editor."""

import heapq
import re
from collections.abc import Sequence
from dataclasses import dataclass

from textual.strip import Strip

from stockade.frontends.terminal.lines import cut, fill, line, window
from stockade.frontends.terminal.look import Look
from stockade_protocol import pb

_MENTION = re.compile(r"(?:^|\s)(@\S*)\Z")
_MAX_FILES = 50


@dataclass(frozen=True)
class MenuItem:
    value: str
    description: str
    replacing: int  # characters before the cursor
    extension: str


class Menu:
    def __init__(self) -> None:
        self.text, self.cursor = "", 0
        self.chosen = 0
        self.picked = False  # the user has moved to an item
        self._offers: dict[str, list[MenuItem]] = {}
        self._fresh: set[str] = set()
        self._dismissed = False

    @property
    def before(self) -> str:
        return self.text[: self.cursor]

    @property
    def wanted(self) -> bool:
        """Whether the host has completions for this kind of text."""
        return self.is_command or mention(self.before) is not None

    @property
    def is_command(self) -> bool:
        return self.text.startswith("/") and "\n" not in self.text and self.cursor == len(self.text)

    @property
    def items(self) -> list[MenuItem]:
        return [] if self._dismissed else [item for key in sorted(self._offers) for item in self._offers[key]]

    @property
    def current(self) -> MenuItem | None:
        """None also while the list still shows what was found for earlier text."""
        item = items[self.chosen % len(items)] if (items := self.items) else None
        return item if item and item.extension in self._fresh else None

    def moved_to(self, text: str, cursor: int) -> bool:
        """True if the host should look for completions."""
        if (text, cursor) == (self.text, self.cursor):
            return False
        self.text, self.cursor, self.chosen = text, cursor, 0
        self.picked = self._dismissed = False
        # The host's list stays until the next one arrives, or it would flicker.
        self._offers, self._fresh = {"": self._offers.get("", [])} if self.wanted else {}, set()
        return self.wanted

    def offer(self, extension: str, replacing: int, items: Sequence[pb.Completion]) -> None:
        self._offers[extension] = [
            MenuItem(each.value, each.description, replacing, extension) for each in items
        ]
        self._fresh.add(extension)

    def move(self, step: int) -> None:
        self.chosen, self.picked = (self.chosen + step) % len(self.items), True

    def dismiss(self) -> None:
        self._dismissed = True

    def draw(self, width: int, rows: int, look: Look) -> list[Strip]:
        items = self.items
        shown = window(len(items), self.chosen, rows)
        column = min(max((len(items[index].value) for index in shown), default=0) + 2, width - 4)
        drawn = []
        for index in shown:
            item, chosen = items[index], index == self.chosen
            value = cut(line((item.value[:500], look("bold accent" if chosen else "text"))), column)
            mark = (f"┆ {item.extension} " if item.extension else "  ", look("muted"))
            about = (item.description[:500], look("muted"))
            drawn.append(cut(line(mark, fill(value, column), about), width))
        return drawn


def mention(before: str) -> str | None:
    """The @word that ends at the cursor."""
    found = _MENTION.search(before[-300:])
    return found[1] if found else None


def matching_files(paths: Sequence[str], word: str) -> list[pb.Completion]:
    """Those that hold the word's letters in order, best first."""
    word = word.casefold()

    def rank(path: str) -> tuple[int, int, str] | None:
        folded = path.casefold()
        name, letters = folded.rpartition("/")[2], iter(folded)
        if not all(letter in letters for letter in word):
            return None
        return -sum((name.startswith(word), word in name, word in folded)), len(path), path

    best = heapq.nsmallest(_MAX_FILES, filter(None, map(rank, paths)))
    return [pb.Completion(value=f'@"{path}"' if " " in path else f"@{path}") for _, _, path in best]

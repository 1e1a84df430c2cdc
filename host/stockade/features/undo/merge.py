"""Applies one change to a file that somebody else has changed too."""

import stat
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from stockade.tools.alignment import shared_lines


class Content(NamedTuple):
    """What is at a path: its st_mode, which is 0 if there is nothing, and a file's bytes or a link's text."""

    mode: int
    data: bytes = b""


NOTHING = Content(0)


@dataclass(frozen=True, order=True)
class _Hunk:
    start: int
    end: int
    theirs: bool
    lines: tuple[str, ...]


def carry_over(old: Content, new: Content, now: Content) -> Content | None:
    """Makes to `now` the change that led from `old` to `new`. None if that would undo another's change."""
    if now in (old, new):
        return new
    if new == NOTHING and stat.S_IFMT(old.mode) == stat.S_IFMT(now.mode) and old.data == now.data:
        return NOTHING
    mode = new.mode if new.mode and old.mode == now.mode else now.mode
    if stat.S_ISDIR(now.mode) and stat.S_ISDIR(new.mode):
        return Content(mode)
    # A file that is to go stays for the sake of the lines that others added to it.
    if not all(stat.S_ISREG(each) for each in (old.mode, new.mode or old.mode, now.mode)):
        return None
    data = merge_lines(old.data, new.data, now.data)
    return None if data is None else Content(mode, data)


def merge_lines(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Both sides' changes to `base`, or None if they touch the same line. Neighbouring changes both stay."""
    if base in (ours, theirs) or ours == theirs:
        return theirs if base == ours else ours
    if any(b"\0" in each for each in (base, ours, theirs)):
        return None
    # Latin-1 maps bytes to characters one to one. Splitting between lines, and not after each, lets a line
    # be added to a file that does not end in a line feed.
    lines, our_lines, their_lines = (each.decode("latin-1").split("\n") for each in (base, ours, theirs))
    if not ours:
        our_lines = [""] if lines[-1] == "" else []
    hunks = sorted([*_hunks(lines, our_lines, False), *_hunks(lines, their_lines, True)])
    merged: list[str] = []
    done, last = 0, None
    for hunk in hunks:
        if last and (hunk.start, hunk.end, hunk.lines) == (last.start, last.end, last.lines):
            continue
        if hunk.start < done:
            return None
        merged += [*lines[done : hunk.start], *hunk.lines]
        done, last = hunk.end, hunk
    return "\n".join([*merged, *lines[done:]]).encode("latin-1")


def _hunks(old: list[str], new: list[str], theirs: bool) -> list[_Hunk]:
    # What follows a final line feed is no line, and must not be paired with a blank line further up.
    tail = int(bool(new) and old[-1] == new[-1] == "")
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    shared = pairwise([(-1, -1), *shared_lines(old, new), (len(old), len(new))])
    return [
        _Hunk(x + 1, next_x, theirs, tuple(new[y + 1 : next_y]))
        for (x, y), (next_x, next_y) in shared
        if (next_x, next_y) != (x + 1, y + 1)
    ]

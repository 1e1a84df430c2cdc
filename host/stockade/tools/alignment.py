"""Finds which lines two versions of a text have in common."""

import re
from collections.abc import Sequence

# The search costs the square of the differences that it looks across. After this many, it keeps the
# best path so far and starts again from its end, so the result stays right but may not be the shortest.
_LOOKAHEAD = 300

# A run of shared lines: where it starts in the old text, where in the new, and its length.
Run = tuple[int, int, int]


def split_lines(text: str) -> list[str]:
    """The lines with their ends. Unlike `str.splitlines`, only a line feed ends a line."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def shared_lines(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The index in `old` and in `new` of each line that stays, in order."""
    # A line that only one side has cannot be shared, and leaving it out makes most searches trivial.
    in_both = set(old) & set(new)
    old_at, new_at = ([at for at, line in enumerate(side) if line in in_both] for side in (old, new))
    left, right = [old[at] for at in old_at], [new[at] for at in new_at]
    pairs: list[tuple[int, int]] = []
    x = y = 0
    while x < len(left) and y < len(right):
        runs, x, y = _search(left, right, x, y)
        for one, other, length in runs:
            pairs += zip(old_at[one : one + length], new_at[other : other + length], strict=True)
    return pairs


def _search(old: Sequence[str], new: Sequence[str], x: int, y: int) -> tuple[tuple[Run, ...], int, int]:
    """Myers' algorithm, from old[x] and new[y]. Gives the runs that it found, and where it stopped."""
    # For each diagonal x - y, the furthest x reached with the differences allowed so far, and the runs.
    reached: dict[int, tuple[int, tuple[Run, ...]]] = {x - y: (x, ())}
    for _ in range(_LOOKAHEAD):
        further: dict[int, tuple[int, tuple[Run, ...]]] = {}
        for diagonal, (start, runs) in reached.items():
            x, y = start, start - diagonal
            while x < len(old) and y < len(new) and old[x] == new[y]:
                x, y = x + 1, y + 1
            if x > start:
                runs = (*runs, (start, start - diagonal, x - start))
            if x == len(old) and y == len(new):
                return runs, x, y
            if x < len(old) and x + 1 > further.get(diagonal + 1, (-1,))[0]:
                further[diagonal + 1] = (x + 1, runs)
            if y < len(new) and x > further.get(diagonal - 1, (-1,))[0]:
                further[diagonal - 1] = (x, runs)
        reached = further
    diagonal, (x, runs) = max(reached.items(), key=lambda path: 2 * path[1][0] - path[0])
    return runs, x, x - diagonal

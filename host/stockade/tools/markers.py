"""Puts a file's secrets back where a caller, who was shown markers in their place, left those markers."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence

from stockade.base.tool import ToolError
from stockade.boundary.secrets import REDACTED, Scrubber

_ADVICE = (
    "Use edit, and keep the marker out of oldText and newText. To copy the secret, or to write the "
    "marker as plain text, use bash. Nothing was changed."
)


def unplaced_marker() -> ToolError:
    return ToolError(
        f"The new text holds {REDACTED}, which stands for a secret that you are not shown, and stockade "
        f"cannot tell which secret belongs there. {_ADVICE}"
    )


class MaskedText:
    """A text as its reader is shown it, with the way back from a position there to the real text."""

    def __init__(self, text: str, scrubber: Scrubber) -> None:
        self.shown = scrubber.text(text)
        # Where each marker ends in `shown`, and how far the real text is ahead from there on.
        self._ends, self._ahead = [0], [0]
        for start, end in scrubber.spans(text):
            self._ends.append(start - self._ahead[-1] + len(REDACTED))
            self._ahead.append(end - self._ends[-1])

    def real_position(self, at: int) -> int:
        passed = bisect_right(self._ends, at)
        if passed < len(self._ends) and at > self._ends[passed] - len(REDACTED):
            raise ToolError(f"An oldText holds a part of {REDACTED}, which stands for a secret. {_ADVICE}")
        return at + self._ahead[passed - 1]


def restore_secrets(old: str, new: str, scrubber: Scrubber) -> str:
    """`new`, with each marker replaced by the secret of `old` that it stands for. It never guesses.

    A line that is unchanged gets its own secrets back. A marker in a changed line is certain only if
    the old lines that are gone held just one secret between them.
    """
    if REDACTED not in new or not scrubber.spans(old):
        return new
    real, lines = old.split("\n"), new.split("\n")
    shown, wanted = [scrubber.text(line) for line in real], list(lines)
    places = defaultdict(list)
    for at, line in enumerate(shown):
        if REDACTED in line:
            places[line].append(at)
    gone, changed = Counter(real[at] for found in places.values() for at in found), []
    for at, line in enumerate(wanted):
        if line in places:
            lines[at] = _original(places[line], real, shown, wanted, at)
            gone[lines[at]] -= 1
        elif REDACTED in line:
            changed.append(at)
    secrets = {line[start:end] for line in +gone for start, end in scrubber.spans(line)}
    if changed and (len(secrets) != 1 or any(REDACTED in line for line in +gone)):
        raise unplaced_marker()
    for at in changed:
        lines[at] = lines[at].replace(REDACTED, next(iter(secrets)))
    return "\n".join(lines)


def _original(
    places: Sequence[int], real: Sequence[str], shown: Sequence[str], new: Sequence[str], at: int
) -> str:
    """The real line behind new[at]. Lines that look alike are told apart by the lines above them."""
    up = 0
    while len({real[place] for place in places}) > 1:
        up += 1
        places = [place for place in places if _above(shown, place, up) == _above(new, at, up)]
    if not places:
        raise unplaced_marker()
    return real[places[0]]


def _above(lines: Sequence[str], at: int, up: int) -> str | None:
    return lines[at - up] if up <= at else None

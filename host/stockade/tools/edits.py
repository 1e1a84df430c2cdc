"""Works out a file's new text, keeping all that was not asked to change, and describes the change."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise

from stockade.base.tool import ToolError
from stockade.boundary.secrets import Scrubber
from stockade.tools.alignment import shared_lines, split_lines
from stockade.tools.markers import MaskedText, restore_secrets

_BOM = "\ufeff"
_CONTEXT = 3
_NO_SECRETS = Scrubber({})


def plain(text: str) -> str:
    """The text without its byte order mark, and with LF line ends."""
    return text.removeprefix(_BOM).replace("\r\n", "\n")


def apply_edits(text: str, edits: Sequence[tuple[str, str]], scrubber: Scrubber = _NO_SECRETS) -> str:
    """Replaces each old text with its new text, and leaves every other byte as it was.

    An old text is looked for in the original as `read` shows it, whatever its line ends. So a marker
    matches a secret, and a guess at a part of a secret matches nothing.
    """
    bom, text = (_BOM, text[1:]) if text.startswith(_BOM) else ("", text)
    with_lf = text.replace("\r\n", "\n")
    masked = MaskedText(with_lf, scrubber)
    # Where in `with_lf` a carriage return was dropped.
    dropped = [found.start() - count for count, found in enumerate(re.finditer("\r\n", text))]
    spans = []
    for index, (old, new) in enumerate(edits):
        if bom:
            old, new = old.removeprefix(_BOM), new.removeprefix(_BOM)
        found = _find(masked.shown, scrubber.text(old.replace("\r\n", "\n")), index)
        start, end = map(masked.real_position, found)
        new = restore_secrets(with_lf[start:end], new.replace("\r\n", "\n"), scrubber)
        start, end = (at + bisect_left(dropped, at) for at in (start, end))
        spans.append((start, end, index, _with_line_ends(new, text[start:end], _line_end(text, start))))
    spans.sort()
    for (_, end, one, _), (start, _, other, _) in pairwise(spans):
        if start < end:
            raise ToolError(f"edits[{one}] and edits[{other}] overlap. Merge them. Nothing was changed.")
    pieces, at = [bom], 0
    for start, end, _, new in spans:
        pieces += [text[at:start], new]
        at = end
    return "".join([*pieces, text[at:]])


def rewrite(text: str, content: str, scrubber: Scrubber = _NO_SECRETS) -> str:
    """`content` in place of all of `text`, with the byte order mark, line ends and secrets of `text`."""
    bom = _BOM * (text.startswith(_BOM) or content.startswith(_BOM))
    new = restore_secrets(plain(text), plain(content), scrubber)
    # Nobody types a carriage return by accident, so content may bring them into a file that has none.
    ends_from = (text if "\r\n" in text else content).removeprefix(_BOM)
    return bom + _with_line_ends(new, ends_from, _line_end(ends_from, 0))


def _with_line_ends(new: str, old: str, ending: str) -> str:
    """A line that stays keeps its end, and any other takes the end of the old line in its place.

    `ending` serves until an old line has given one.
    """
    if "\r\n" not in old and ending == "\n":
        return new
    old_lines, lines = split_lines(old), split_lines(new)
    shared = shared_lines(split_lines(old.replace("\r\n", "\n")), lines)
    for (x, y), (next_x, next_y) in pairwise([(-1, -1), *shared, (len(old_lines), len(lines))]):
        for step, at in enumerate(range(y + 1, next_y), 1):
            if x + step < next_x and old_lines[x + step].endswith("\n"):
                ending = _line_end(old_lines[x + step], 0)
            lines[at] = lines[at].replace("\n", ending)
        if next_y < len(lines):
            lines[next_y] = old_lines[next_x]
            ending = _line_end(old_lines[next_x], 0)
    return "".join(lines)


def _find(text: str, old: str, index: int) -> tuple[int, int]:
    start = text.find(old) if old else -1
    if start < 0:
        squeezed = "".join(old.split())
        spacing = bool(squeezed) and squeezed in "".join(text.split())
        hint = "It differs from the file in white space" if spacing else "It must match exactly"
        raise ToolError(
            f"edits[{index}].oldText was not found. {hint}: read the file again. Nothing was changed."
        )
    if (again := text.find(old, start + 1)) >= 0:
        first, second = (text.count("\n", 0, at) + 1 for at in (start, again))
        raise ToolError(
            f"edits[{index}].oldText appears more than once, first on lines {first} and {second}. "
            "Include more of the text around it. Nothing was changed."
        )
    return start, start + len(old)


def _line_end(text: str, at: int) -> str:
    """The end of the line at this position, or of the line before if this one has none."""
    newline = text.find("\n", at)
    newline = text.rfind("\n") if newline < 0 else newline
    return "\r\n" if newline > 0 and text[newline - 1] == "\r" else "\n"


def diff(name: str, before: str | None, after: str) -> str:
    """A unified diff that leaves out no change. `before` is None for a new file."""
    old, new = split_lines(before or ""), split_lines(after)
    lines = [f"--- {'/dev/null' if before is None else name}\n", f"+++ {name}\n"]
    for hunk in _hunks(old, new):
        (first_old, first_new), (last_old, last_new) = hunk[0], hunk[-1]
        lead, end = min(_CONTEXT, first_old.start), min(last_old.stop + _CONTEXT, len(old))
        at, new_end = first_old.start - lead, last_new.stop + end - last_old.stop
        lines.append(f"@@ -{_span(at, end)} +{_span(first_new.start - lead, new_end)} @@\n")
        for removed, added in hunk:
            lines += (" " + line for line in old[at : removed.start])
            lines += ("-" + line for line in old[removed])
            lines += ("+" + line for line in new[added])
            at = removed.stop
        lines += (" " + line for line in old[at:end])
    return "".join(line if line[-1] == "\n" else line + "\n\\ No newline at end of file\n" for line in lines)


def changed_lines(changes: str) -> list[str]:
    """A diff's file names and the lines that it removes and adds, without their place or context."""
    return [line for line in changes.split("\n") if line.startswith(("-", "+"))]


def _hunks(old: Sequence[str], new: Sequence[str]) -> Iterator[list[tuple[slice, slice]]]:
    """The removed and the added lines of each change, with changes whose context touches grouped."""
    hunk: list[tuple[slice, slice]] = []
    for (x, y), (next_x, next_y) in pairwise([(-1, -1), *shared_lines(old, new), (len(old), len(new))]):
        if (next_x, next_y) != (x + 1, y + 1):
            if hunk and x + 1 - hunk[-1][0].stop > 2 * _CONTEXT:
                yield hunk
                hunk = []
            hunk.append((slice(x + 1, next_x), slice(y + 1, next_y)))
    if hunk:
        yield hunk


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"

"""Replaces pieces of a text, and describes the change."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from difflib import unified_diff
from itertools import pairwise

from stockade.base.tool import ToolError

_BOM = "\ufeff"
_CONTEXT = 3
_MAX_COMPARED_LINES = 4000  # difflib's time grows with the square of this


def apply_edits(text: str, edits: Sequence[tuple[str, str]]) -> str:
    """Each old text is looked for in the original, whatever its line ends. All else stays as it was."""
    bom, text = (_BOM, text[1:]) if text.startswith(_BOM) else ("", text)
    plain = text.replace("\r\n", "\n")
    # Where in `plain` a carriage return was dropped.
    dropped = [found.start() - count for count, found in enumerate(re.finditer("\r\n", text))]
    spans = []
    for index, (old, new) in enumerate(edits):
        if bom:
            old, new = old.removeprefix(_BOM), new.removeprefix(_BOM)
        start, end = (at + bisect_left(dropped, at) for at in _find(plain, old.replace("\r\n", "\n"), index))
        spans.append((start, end, index, new.replace("\r\n", "\n").replace("\n", _line_end(text, start))))
    spans.sort()
    for (_, end, one, _), (start, _, other, _) in pairwise(spans):
        if start < end:
            raise ToolError(f"edits[{one}] and edits[{other}] overlap. Merge them. Nothing was changed.")
    pieces, at = [bom], 0
    for start, end, _, new in spans:
        pieces += [text[at:start], new]
        at = end
    return "".join([*pieces, text[at:]])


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
    """That of the line at this position, or of the line before if this one has none."""
    newline = text.find("\n", at)
    newline = text.rfind("\n") if newline < 0 else newline
    return "\r\n" if newline > 0 and text[newline - 1] == "\r" else "\n"


def diff(name: str, before: str | None, after: str) -> str:
    """A unified diff that leaves out no change."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before or "", after))
    # Only the middle is compared, so a small edit of a large file is quick.
    skipped = max(_shared(old, new) - _CONTEXT, 0)
    old, new = old[skipped:], new[skipped:]
    if (tail := _shared(old[::-1], new[::-1]) - _CONTEXT) > 0:
        old, new = old[:-tail], new[:-tail]
    if len(old) + len(new) <= _MAX_COMPARED_LINES or _mostly_shared(old, new):
        lines = list(unified_diff(old, new, n=_CONTEXT))[2:]
    else:
        header = f"@@ -{int(bool(old))},{len(old)} +{int(bool(new))},{len(new)} @@\n"
        lines = [header, *("-" + line for line in old), *("+" + line for line in new)]
    body = []
    for line in lines:
        if line.startswith("@@"):
            line = re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + skipped), line)
        body.append(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n")
    return f"--- {'/dev/null' if before is None else name}\n+++ {name}\n" + "".join(body)


def _shared(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(old), len(new)))


def _mostly_shared(old: list[str], new: list[str]) -> bool:
    """A few changes, far apart, in a file of ordinary size."""
    return len(old) + len(new) <= 10 * _MAX_COMPARED_LINES and len(set(old) ^ set(new)) <= 200

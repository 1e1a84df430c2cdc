"""Lets an extension colour its text, and do nothing else to a terminal."""

import re
from collections.abc import Sequence

from stockade.base.text import inert

RESET = "\x1b[0m"
# Select Graphic Rendition; then any other control sequence; then a string, such as a link or a title.
_ESCAPE = re.compile(
    r"\x1b\[(?P<style>[0-9;]{0,64})m|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]P^_X][^\x07\x1b]*(?:\x07|\x1b\\)"
)
_COLOUR = re.compile(r"[345]8;(?:5;\d{1,3}|2(?:;\d{1,3}){3})(?![^;])|[^;]+")
# Weights, lines and the sixteen colours. Blinking and concealing are left out.
_KEPT = {0, 1, 2, 3, 4, 7, 9, 22, 23, 24, 27, 29, 39, 49, 59}
_KEPT.update(*(range(first, first + 8) for first in (30, 40, 90, 100)))
_MAX_LINE_CHARACTERS = 8000


def styled(line: str) -> str:
    """One line with only its text styling, which ends with it. Stray control codes are spelt out."""
    line, parts, end, open_style = line[:_MAX_LINE_CHARACTERS], [], 0, ""
    for escape in _ESCAPE.finditer(line):
        parts.append(_plain(line[end : escape.start()]))
        end = escape.end()
        if escape["style"] is not None and (style := _style(escape["style"])):
            parts.append(open_style := style)
    return "".join([*parts, _plain(line[end:]), RESET if open_style not in ("", RESET) else ""])


def styled_lines(lines: Sequence[str], limit: int) -> tuple[str, ...]:
    """No more than `limit` of them; the last then says how many are left out."""
    if len(lines) <= limit:
        return tuple(map(styled, lines))
    return (*map(styled, lines[: limit - 1]), f"… {len(lines) - limit + 1} more lines")


def _style(parameters: str) -> str:
    # Rich does not know the colour of an underline, 58, and would read its numbers as other styles.
    found = _COLOUR.findall(parameters or "0")
    codes = [code for code in found if (not code.startswith("58;") if ";" in code else int(code) in _KEPT)]
    return f"\x1b[{';'.join(codes)}m" if codes else ""


def _plain(text: str) -> str:
    return inert(text).replace("\n", " ").replace("\t", "    ")

"""Builds lines for the screen. All text passes through here, and comes out inert."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from stockade.base.styling import styled
from stockade.base.text import inert
from stockade.frontends.terminal.allowance import ALLOWANCE

Part = str | tuple[str, Style] | Strip
_MAX_LINE_CHARACTERS = 8000
_STYLING = re.compile(r"\x1b\[[0-9;]*(?:m|$)")
BLANK = Strip([], 0)
PLAIN = Style()
# Used only to lay text out. Nothing is ever printed with it.
CONSOLE = Console(markup=False, emoji=False, highlight=False, color_system="truecolor", no_color=False)


def flat(text: str) -> str:
    return inert(text).replace("\n", " ").replace("\t", " ")


def line(*parts: Part) -> Strip:
    segments: list[Segment] = []
    for part in parts:
        if isinstance(part, Strip):
            segments += part
        else:
            text, style = (part, PLAIN) if isinstance(part, str) else part
            segments.append(Segment(flat(text), style))
    return Strip(segments)


def vetted(segments: Iterable[Segment]) -> Strip:
    """For what a library laid out: Markdown's entities can spell what `inert` had removed."""
    return Strip(
        Segment(flat(text), style.clear_meta_and_links() if style else PLAIN)
        for text, style, control in segments
        if not control
    )


def from_extension(text: str) -> Strip:
    """One of an extension's lines, with its text styling if there is time for that."""
    try:
        return _with_styling(text[:_MAX_LINE_CHARACTERS])
    except TimeoutError:
        return line(_STYLING.sub("", text[:1000]))


@lru_cache(maxsize=2048)
def _with_styling(text: str) -> Strip:
    if ALLOWANCE.refuses():
        raise TimeoutError  # which the cache does not keep
    return vetted(Text.from_ansi(styled(text)).render(CONSOLE))


def cut(strip: Strip, width: int) -> Strip:
    if strip.cell_length <= width:
        return strip
    kept = strip.crop(0, max(width - 1, 0))
    return line(kept, ("…", next((each.style for each in reversed(kept)), None) or PLAIN))


def fill(strip: Strip, width: int, style: Style = PLAIN) -> Strip:
    """Exactly this wide, on that style."""
    return strip.adjust_cell_length(max(width, 0), PLAIN).apply_style(style)


def spread(left: Strip, right: Strip, width: int) -> Strip:
    """One at each end. The left one gives way."""
    right = cut(right, width)
    left = cut(left, room) if (room := width - right.cell_length - 2) > 0 else BLANK
    return line(left, " " * (width - left.cell_length - right.cell_length), right)


def rule(width: int, style: Style, label: Strip = BLANK, ends: str = "──", stroke: str = "─") -> Strip:
    label = line(" ", cut(label, width - 6), " ") if label.cell_length else BLANK
    rest = stroke * (width - 3 - label.cell_length)
    return line((ends[0] + stroke, style), label, (rest + ends[1], style))


def chop(text: str, width: int) -> list[str]:
    """One inert line in pieces that fit, with every space kept."""
    text, width = text.expandtabs(4), max(width, 2)
    return [text] if cell_len(text) <= width else chop_cells(text, width)


def prose(text: str, width: int, style: Style = PLAIN) -> list[Strip]:
    """Wrapped between words."""
    rows: list[str] = []
    for paragraph in inert(text).expandtabs(4).split("\n"):
        # Finding the words of a very long line costs more than it gives.
        wordy = width < len(paragraph) * 2 < 8000
        wrapped = Text(paragraph).wrap(CONSOLE, max(width, 2)) if wordy else None
        rows += [each.plain.rstrip() for each in wrapped] if wrapped else chop(paragraph, width)
    return [line((row, style)) for row in rows]


def first_lines(text: str, count: int) -> str:
    return "\n".join(text.split("\n", count)[:count])


def indent(strips: Iterable[Strip], *prefix: Part) -> list[Strip]:
    start = line(*prefix)
    return [line(start, strip) for strip in strips]


def hang(strips: Sequence[Strip], mark: Strip) -> list[Strip]:
    """The mark before the first line, and as much space before the rest."""
    return [*indent(strips[:1], mark), *indent(strips[1:], " " * mark.cell_length)]


def window(count: int, chosen: int, rows: int) -> range:
    """Which items of a list to show, so that the chosen one is among them."""
    first = max(0, min(chosen - rows // 2, count - rows))
    return range(first, min(count, first + rows))


def diff_style(row: str) -> str:
    return {"+": "success", "-": "error", "@": "muted"}.get(row[:1], "text")

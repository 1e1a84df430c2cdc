"""Draws Markdown, a block at a time, so that a streaming reply costs only its last block."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any, ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from pygments.token import Token as Kind  # type: ignore[import-untyped]
from rich import markdown
from rich.console import Console, ConsoleOptions
from rich.syntax import ANSISyntaxTheme, Syntax
from rich.text import Text
from rich.theme import Theme
from textual.strip import Strip

from stockade.base.text import inert
from stockade.frontends.terminal.allowance import ALLOWANCE
from stockade.frontends.terminal.lines import BLANK, CONSOLE, prose, vetted
from stockade.frontends.terminal.look import Look

# With HTML on, Rich would drop whatever looks like a tag.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
# A longer block is drawn in parts, or colouring it again for each frame would hold up typing.
_MAX_BLOCK_CHARACTERS = 2000
_STYLES = {
    "code": "accent",
    "code_block": "text",
    "block_quote": "muted",
    "item.bullet": "muted",
    "item.number": "muted",
    "hr": "border",
    "link": "underline",
    "link_url": "muted",
    "table.border": "border",
    "table.header": "bold",
    **{f"h{level}": "bold accent" if level < 3 else "bold" for level in range(1, 7)},
}
_CODE = {
    Kind.Comment: "muted",
    Kind.Keyword: "accent",
    Kind.Operator.Word: "accent",
    Kind.Name.Tag: "accent",
    Kind.Name.Function: "bold",
    Kind.Name.Class: "bold",
    Kind.String: "success",
    Kind.Number: "warning",
    Kind.Generic.Inserted: "success",
    Kind.Generic.Deleted: "error",
}


class _Heading(markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        yield self.text


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Syntax]:
        code = inert(str(self.text)).rstrip()
        yield Syntax(code, self.lexer_name, theme=self.theme, word_wrap=True, padding=(0, 0, 0, 2))


class _Document(markdown.Markdown):
    elements: ClassVar = markdown.Markdown.elements | {
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
    }

    def __init__(self, tokens: list[Token], look: Look) -> None:
        theme: Any = ANSISyntaxTheme({kind: look(words) for kind, words in _CODE.items()})
        super().__init__("", code_theme=theme, hyperlinks=False)
        self.parsed = tokens


class Flow:
    """One text that may grow, at one width and in one look."""

    def __init__(self, width: int, look: Look) -> None:
        self._width, self._look = width, look
        self._settled_source = ""
        self._settled: list[Strip] = []
        self._opening = ""  # the first lines of a code block or a table whose start is settled

    def lines(self, text: str) -> list[Strip]:
        text = inert(text)
        if not text.startswith(self._settled_source):
            self._settled_source, self._settled, self._opening = "", [], ""
        while self._settle_some(rest := text[len(self._settled_source) :]):
            if len(text) - len(self._settled_source) > _MAX_BLOCK_CHARACTERS and ALLOWANCE.refuses():
                return [*self._settled, *prose(text[-_MAX_BLOCK_CHARACTERS:], self._width)]
        return [*self._settled, *self._draw(self._opening + rest)]

    def _settle_some(self, rest: str) -> bool:
        head, fence = rest[:_MAX_BLOCK_CHARACTERS], self._opening
        # A last line that is unfinished may yet turn out to belong to the block before it.
        whole = fence + head[: head.rfind("\n") + 1]
        blocks = [(each.map[0], each) for each in _PARSER.parse(whole) if each.map and not each.level]
        if len(blocks) > 1:
            rows, starts = whole.split("\n"), [0, *(start for start, _ in blocks[1:])]
            for start, end in pairwise(starts):
                self._settled += [*self._draw("\n".join(rows[start:end])), BLANK]
            done, self._opening = "\n".join(rows[: starts[-1]]) + "\n", ""
        elif head != rest:
            done = whole if whole != fence else fence + head
            self._settled += self._draw(done)
            self._opening = _opening(blocks[0][1], whole) if blocks else ""
            self._settled += [BLANK] * (not self._opening and done.endswith("\n\n"))
        else:
            return False
        self._settled_source += done[len(fence) :]
        return len(done) > len(fence)

    def _draw(self, source: str) -> list[Strip]:
        with CONSOLE.use_theme(_theme(self._look)):
            options = CONSOLE.options.update(width=max(self._width, 8))
            rows = CONSOLE.render_lines(_Document(_PARSER.parse(source), self._look), options, pad=False)
        kept = [vetted(row) for row in rows]
        while kept and not kept[-1].text.strip():
            kept.pop()
        while kept and not kept[0].text.strip():
            del kept[0]
        return kept


def _opening(block: Token, source: str) -> str:
    """What must be repeated before the rest of the block, if it goes on past this source."""
    rows = source.split("\n")[:-1]
    start, end = block.map or (0, 0)
    if block.type == "fence" and block.content.count("\n") == end - start - 1:
        return f"{block.markup}{block.info[:40]}\n"
    if block.type == "table_open" and end == len(rows):
        return "".join(f"{row}\n" for row in rows[start : start + 2])
    return ""


@cache
def _theme(look: Look) -> Theme:
    return Theme({f"markdown.{name}": look(words) for name, words in _STYLES.items()})

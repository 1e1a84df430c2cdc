"""Draws Markdown, a block at a time, so that a streaming reply costs only its last block."""

from collections.abc import Iterator
from functools import cache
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

from stockade.frontends.terminal.lines import BLANK, CONSOLE, prose, vetted
from stockade.frontends.terminal.look import Look
from stockade.text import inert

# With HTML on, Rich would drop whatever looks like a tag.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
# Past this, parsing and colouring one block would hold up typing.
_MAX_BLOCK_CHARACTERS = 12_000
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

    def lines(self, text: str) -> list[Strip]:
        text = inert(text)
        if not text.startswith(self._settled_source):
            self._settled_source, self._settled = "", []
        rest = text[len(self._settled_source) :]
        while True:
            head = rest[:_MAX_BLOCK_CHARACTERS]
            # A last line that is unfinished may yet turn out to belong to the block before it.
            whole = head.rpartition("\n")[0]
            starts = [each.map[0] for each in _PARSER.parse(whole) if each.map and not each.level]
            if len(starts) < 2:
                break
            source = "\n".join(whole.split("\n")[: starts[-1]]) + "\n"
            self._settled += [*self._draw(source), BLANK]
            self._settled_source, rest = self._settled_source + source, rest[len(source) :]
        return [*self._settled, *(self._draw(rest) if head == rest else prose(rest, self._width))]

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


@cache
def _theme(look: Look) -> Theme:
    return Theme({f"markdown.{name}": look(words) for name, words in _STYLES.items()})

"""The things that a conversation is drawn as."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from textual.strip import Strip

from stockade.base.content import text_of
from stockade.base.lazy import lazy_module
from stockade.base.text import inert, one_line
from stockade.frontends.activity import gist
from stockade.frontends.terminal.allowance import ALLOWANCE
from stockade.frontends.terminal.lines import (
    BLANK,
    chop,
    cut,
    diff_style,
    first_lines,
    hang,
    indent,
    line,
    prose,
)
from stockade.frontends.terminal.look import Look
from stockade.frontends.terminal.surfaces import marked
from stockade.frontends.transcript import fields_of
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.frontends.terminal import markdown
else:
    markdown = lazy_module("stockade.frontends.terminal.markdown")


_FOLDED_OUTPUT, _FOLDED_DIFF, _FOLDED_TEXT, _FOLDED_REASONING = 4, 14, 20, 3
_MAX_UNFOLDED = 2000
_MAX_OUTPUT_CHARACTERS = 50_000
# What these return says nothing that the call does not.
_QUIET_TOOLS = ("read", "ls", "find", "grep")


@dataclass(frozen=True)
class Canvas:
    width: int
    look: Look
    expanded: bool = False
    reasoning_label: tuple[str, str] | None = None  # an extension's name, and its label


@dataclass(eq=False)
class Block:
    # What an extension's renderer gave, with its name, and what that was asked for.
    rendered: tuple[str, Sequence[str]] | None = field(default=None, kw_only=True)
    rendered_for: object = field(default=None, kw_only=True)
    unfinished: bool = field(default=False, kw_only=True)  # the frame ran out of time for it
    _cache: tuple[Canvas, list[Strip]] | None = field(default=None, kw_only=True)

    def lines(self, view: Canvas) -> list[Strip]:
        if not self._cache or self._cache[0] != view:
            before, drawn = ALLOWANCE.put_off, self.draw(view)
            self._cache, self.unfinished = (
                (view, [BLANK, *drawn] if drawn else []),
                ALLOWANCE.put_off != before,
            )
        return self._cache[1]

    def changed(self) -> None:
        self._cache = None

    def draw(self, view: Canvas) -> list[Strip]:
        raise NotImplementedError


@dataclass(eq=False)
class Banner(Block):
    def draw(self, view: Canvas) -> list[Strip]:
        look = view.look
        hints = "/ commands · @ files · ! shell · F1 keys · F2 extensions"
        return [line("  ", ("stockade", look("bold accent"))), line("  ", (hints, look("muted")))]


@dataclass(eq=False)
class PromptBlock(Block):
    """The user's message."""

    text: str

    def draw(self, view: Canvas) -> list[Strip]:
        look = view.look
        rows = hang(_folded_prose(self.text, view, "text"), line(("» ", look("bold accent"))))
        return [row.adjust_cell_length(view.width).apply_style(look("on surface")) for row in rows]


@dataclass(eq=False)
class Remark(Block):
    """A notice, a note, a summary, or an extension's message or entry."""

    text: str
    style: str = "muted"
    extension: str = ""
    entry: pb.Entry | None = None  # set if a renderer may draw it
    folds: bool = False

    def draw(self, view: Canvas) -> list[Strip]:
        look = view.look
        if self.rendered:
            return marked(*self.rendered, view.width, look)
        if not self.text:
            return []
        # Every line carries the name, so that none can pass for the host's.
        mark = line((f"┆ {self.extension} " if self.extension else "  ", look("muted")))
        width = view.width - mark.cell_length + 2
        rows = _folded_prose(self.text, Canvas(width, look, view.expanded or not self.folds), self.style)
        return indent(rows, mark)


@dataclass(eq=False)
class DiffBlock(Block):
    """A diff that the user asked for."""

    text: str

    def draw(self, view: Canvas) -> list[Strip]:
        whole = Canvas(view.width, view.look, True)
        rows = (_row(row, whole, diff_style(row)) for row in self.text.split("\n"))
        return indent([each for row in rows for each in row], "  ")


@dataclass(eq=False)
class ReplyBlock(Block):
    text: str = ""
    reasoning: str = ""
    streaming: bool = False
    _flow: tuple[Canvas, "markdown.Flow"] | None = None

    def draw(self, view: Canvas) -> list[Strip]:
        if not self._flow or self._flow[0] != view:
            self._flow = (view, markdown.Flow(view.width - 3, view.look))
        thought, said = self._thought(view), self._flow[1].lines(self.text + "\n" * (not self.streaming))
        return indent([*thought, *([BLANK] if thought and said else []), *said], "  ")

    def _thought(self, view: Canvas) -> list[Strip]:
        text, style, width = self.reasoning.strip(), view.look("italic muted"), view.width - 3
        if not text:
            return []
        if view.expanded:
            return prose(text[-_MAX_OUTPUT_CHARACTERS:], width, style)
        if self.streaming and not self.text:
            return prose(text[-2000:], width, style)[-_FOLDED_REASONING:]
        label = "[{}] {}".format(*view.reasoning_label) if view.reasoning_label else f"Thought: {text[:400]}"
        return [cut(line((one_line(label, 400), style)), width)]


@dataclass(eq=False)
class CallBlock(Block):
    """A tool call, or the user's own shell command."""

    name: str
    input: pb.Json
    extension: str = ""  # set when it is only an extension's picture of a call
    shell: bool = False
    output: str = ""
    result: pb.ToolResult | None = None

    @property
    def subject(self) -> str:
        return gist(fields_of(self.input))

    def draw(self, view: Canvas) -> list[Strip]:
        look, result = view.look, self.result
        mark, tone = ("○", "muted") if not result else ("✗", "error") if result.is_error else ("●", "success")
        subject, tag = (
            self.subject,
            "  unconfined" * (self.shell and bool(fields_of(self.input).get("unconfined"))),
        )
        head = line((f"{mark} ", look(tone)), (one_line(self.name, 64), look("bold")), " ")
        room = view.width - head.cell_length - len(tag) - 1
        if view.expanded:
            top = hang(prose(first_lines(subject[:_MAX_OUTPUT_CHARACTERS], _MAX_UNFOLDED), room), head)
        else:
            top = [line(head, cut(line(one_line(subject, 400)), room))]
        top[0] = line(top[0], (tag, look("warning")))
        if self.rendered:
            return [*top, *marked(*self.rendered, view.width, look)]
        rows = [*top, *indent(self._body(view), "  ")]
        return indent(rows, (f"┆ {self.extension} ", look("muted"))) if self.extension else rows

    def _body(self, view: Canvas) -> list[Strip]:
        look, result, width = view.look, self.result, view.width - 3
        diff = fields_of(result.details).get("diff") if result else None
        if isinstance(diff, str) and diff:
            rows = diff.rstrip("\n").split("\n")
            rows = rows[2:] if rows[0].startswith("--- ") else rows
            kept = rows[: _MAX_UNFOLDED if view.expanded else _FOLDED_DIFF]
            drawn = [each for row in kept for each in _row(row, view, diff_style(row))]
            return [*drawn, *_more(len(rows) - len(kept), view)]
        text = text_of(result.content) + _images(result.content) if result else self.output
        rows = text.strip("\n").split("\n") if text.strip() else []
        if result and not result.is_error and self.name in _QUIET_TOOLS and not view.expanded:
            return [line((f"{len(rows)} line{'s' * (len(rows) != 1)}", look("muted")))]
        most = _MAX_UNFOLDED if view.expanded else _FOLDED_TEXT if self.shell else _FOLDED_OUTPUT
        # A command's output ends with what matters.
        from_end = self.name in ("bash", "!") or not result
        kept, more = rows[-most:] if from_end else rows[:most], _more(len(rows) - most, view)
        if result and result.is_error and len(rows) == 1:
            return prose(text[:2000], width, look("error"))
        drawn = [each for row in kept for each in _row(row, view, "muted")]
        return [*more, *drawn] if from_end else [*drawn, *more]


def said_text(content: Sequence[pb.Content]) -> str:
    return text_of(content) + _images(content)


def _images(content: Sequence[pb.Content]) -> str:
    return "".join("\n[image]" for block in content if block.HasField("image"))


def _row(text: str, view: Canvas, style: str) -> list[Strip]:
    if view.expanded:
        return [line((piece, view.look(style))) for piece in chop(inert(text[:8000]), view.width - 3)]
    return [cut(line((text[:1000].rstrip("\r").expandtabs(4), view.look(style))), view.width - 3)]


def _more(count: int, view: Canvas) -> list[Strip]:
    how = "" if view.expanded else " (ctrl+o)"
    return [line((f"… {count} more line{'s' * (count > 1)}{how}", view.look("muted")))] if count > 0 else []


def _folded_prose(text: str, view: Canvas, style: str) -> list[Strip]:
    text, most = text.rstrip(), _MAX_UNFOLDED if view.expanded else _FOLDED_TEXT
    start = first_lines(text[:_MAX_OUTPUT_CHARACTERS], most)
    rows = prose(start, view.width - 3, view.look(style))
    return [*rows[:most], *_more(len(rows[most:]) + text.count("\n", len(start)), view)]

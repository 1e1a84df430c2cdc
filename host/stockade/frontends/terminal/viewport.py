"""The conversation on screen. Only what is in view is ever drawn, so its length costs nothing."""

from textual.strip import Strip

from stockade.frontends.terminal.allowance import ALLOWANCE
from stockade.frontends.terminal.blocks import (
    Banner,
    Block,
    CallBlock,
    Canvas,
    DiffBlock,
    PromptBlock,
    Remark,
    ReplyBlock,
    said_text,
)
from stockade.frontends.terminal.lines import BLANK
from stockade.frontends.transcript import Item, Transcript
from stockade_protocol import pb

_KEPT = ("rendered", "rendered_for", "_flow")


class Viewport:
    """Keeps a block for each item of the transcript, and gives the rows that are in view."""

    def __init__(self) -> None:
        self.transcript = Transcript(self._update)
        self.blocks: list[Block] = [Banner()]
        self.in_view: list[Block] = []
        # The block and line at the top of the view. None follows the end.
        self._top: tuple[int, int] | None = None

    @property
    def following(self) -> bool:
        return self._top is None

    def follow(self) -> None:
        self._top = None

    def visible(self, view: Canvas, height: int) -> list[Strip]:
        for block in self.in_view:
            if block.unfinished:
                block.changed()
        index, skip = min(self._top or (len(self.blocks), 0), end := self._last_page(view, height))
        if (index, skip) == end:
            self._top = None
        rows: list[Strip] = []
        self.in_view = []
        while index < len(self.blocks) and len(rows) < height:
            self.in_view.append(self.blocks[index])
            rows += self.blocks[index].lines(view)[skip : skip + height]
            index, skip = index + 1, 0
        ALLOWANCE.put_off += any(block.unfinished for block in self.in_view)
        return [*rows[:height], *[BLANK] * (height - len(rows))]

    def scroll(self, lines: int, view: Canvas, height: int) -> None:
        self._top = self._moved(self._top or self._last_page(view, height), lines, view)

    def to_start(self) -> None:
        self._top = (0, 0)

    def _last_page(self, view: Canvas, height: int) -> tuple[int, int]:
        return self._moved((len(self.blocks), 0), -height, view)

    def _moved(self, start: tuple[int, int], lines: int, view: Canvas) -> tuple[int, int]:
        def size(index: int) -> int:
            return len(self.blocks[index].lines(view))

        index, offset = start[0], start[1] + lines
        while offset < 0 and index > 0:
            index -= 1
            offset += size(index)
        while index < len(self.blocks) and offset >= size(index):
            index, offset = index + 1, offset - size(index)
        return index, max(offset, 0)

    def _update(self, place: int) -> None:
        if place < 0:
            self.blocks, self._top = [Banner()], None
            return
        new, old = _block_for(self.transcript.items[place]), self.blocks[place + 1 : place + 2]
        if old and type(old[0]) is type(new):
            # The old block is kept, since it holds laid-out Markdown and what a renderer drew.
            vars(old[0]).update({key: value for key, value in vars(new).items() if key not in _KEPT})
        else:
            self.blocks[place + 1 : place + 2] = [new]


def _block_for(item: Item) -> Block:
    message = item.entry.message if item.entry else pb.Message()
    if item.kind == "user":
        return PromptBlock(said_text(message.content))
    if item.kind == "response":
        return ReplyBlock(item.text, item.reasoning, streaming=not item.entry)
    if item.kind in ("tool", "shell"):
        return CallBlock(item.name, item.input, item.extension, item.kind == "shell", item.text, item.result)
    if item.syntax == "diff" and not item.extension:
        return DiffBlock(item.text)
    drawable = item.entry if item.entry and (message.custom_type or item.entry.HasField("custom")) else None
    if item.extension and message.role:
        return Remark(said_text(message.content), "text", item.extension, drawable, folds=True)
    style = "muted" if item.level == "info" else item.level
    return Remark(item.text, style, item.extension, drawable, folds=bool(item.entry or item.extension))

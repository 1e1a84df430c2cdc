"""Assembles an assistant message from the pieces that a provider sends."""

import secrets
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any, Literal

from stockade.base.content import text_block
from stockade.base.text import well_formed
from stockade.models import provider_data
from stockade_protocol import pb

Kind = Literal["text", "reasoning", "call"]


@dataclass
class DraftBlock:
    kind: Kind
    # The text, or a call's arguments.
    pieces: list[str] = field(default_factory=list)
    # What the provider wants back with this block.
    data: dict[str, Any] = field(default_factory=dict)
    id: str = ""
    name: str = ""

    @property
    def text(self) -> str:
        return well_formed("".join(self.pieces))


class Draft:
    """One attempt's reply, as far as it has arrived."""

    def __init__(self, show: Callable[[pb.Delta], None]) -> None:
        self._show = show
        self.blocks: list[DraftBlock] = []
        # The blocks that more pieces may arrive for, by the provider's index.
        self.indexed: dict[object, DraftBlock] = {}
        # What the provider wants back with the whole message.
        self.data: dict[str, Any] = {}
        # Why the reply ended, in the provider's word. It is empty until the provider has said.
        self.ending = ""
        # What the provider added to explain a bad ending.
        self.explanation = ""
        # The provider's counts, in its own form.
        self.usage: dict[str, Any] = {}

    def start(self, kind: Kind, index: object = None) -> DraftBlock:
        block = self.indexed[index] = DraftBlock(kind)
        self.blocks.append(block)
        return block

    def add(self, block: DraftBlock, piece: str | None) -> None:
        if piece:
            shown = well_formed(piece)
            block.pieces.append(piece)
            if block.kind != "call":
                self._show(pb.Delta(**{block.kind: shown}))

    def latest(self, kind: Kind) -> DraftBlock:
        """The block that more of this kind belongs to. A block that has been signed takes no more."""
        last = self.blocks[-1] if self.blocks else None
        return last if last and last.kind == kind and "signature" not in last.data else self.start(kind)

    def write(self, kind: Kind, piece: str | None) -> None:
        if piece:
            self.add(self.latest(kind), piece)

    def content(self, used_ids: Container[str], prefix: str, *, finished: bool) -> list[pb.Content]:
        """The blocks so far. Each call gets an id that no other call in the conversation has.

        `prefix` is the digest of the request, if the model's thinking is bound to it.
        """
        content, taken = [], {""}
        blocks = [block for block in self.blocks if block.pieces or block.data or block.kind == "call"]
        texts = [block.data for block in blocks if block.kind == "text"]
        if data := self.data | ({"texts": texts} if any(texts) else {}):
            blocks.append(DraftBlock("reasoning", data=data))
        for block in blocks:
            if block.kind == "text":
                content.append(text_block(block.text))
            elif block.kind == "reasoning":
                stored = provider_data.write(block.data | ({"prefix": prefix} if prefix else {}))
                content.append(pb.Content(reasoning=pb.Reasoning(text=block.text, provider_data=stored)))
            else:
                call_id = well_formed(block.id)
                if call_id in taken or call_id in used_ids:
                    call_id = f"call_{secrets.token_hex(8)}"
                taken.add(call_id)
                call = pb.ToolCall(
                    id=call_id,
                    name=well_formed(block.name),
                    arguments=block.text or ("{}" if finished else ""),
                    provider_data=provider_data.write(block.data),
                )
                content.append(pb.Content(tool_call=call))
        return content

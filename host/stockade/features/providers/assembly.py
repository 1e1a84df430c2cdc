"""Makes messages of a provider's chunks, and gives each tool call one owner."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from stockade.base.content import text_block, tool_calls
from stockade.sessions import conversation
from stockade_protocol import pb

_ID = re.compile(r"[^\x00-\x1f\x7f-\x9f]{1,512}")
# Front ends draw a call named ! as the user's own command.
_NAME = re.compile(r"\w[ -~]{0,199}", re.ASCII)


@dataclass
class _Words:
    kind: str
    pieces: list[str] = field(default_factory=list)
    data: pb.Json | None = None


@dataclass
class ProvidedCall:
    call: pb.ToolCall
    # host: runs after the reply. provider: it runs the call itself. bridge: the host runs it at once.
    owner: Literal["host", "provider", "bridge"]
    result: pb.ToolResult | None = None
    shown: bool = False


class Assembly:
    """Methods raise ValueError for a chunk that makes no sense."""

    def __init__(self, earlier: Sequence[pb.Message]) -> None:
        self._blocks: list[_Words | ProvidedCall] = []
        self.calls: dict[str, ProvidedCall] = {}
        self._taken: set[str] = set()
        # A native agent may replay what it did in an earlier turn.
        for message in earlier:
            for call in tool_calls(message):
                self._taken.add(call.id)
                if call.provider_executed:
                    self.calls[call.id] = ProvidedCall(call, "provider", pb.ToolResult(), shown=True)
            if message.role == pb.ROLE_TOOL and (known := self.calls.get(message.tool_call_id)):
                known.result = pb.ToolResult(content=message.content, is_error=message.is_error)

    def write(self, kind: str, piece: str, data: pb.Json | None = None) -> None:
        """`data` ends a block of reasoning."""
        last = self._blocks[-1] if self._blocks else None
        if not isinstance(last, _Words) or last.kind != kind or last.data is not None:
            self._blocks.append(last := _Words(kind))
        last.pieces.append(piece)
        last.data = data

    def add(self, call: pb.ToolCall) -> ProvidedCall:
        """The call that has this id: the first of them, with its own arguments."""
        if not _NAME.fullmatch(call.name):
            raise ValueError("a tool call needs a name that starts with a letter, on one line")
        if not _ID.fullmatch(given := call.id or _new_id()):
            raise ValueError("a tool call's id must be one short line")
        if given not in self.calls:
            kept = pb.ToolCall()
            kept.CopyFrom(call)
            # Some endpoints number the calls of every reply from 0.
            kept.id, kept.arguments = _new_id() if given in self._taken else given, call.arguments or "{}"
            self._blocks.append(added := ProvidedCall(kept, "host"))
            self.calls[given] = added
        return self.calls[given]

    @property
    def unanswered(self) -> list[ProvidedCall]:
        return [each for each in self._executed() if each.result is None]

    def take_step(self, model: str) -> list[pb.Message]:
        """Once every call that was executed has its result: the message that made them, then the results."""
        executed = self._executed()
        if not executed or self.unanswered:
            return []
        end = 1 + max(index for index, each in enumerate(self._blocks) if each is executed[-1])
        waiting = [
            each for each in self._blocks[:end] if isinstance(each, ProvidedCall) and each.owner == "host"
        ]
        done = [each for each in self._blocks[:end] if isinstance(each, _Words) or each.owner != "host"]
        self._blocks[:end] = waiting
        said = pb.Message(
            role=pb.ROLE_ASSISTANT,
            content=map(_content, done),
            model=model,
            stop_reason=pb.STOP_REASON_TOOL_USE,
        )
        return [
            said,
            *(conversation.result_for(each.call, each.result or pb.ToolResult()) for each in executed),
        ]

    def content(self) -> list[pb.Content]:
        """What no step has taken."""
        return [_content(each) for each in self._blocks]

    def _executed(self) -> list[ProvidedCall]:
        return [each for each in self._blocks if isinstance(each, ProvidedCall) and each.owner != "host"]


def _new_id() -> str:
    return f"call_{secrets.token_hex(8)}"


def _content(block: _Words | ProvidedCall) -> pb.Content:
    if isinstance(block, ProvidedCall):
        block.call.provider_executed = block.owner != "host"
        return pb.Content(tool_call=block.call)
    text = "".join(block.pieces)
    if block.kind == "text":
        return text_block(text)
    return pb.Content(reasoning=pb.Reasoning(text=text, provider_data=block.data))

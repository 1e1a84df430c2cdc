"""Assembles an assistant message from the pieces that a provider sends."""

import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from stockade.base.content import text_block
from stockade.base.text import well_formed
from stockade.models import provider_data
from stockade.models.history import Chat, is_object
from stockade_protocol import pb


@dataclass
class _Block:
    kind: str
    pieces: list[str] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
    id: str = ""
    name: str = ""

    @property
    def text(self) -> str:
        return well_formed("".join(self.pieces))


class Draft:
    def __init__(self, show: Callable[[pb.Delta], None]) -> None:
        self._show = show
        self._blocks: list[_Block] = []
        self._calls: dict[object, _Block] = {}
        self._message_data: dict[str, list[Any]] = {}

    def add(self, delta: Chat) -> None:
        """Takes a streamed delta or a whole message, in litellm's form."""
        thoughts = delta.get("thinking_blocks") or []
        for thought in thoughts:
            self._add_thought(thought)
        if not any(thought.get("thinking") for thought in thoughts):
            self._write("reasoning", delta.get("reasoning_content"))
        self._write("text", delta.get("content") or delta.get("refusal"))
        for fragment in delta.get("tool_calls") or ():
            self._add_call(fragment)
        extras = delta.get("provider_specific_fields") or {}
        for name in provider_data.MESSAGE_FIELDS:
            if items := delta.get(name) or extras.get(name):
                self._message_data.setdefault(name, []).extend(items)

    def content(self, used_ids: Iterable[str], *, finished: bool) -> list[pb.Content]:
        """The blocks so far. Each call gets an id that no other call in the conversation has."""
        content = []
        taken = {"", *used_ids} if self._calls else set()
        for block in self._blocks:
            data = provider_data.write(block.data)
            if block.kind == "text":
                content.append(text_block(block.text))
            elif block.kind == "reasoning":
                content.append(pb.Content(reasoning=pb.Reasoning(text=block.text, provider_data=data)))
            else:
                call_id = f"call_{secrets.token_hex(8)}" if block.id in taken else block.id
                taken.add(call_id)
                arguments = block.text or ("{}" if finished else "")
                call = pb.ToolCall(id=call_id, name=block.name, arguments=arguments, provider_data=data)
                content.append(pb.Content(tool_call=call))
        if data := provider_data.write(self._message_data):
            content.append(pb.Content(reasoning=pb.Reasoning(provider_data=data)))
        return content

    def _open(self, kind: str) -> _Block:
        """The block that more of this kind belongs to. A signature closes a block."""
        if not self._blocks or self._blocks[-1].kind != kind or self._blocks[-1].data:
            self._blocks.append(_Block(kind))
        return self._blocks[-1]

    def _write(self, kind: str, piece: str | None) -> None:
        if piece:
            self._open(kind).pieces.append(piece)
            self._show(pb.Delta(**{kind: well_formed(piece)}))

    def _add_thought(self, thought: Chat) -> None:
        if thought.get("type") == "redacted_thinking":
            self._blocks.append(_Block("reasoning", data={"redacted": thought.get("data")}))
            return
        self._write("reasoning", thought.get("thinking"))
        if signature := thought.get("signature"):
            self._open("reasoning").data["signature"] = signature

    def _add_call(self, fragment: Chat) -> None:
        function = fragment.get("function") or {}
        call_id, name = well_formed(fragment.get("id") or ""), well_formed(function.get("name") or "")
        arguments = function.get("arguments") or ""
        index = fragment.get("index", object())
        call = self._calls.get(index)
        if call is None or _starts_another(call, call_id, name, arguments):
            call = self._calls[index] = _Block("call")
            self._blocks.append(call)
        call.id, call.name = call.id or call_id, call.name or name
        call.pieces.append(arguments)
        for holder in (function, fragment):
            call.data |= {key: holder[key] for key in provider_data.CALL_FIELDS if holder.get(key)}


def _starts_another(call: _Block, call_id: str, name: str, arguments: str) -> bool:
    """Some providers stream every call at index 0, and some repeat the id and name in each fragment."""
    if call_id and call.id and call_id != call.id:
        return True
    repeats = call_id and name == call.name and not arguments.strip()
    return bool(name and call.name and not repeats and is_object(call.text))

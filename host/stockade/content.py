"""Builds and reads the protocol's content types, which the whole host uses as its own."""

import json
from collections.abc import Iterable
from typing import Any

from stockade.text import well_formed
from stockade_protocol import pb


def to_json(value: object) -> pb.Json:
    return pb.Json(text=well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":"))))


def from_json(value: pb.Json) -> Any:
    """None when the field is unset. Raises ValueError on malformed text."""
    return parse_json(value.text) if value.text else None


def parse_json(text: str) -> Any:
    """Strict JSON from an untrusted source. Raises ValueError."""

    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON")

    try:
        return json.loads(text, parse_constant=refuse)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def text_block(text: str) -> pb.Content:
    return pb.Content(text=well_formed(text))


def text_of(content: Iterable[pb.Content]) -> str:
    return "\n".join(block.text for block in content if block.HasField("text"))


def tool_calls(message: pb.Message) -> list[pb.ToolCall]:
    return [block.tool_call for block in message.content if block.HasField("tool_call")]


def text_result(text: str, *, is_error: bool = False) -> pb.ToolResult:
    return pb.ToolResult(content=[text_block(text)], is_error=is_error)

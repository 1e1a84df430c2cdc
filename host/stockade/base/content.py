"""Builds and reads the protocol's content types, which the whole host uses as its own."""

import json
import re
from collections.abc import Iterable
from typing import Any

from google.protobuf.message import Message

from stockade.base.text import well_formed
from stockade_protocol import pb

_IMAGES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_decode = json.JSONDecoder(parse_constant=_refuse).decode


def to_json(value: object) -> pb.Json:
    return pb.Json(text=well_formed(_encode(value)))


def from_json(value: pb.Json) -> Any:
    """None when the field is unset. Raises ValueError on malformed text."""
    return parse_json(value.text) if value.text else None


def parse_json(text: str) -> Any:
    """Strict JSON from an untrusted source. Raises ValueError."""
    try:
        return _decode(text)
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


def check_json(message: Message) -> None:
    """Raises ValueError unless all the Json inside a message from an extension is well formed."""
    for field, value in message.ListFields():
        if field.message_type and not field.message_type.GetOptions().map_entry:
            for item in value if field.is_repeated else (value,):
                if not isinstance(item, pb.Json):
                    check_json(item)
                    continue
                try:
                    from_json(item)
                except ValueError as error:
                    raise ValueError(f"{field.name} is not JSON: {error}") from None


def check_plain(content: Iterable[pb.Content]) -> None:
    """Raises ValueError unless it is all text and images that a model takes."""
    for block in content:
        if block.HasField("image"):
            # A provider refuses a mislabelled image, and would then refuse every later turn too.
            if block.image.mime_type != image_type(block.image.data):
                raise ValueError("an image must be a PNG, JPEG, GIF or WebP, with the matching type")
        elif not block.HasField("text"):
            raise ValueError("content can hold only text and images")


def image_type(data: bytes) -> str | None:
    """The MIME type, if the bytes are an image of a kind that models take."""
    return next((mime for mime, magic in _IMAGES.items() if re.match(magic, data, re.DOTALL)), None)


def is_users(message: pb.Message) -> bool:
    """Whether the message is a prompt that the user wrote."""
    return message.role == pb.ROLE_USER and not message.extension and not message.custom_type

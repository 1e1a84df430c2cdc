"""The host's data as JSON, in the shapes that Pi's clients know."""

import base64
import binascii
import json
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import pydantic_core

from stockade.base.content import image_type
from stockade.base.errors import UsageError
from stockade_protocol import pb

Record = dict[str, Any]

STOP_REASONS = {
    pb.STOP_REASON_STOP: "stop",
    pb.STOP_REASON_TOOL_USE: "toolUse",
    pb.STOP_REASON_LENGTH: "length",
    pb.STOP_REASON_ERROR: "error",
    pb.STOP_REASON_ABORTED: "aborted",
}
_TOKENS_PRICED = 1_000_000


def value(text: str) -> Any:
    """Untrusted JSON text, as something that can surely be written again; or None."""
    try:
        parsed = pydantic_core.from_json(text)  # it bounds the depth
        json.dumps(parsed, allow_nan=False)
    except ValueError:
        return None
    return parsed


def image_from(data: str | bytes) -> pb.Image:
    """From bytes or base64. The type is read from the content, since clients mislabel it."""
    try:
        raw = data if isinstance(data, bytes) else base64.b64decode(data)
    except (binascii.Error, ValueError):
        raise UsageError("An image's data must be base64.") from None
    if not (mime_type := image_type(raw)):
        raise UsageError("An image must be a PNG, JPEG, GIF or WebP. Convert it.")
    return pb.Image(mime_type=mime_type, data=raw)


def content(blocks: Iterable[pb.Content]) -> list[Record]:
    """Text and images have this shape in ACP and MCP too."""
    return [shape for block in blocks if (shape := _block(block))]


def _block(block: pb.Content) -> Record | None:
    match block.WhichOneof("kind"):
        case "text":
            return {"type": "text", "text": block.text}
        case "image":
            data = base64.b64encode(block.image.data).decode()
            return {"type": "image", "data": data, "mimeType": block.image.mime_type}
        case "reasoning" if block.reasoning.text:
            return {"type": "thinking", "thinking": block.reasoning.text}
        case "tool_call":
            call = block.tool_call
            arguments = value(call.arguments) or {}
            return {"type": "toolCall", "id": call.id, "name": call.name, "arguments": arguments}
    return None


def usage(spent: pb.Usage) -> Record:
    """Pi's `input` leaves out the cached tokens. A cost that is not known is null."""
    return {
        "input": max(spent.input_tokens - spent.cache_read_tokens - spent.cache_write_tokens, 0),
        "output": spent.output_tokens,
        "cacheRead": spent.cache_read_tokens,
        "cacheWrite": spent.cache_write_tokens,
        "totalTokens": spent.input_tokens + spent.output_tokens,
        "cost": {"total": spent.cost if spent.HasField("cost") else None},
    }


def message(source: pb.Message, created: float) -> Record:
    shape: Record = {"role": "user", "content": content(source.content), "timestamp": int(created * 1000)}
    if source.role == pb.ROLE_ASSISTANT:
        provider, _, name = source.model.partition("/")
        shape |= {"role": "assistant", "provider": provider, "model": name, "usage": usage(source.usage)}
        shape |= present(stopReason=STOP_REASONS.get(source.stop_reason), errorMessage=source.error)
    elif source.role == pb.ROLE_TOOL:
        shape |= {
            "role": "toolResult",
            "toolCallId": source.tool_call_id,
            "toolName": source.tool_name,
            "isError": source.is_error,
        }
    elif source.custom_type:
        shape |= {"role": "custom", "customType": source.custom_type}
    return shape | present(id=source.id, extension=source.extension, details=value(source.details.text))


def entry(source: pb.Entry) -> Record:
    shape: Record
    match source.WhichOneof("kind"):
        case "message":
            shape = {"type": "message", "message": message(source.message, source.created)}
        case "custom":
            custom = source.custom
            shape = {"type": "custom", "customType": custom.custom_type, "data": value(custom.data.text)}
        case "summary":
            kind = "compaction" if source.summary.compaction else "branch_summary"
            shape = {"type": kind, **summary(source.summary)}
        case "selection":
            shape = {"type": "selection"} | {field.name: to for field, to in source.selection.ListFields()}
        case "note":
            shape = {"type": "note", "text": source.note.text}
        case _:
            shape = {"type": "context_edit"}
    place = {"id": source.id, "parentId": source.parent_id or None, "timestamp": moment(source.created)}
    return shape | place | present(label=source.label, extension=source.extension)


def summary(source: pb.Summary) -> Record:
    return {
        "summary": source.text,
        "firstKeptEntryId": source.first_kept_id or None,
        "usage": usage(source.usage),
        "details": value(source.details.text),
    }


def model(info: pb.ModelInfo) -> Record:
    provider, _, name = info.id.partition("/")
    return {
        "id": name,
        "name": name,
        "provider": provider,
        "reasoning": info.reasoning,
        "input": ["text", "image"] if info.images else ["text"],
        "contextWindow": info.context_tokens or None,
        "maxTokens": info.max_output_tokens or None,
        "cost": {
            "input": info.input_cost * _TOKENS_PRICED if info.HasField("input_cost") else None,
            "output": info.output_cost * _TOKENS_PRICED if info.HasField("output_cost") else None,
        },
    }


def thinking_level(level: str) -> str:
    return "off" if level == "none" else level


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def present(**fields: Any) -> Record:
    return {name: given for name, given in fields.items() if given not in (None, "")}

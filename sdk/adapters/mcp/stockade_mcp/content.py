"""MCP's names and content, as the host takes them."""

import base64
import json
import re
import zlib
from collections.abc import Iterable
from typing import Any

from stockade_mcp.peer import Json, RpcError
from stockade_sdk import Image, ToolResult

_VALID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def valid_names(names: Iterable[str]) -> dict[str, str]:
    """A distinct name that every provider accepts, for each. One that is already valid is kept."""
    ordered = sorted(set(names))
    chosen = {name: name for name in ordered if _VALID.fullmatch(name)}
    taken = set(chosen)
    for name in (name for name in ordered if name not in chosen):
        plain = candidate = re.sub(r"[^A-Za-z0-9_-]+", "_", name).lstrip("_-") or "tool"
        mark = zlib.crc32(name.encode(errors="replace"))
        while candidate in taken or len(candidate) > 64:
            candidate, mark = f"{plain[:55]}_{mark & 0xFFFFFFFF:08x}", mark + 1
        chosen[name] = candidate
        taken.add(candidate)
    return chosen


def tool_result(result: Json) -> ToolResult:
    parts, structured = parts_of(result.get("content")), result.get("structuredContent")
    if structured is not None and not any(isinstance(part, str) and part for part in parts):
        parts.insert(0, json.dumps(structured, ensure_ascii=False))
    return ToolResult(content=parts, details=structured, is_error=result.get("isError") is True)


def parts_of(content: object) -> list[str | Image]:
    """From one block, or a list of them."""
    blocks: list[Any] = content if isinstance(content, list) else [] if content is None else [content]
    try:
        return [_part(block) for block in blocks]
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise RpcError(f"The MCP server sent malformed content ({type(error).__name__}: {error}).") from None


def _part(block: Json) -> str | Image:
    match block["type"]:
        case "text":
            return str(block["text"])
        case "image" | "audio":
            return _binary(block["data"], block["mimeType"], block["type"])
        case "resource":
            resource = block["resource"]
            if "text" in resource:
                return str(resource["text"])
            return _binary(resource["blob"], resource.get("mimeType") or "unknown type", resource["uri"])
        case "resource_link":
            return f"[Resource] {describe(block)}"
    return f"[MCP content of the type {block['type']} is not supported.]"


def _binary(encoded: str, mime_type: str, what: str) -> str | Image:
    data = base64.b64decode(encoded)
    if mime_type in _IMAGES:
        return Image(mime_type, data)
    if mime_type.startswith("text/") or mime_type.endswith(("json", "xml")):
        return data.decode(errors="replace")
    return f"[{what}: {len(data):,} bytes of {mime_type}, which is not supported.]"


def describe(resource: Json) -> str:
    """A line for a resource or a template."""
    about = [str(resource[key]) for key in ("name", "mimeType", "description") if resource.get(key)]
    return " | ".join([str(resource.get("uri") or resource.get("uriTemplate")), *about])

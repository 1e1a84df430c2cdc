"""The stored form of what a provider wants back with a reasoning block or a tool call."""

from collections.abc import Collection
from typing import Any

from stockade.base.content import from_json, to_json
from stockade_protocol import pb

_VERSION = 1

# Gemini's thought signatures, through its own API and through its OpenAI-compatible one.
CALL_FIELDS = ("provider_specific_fields", "extra_content")
# Lists that belong to a whole message: OpenAI's Responses API, OpenRouter and Gemini, in that order.
MESSAGE_FIELDS = ("reasoning_items", "reasoning_details", "thought_signatures")
REASONING_FIELDS = ("signature", "redacted", *MESSAGE_FIELDS)


def write(fields: dict[str, Any]) -> pb.Json | None:
    return to_json({"version": _VERSION} | fields) if fields else None


def read(stored: pb.Json, names: Collection[str]) -> dict[str, Any]:
    """Only the named fields: extensions can write history, and must not put others in a request."""
    try:
        fields = from_json(stored)
    except ValueError:
        return {}
    if not isinstance(fields, dict) or fields.get("version") != _VERSION:
        return {}
    return {name: fields[name] for name in names if name in fields}

"""The stored form of what a provider wants back with a reasoning block or a tool call."""

from typing import Any

from stockade.base.content import from_json, to_json
from stockade_protocol import pb

_VERSION = 1


def write(fields: dict[str, Any]) -> pb.Json | None:
    return to_json({"version": _VERSION} | fields) if fields else None


def read(stored: pb.Json) -> dict[str, Any]:
    """Extensions can write history, so a client takes only the fields that it knows from the result."""
    try:
        fields = from_json(stored)
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) and fields.get("version") == _VERSION else {}

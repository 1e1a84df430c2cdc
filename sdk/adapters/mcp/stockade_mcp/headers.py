"""The HTTP headers in which a request of 2026-07-28 repeats parts of its body, for gateways to route by."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

from stockade_mcp.peer import Json

_MARK = "x-mcp-header"
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_PLAIN = re.compile(r"(?!=\?base64\?.*\?=\Z)(?:[!-~](?:[ -~]*[!-~])?)?")
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
# What these keywords hold is data, in which the mark means nothing.
_DATA = ("default", "const", "enum", "examples")

Place = tuple[str, ...]


def of_request(message: Json) -> dict[str, str]:
    """Empty for a message of an earlier revision."""
    method, params = message.get("method", ""), message.get("params") or {}
    if not (version := params.get("_meta", {}).get("io.modelcontextprotocol/protocolVersion")):
        return {}
    name = params.get("taskId" if method.startswith("tasks/") else _NAMED_BY.get(method))
    named = {} if name is None else {"Mcp-Name": _encoded(name)}
    return {"MCP-Protocol-Version": version, "Mcp-Method": method, **named}


def marked(schema: Json) -> dict[str, Place]:
    """Each header that a tool's schema asks for, with its argument. Raises ValueError for a bad mark."""
    found: dict[str, Place] = {}
    for place, field in _marks(schema, ()):
        name, kinds = field[_MARK], field.get("type")
        if not isinstance(name, str) or not _TOKEN.fullmatch(name) or name.lower() in map(str.lower, found):
            raise ValueError(f"its {_MARK} is not a distinct name for a header")
        kinds = set(kinds if isinstance(kinds, list) else [kinds]) - {"null"}
        if not place or not kinds or not kinds <= {"string", "integer", "boolean"}:
            raise ValueError(f"its {_MARK} is not on a plain string, integer or boolean argument")
        found[name] = place
    return found


def of_arguments(places: dict[str, Place], arguments: Json) -> dict[str, str]:
    headers = {}
    for name, place in places.items():
        value: Any = arguments
        for key in place:
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            headers[f"Mcp-Param-{name}"] = _encoded(value)
    return headers


def _marks(schema: object, place: Place | None) -> Iterator[tuple[Place | None, Json]]:
    """The place is None below any keyword but `properties`."""
    if isinstance(schema, list):
        for each in schema:
            yield from _marks(each, None)
    elif isinstance(schema, dict):
        for key, inner in schema.items():
            if key == _MARK:
                yield place, schema
            elif key == "properties" and isinstance(inner, dict):
                for name, field in inner.items():
                    yield from _marks(field, None if place is None else (*place, name))
            elif key not in _DATA:
                yield from _marks(inner, None)


def _encoded(value: object) -> str:
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    text = whole if isinstance(whole, str) else json.dumps(whole)
    if _PLAIN.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="

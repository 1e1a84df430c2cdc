"""Writes events as JSON."""

import base64
import json
from dataclasses import asdict
from typing import Any

from google.protobuf.message import Message

from stockade.content import from_json
from stockade.events import Event, Notice, RunResult, Surface
from stockade.policy.declarations import kind_of
from stockade_protocol import pb

# The rest tell a client nothing that these do not, or exist for hooks to change.
_SHOWN = ("agent_", "turn_", "message_", "tool_execution_", "model_", "session_start", "session_compact")


def encode(event: Event, session_id: str) -> str | None:
    """One line of ASCII, so that no terminal acts on it. None for an event that clients are not sent."""
    if isinstance(event, Notice | Surface):
        record = {"type": type(event).__name__.lower(), **asdict(event)}
    elif isinstance(event, RunResult):
        record = {
            "type": "result",
            "text": event.text,
            "stopReason": _enum(pb.StopReason.Name(event.stop_reason), "StopReason"),
            "usage": plain(event.usage),
            "error": event.error and str(event.error),
        }
    elif (name := kind_of(event).name).startswith(_SHOWN):
        record = {"type": name, **plain(event)}
    else:
        return None
    if record.get("level") == "debug":
        return None
    return json.dumps({**record, "sessionId": session_id} if session_id else record).replace(
        "\x7f", "\\u007f"
    )


def plain(message: Message) -> Any:
    """Like protobuf's JSON, but with Json fields inline and short names for enum values."""
    if isinstance(message, pb.Json):
        return from_json(message)
    fields: Any = message.DESCRIPTOR.fields
    return {
        field.json_name: _field(field, getattr(message, field.name))
        for field in fields
        if not field.has_presence or message.HasField(field.name)
    }


def _field(field: Any, value: Any) -> Any:
    if field.message_type and field.message_type.GetOptions().map_entry:
        return dict(value)
    return [_value(field, item) for item in value] if field.is_repeated else _value(field, value)


def _value(field: Any, value: Any) -> Any:
    if field.enum_type:
        known = field.enum_type.values_by_number.get(value)
        return _enum(known.name, field.enum_type.name) if known and value else None
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return plain(value) if field.message_type else value


def _enum(name: str, type_name: str) -> str:
    """STOP_REASON_TOOL_USE becomes toolUse."""
    first, *rest = name.lower().split("_")[sum(map(str.isupper, type_name)) :]
    return first + "".join(map(str.title, rest))

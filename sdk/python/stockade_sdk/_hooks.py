"""What a hook is given, and what it may return."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stockade_protocol import pb
from stockade_sdk import types
from stockade_sdk._codec import decode, fill
from stockade_sdk._errors import nearest

_EVENTS: Any = {field.name: field for field in pb.Event.DESCRIPTOR.oneofs_by_name["kind"].fields}
_RESULTS: Any = pb.EventResult.DESCRIPTOR.fields_by_name
_HISTORY_FIELDS = {
    name: field.name
    for name, event in _EVENTS.items()
    for field in event.message_type.fields
    if field.message_type is pb.History.DESCRIPTOR
}


@dataclass(frozen=True)
class Block:
    """Stops what the event announced."""

    reason: str


class Rewrite:
    """Changes the named fields, and leaves the rest as they were."""

    def __init__(self, **fields: Any) -> None:
        self.fields = fields

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rewrite) and other.fields == self.fields

    def __repr__(self) -> str:
        return f"Rewrite({', '.join(f'{name}={value!r}' for name, value in self.fields.items())})"


def subscription(event: str, tools: Sequence[str]) -> pb.Subscription:
    if not isinstance(event, str):
        raise TypeError('Name the event, as in @ext.on("tool_call").')
    if event not in _EVENTS:
        raise ValueError(f"There is no event {event!r}. {nearest(event, _EVENTS)}")
    if tools and "tool_name" not in _EVENTS[event].message_type.fields_by_name:
        raise ValueError(f"The event {event!r} names no tool, so `tools` cannot filter it.")
    spec = pb.Subscription()
    fill(spec, {"event": event, "tool_names": tools})
    return spec


class Mirror:
    """The conversation, which the host sends as changes to the last one that it sent."""

    def __init__(self) -> None:
        self._messages: list[types.Message] = []

    def update(self, event: pb.Event) -> list[types.Message]:
        """Takes every event in stream order. Returns the event's history, which is never altered later."""
        name = event.WhichOneof("kind") or ""
        field = _HISTORY_FIELDS.get(name)
        if field is None or not getattr(event, name).HasField(field):
            return []
        return self.apply(getattr(getattr(event, name), field))

    def apply(self, change: pb.History) -> list[types.Message]:
        self._messages = self._messages[: change.keep] + [decode(message) for message in change.append]
        return self._messages


def read_event(name: str, event: pb.Event, history: list[types.Message]) -> Any:
    known = {_HISTORY_FIELDS[name]: list(history)} if name in _HISTORY_FIELDS else {}
    return decode(getattr(event, name), **known)


def write_result(name: str, event: pb.Event, history: list[types.Message], result: object) -> pb.EventResult:
    """Raises TypeError for a result of the wrong shape."""
    reply = pb.EventResult()
    values = _changed_fields(name, result)
    fields = _RESULTS[name].message_type.fields_by_name
    for key, value in list(values.items()):
        field = fields.get(key)
        if field is None:
            continue
        if field.message_type is pb.History.DESCRIPTOR and value is not None:
            values[key] = _difference(history, value)
        elif field.message_type is pb.Json.DESCRIPTOR and value is None and isinstance(result, Rewrite):
            getattr(getattr(reply, name), key).text = "null"
        elif isinstance(value, list | tuple) and not value and _replaces_list(field):
            values.update(_emptied(name, key, getattr(event, name), values))
    fill(getattr(reply, name), values)
    if not getattr(reply, name).ListFields():
        reply.Clear()
    return reply


def _changed_fields(name: str, result: object) -> dict[str, Any]:
    returned = f"A {name} hook returned {type(result).__name__}"
    if name not in _RESULTS:
        raise TypeError(f"{returned}; expected None, because that event can only be observed.")
    change = _RESULTS[name].message_type
    others = [field.name for field in change.fields if field.name != "block"]
    blocks = "block" in change.fields_by_name
    if isinstance(result, Block) and blocks:
        # Block(None) must not pass for a hook that has no objection.
        return {"block": str(result.reason or "no reason given")}
    if isinstance(result, Rewrite):
        return dict(result.fields)
    if isinstance(result, getattr(types, change.name)):
        return dict(vars(result))
    expected = ["None", *["Block(reason)"] * blocks]
    expected += [f"Rewrite({', '.join(f'{key}=…' for key in others)})"] * bool(others)
    raise TypeError(f"{returned}; expected {', '.join(expected)} or {change.name}.")


def _difference(old: list[types.Message], new: Any) -> dict[str, Any] | None:
    if not isinstance(new, list | tuple):
        raise TypeError(f"messages: expected a list of Message, not {type(new).__name__}")
    if new == old:
        return None
    pairs = enumerate(zip(old, new, strict=False))
    keep = next((at for at, (was, now) in pairs if was is not now and was != now), min(len(old), len(new)))
    return {"keep": keep, "append": new[keep:]}


def _replaces_list(field: Any) -> bool:
    return bool(field.is_repeated) and field.GetOptions().Extensions[pb.effect] != pb.EFFECT_APPEND


def _emptied(name: str, key: str, event: Any, values: dict[str, Any]) -> dict[str, Any]:
    """On the wire an empty list means no change, so it has to be said in another way."""
    before = getattr(event, key, ())
    if not before:
        return {}
    if key == "content":
        return {key: ""}
    if name == "rule_files":
        return {"remove": [*(values.get("remove") or ()), *(file.path for file in before)]}
    if key == "files":
        return {"block": values.get("block") or "no files are left"}
    raise TypeError(f"A {name} hook cannot empty `{key}`. Leave an item in it, or return Block(reason).")

"""Reads what the protocol declares about calls, events and fields, and applies it to messages."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from google.protobuf.descriptor import FieldDescriptor, MethodDescriptor
from google.protobuf.message import Message

from stockade_protocol import pb

M = TypeVar("M", bound=Message)
Allows = Callable[[str], bool]


@dataclass(frozen=True)
class EventKind:
    """What the protocol declares about one event: who may see it, and how hooks' results merge."""

    name: str
    seen_with: tuple[str, ...]
    merge: int
    fails_closed: bool
    history_field: str | None
    names_tool: bool


def option(descriptor: FieldDescriptor | MethodDescriptor, extension: Any) -> Any:
    options: Any = descriptor.GetOptions()
    return options.Extensions[extension]


def _event_kind(field: Any) -> EventKind:
    rule = option(field, pb.event)
    fields = field.message_type.fields_by_name
    history = next((name for name in fields if fields[name].message_type is pb.History.DESCRIPTOR), None)
    return EventKind(
        field.name, tuple(rule.seen_with), rule.merge, rule.fails_closed, history, "tool_name" in fields
    )


EVENTS: dict[str, EventKind] = {field.name: _event_kind(field) for field in pb.Event.DESCRIPTOR.fields}
_BY_TYPE: dict[Any, EventKind] = {
    field.message_type: EVENTS[field.name] for field in pb.Event.DESCRIPTOR.fields
}


def kind_of(event: Message | type[Message]) -> EventKind:
    return _BY_TYPE[event.DESCRIPTOR]


def fill(template: str, subject: Message | None) -> str:
    """Puts the subject's fields in place of `{field}`."""
    return (
        re.sub(r"\{(\w+)\}", lambda found: getattr(subject, found[1]), template)
        if "{" in template
        else template
    )


def needed(message: Message, subject: Message | None = None) -> list[str]:
    """Lists the capabilities that an extension needs in order to set the fields that this message has."""
    return [fill(needs, subject) for _, _, needs in _restricted(message)]


def lacking(message: Message, allows: Allows, subject: Message | None = None) -> str | None:
    """Gives one capability that the message's fields need and the extension lacks, if there is one."""
    return next((capability for capability in needed(message, subject) if not allows(capability)), None)


def visible(message: M, allows: Allows) -> M:
    """Gives a copy of the message without the fields that the extension may not see."""
    copy = type(message)()
    copy.CopyFrom(message)
    withhold(copy, allows)
    return copy


def withhold(message: Message, allows: Allows) -> None:
    """Clears the fields that the extension may not see, in the message itself."""
    for holder, name, needs in list(_restricted(message)) if _plan(message.DESCRIPTOR) else ():
        if not allows(needs):
            holder.ClearField(name)


@cache
def may_change(event_name: str) -> tuple[str, ...]:
    """The capabilities under which a hook can change the event, as opposed to blocking it."""
    result = pb.EventResult.DESCRIPTOR.fields_by_name.get(event_name)
    fields: list[Any] = [*result.message_type.fields] if result and result.message_type else []
    return tuple(needs for field in fields if (needs := option(field, pb.needs)))


def _restricted(message: Message) -> Iterator[tuple[Message, str, str]]:
    plan = _plan(message.DESCRIPTOR)
    for field, value in message.ListFields() if plan else ():
        if field.name in plan:
            if plan[field.name]:
                yield message, field.name, plan[field.name]
            if field.message_type:
                for item in value if field.is_repeated else (value,):
                    yield from _restricted(item)


@cache
def _plan(descriptor: Any) -> dict[str, str]:
    """Maps each field that needs a capability, or holds one that does, to that capability.

    The recursion ends because no message of the protocol contains itself.
    """
    return {
        field.name: option(field, pb.needs)
        for field in descriptor.fields
        if option(field, pb.needs) or (field.message_type and _plan(field.message_type))
    }

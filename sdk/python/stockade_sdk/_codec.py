"""Converts between the protocol's messages and Python values, by their descriptors."""

import functools
import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from stockade_protocol import pb
from stockade_sdk import types
from stockade_sdk._errors import nearest
from stockade_sdk._records import Record, blocks

_Convert = Callable[[Any], Any]
_EVENTS = frozenset(field.message_type for field in pb.Event.DESCRIPTOR.fields)


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which file names can hold and protobuf cannot."""
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def _plain(value: object) -> object:
    from pydantic_core import PydanticSerializationError, to_jsonable_python  # Slow, and seldom needed.

    try:
        return to_jsonable_python(value, bytes_mode="base64")
    except PydanticSerializationError:
        raise TypeError(f"{type(value).__name__} cannot be written as JSON") from None


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain)


def to_json(value: object) -> str:
    return well_formed(_ENCODER.encode(value))


def from_json(value: pb.Json) -> Any:
    text = value.text
    return json.loads(text) if text else None


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


@functools.cache
def _literals(enum: Any) -> dict[str, int]:
    prefix = enum.values_by_number[0].name.removesuffix("UNSPECIFIED")
    return {value.name.removeprefix(prefix).lower(): value.number for value in enum.values if value.number}


def decode(message: Any, **known: Any) -> Any:
    """The message as its class in `types`. `known` gives fields that cannot be read from it alone."""
    cls, readers = _plan(message.DESCRIPTOR)
    record = cls.__new__(cls)
    vars(record).update({name: read(message) for name, read in readers}, **known)
    return record


def decode_answer(message: Any) -> Any:
    """An answer with one field is that field, and one with none is None."""
    fields = message.DESCRIPTOR.fields
    if len(fields) > 1:
        return decode(message)
    return _reader(fields[0])(message) if fields else None


@functools.cache
def _plan(descriptor: Any) -> tuple[Any, list[tuple[str, _Convert]]]:
    return getattr(types, descriptor.name), [(field.name, _reader(field)) for field in descriptor.fields]


def _item_reader(field: Any) -> _Convert:
    if field.enum_type:
        return {number: name for name, number in _literals(field.enum_type).items()}.get
    if not field.message_type:
        return lambda value: value
    return from_json if field.message_type is pb.Json.DESCRIPTOR else decode


@functools.cache
def _reader(field: Any) -> _Convert:
    name = field.name
    if field.message_type is pb.History.DESCRIPTOR:
        return lambda message: []
    if _is_map(field):
        item = _item_reader(field.message_type.fields_by_name["value"])
        return lambda message: {key: item(value) for key, value in getattr(message, name).items()}
    item = _item_reader(field)
    if field.is_repeated:
        # Messages are shared by every event that carries the history, so their content is immutable.
        collect = tuple if field.message_type is pb.Content.DESCRIPTOR else list
        return lambda message: collect(map(item, getattr(message, name)))
    needs = field.GetOptions().Extensions[pb.needs]
    always_sent = field.containing_type in _EVENTS and field.message_type and not needs
    if field.has_presence and not always_sent:
        return lambda message: item(getattr(message, name)) if message.HasField(name) else None
    return lambda message: item(getattr(message, name))


def fill(message: Any, values: Mapping[str, Any]) -> Any:
    """Sets a message's fields, leaving unset those that are None. A wrong value raises TypeError."""
    descriptor = message.DESCRIPTOR
    fields = descriptor.fields_by_name
    message.SetInParent()
    for name, value in values.items():
        if name not in fields:
            raise TypeError(f"{descriptor.name} has no field {name!r}. {nearest(name, fields)}")
        if value is not None:
            try:
                _set(message, fields[name], value)
            except (TypeError, ValueError) as error:
                raise TypeError(f"{descriptor.name}.{name}: {error}") from None
    return message


def _set(message: Any, field: Any, value: Any) -> None:
    if not field.is_repeated:
        if field.message_type:
            _fill_item(getattr(message, field.name), value)
        else:
            setattr(message, field.name, _scalar(field, value))
        return
    target = getattr(message, field.name)
    if _is_map(field):
        if not isinstance(value, Mapping):
            raise _expected("a dict", value)
        item = field.message_type.fields_by_name["value"]
        for key, each in value.items():
            if item.message_type:
                _fill_item(target[key], each)
            else:
                target[key] = _scalar(item, each)
        return
    if field.message_type is pb.Content.DESCRIPTOR:
        value = blocks(value)
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise _expected("a list", value)
    for each in value:
        if field.message_type:
            _fill_item(target.add(), each)
        else:
            target.append(_scalar(field, each))


def _fill_item(message: Any, value: Any) -> None:
    name = message.DESCRIPTOR.name
    if isinstance(message, pb.Json):
        message.text = to_json(value)
    elif isinstance(value, Record) and type(value).__name__ == name:
        fill(message, vars(value))
    elif isinstance(value, Mapping):
        fill(message, value)
    else:
        raise _expected(name, value)


def _scalar(field: Any, value: Any) -> Any:
    if field.enum_type:
        literals = _literals(field.enum_type)
        if value not in literals:
            raise ValueError(f"{value!r} is not a {field.enum_type.name}. {nearest(str(value), literals)}")
        return literals[value]
    if field.type == field.TYPE_STRING:
        if hasattr(value, "__fspath__"):
            value = value.__fspath__()
        if not isinstance(value, str):
            raise _expected("str", value)
        return well_formed(value)
    return value


def _expected(what: str, value: object) -> TypeError:
    return TypeError(f"expected {what}, not {type(value).__name__}")

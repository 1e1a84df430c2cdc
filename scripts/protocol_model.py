"""The protocol as plain data, with its comments and options, for the generators of every language."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2

from stockade_protocol import pb

PROTO = Path(__file__).resolve().parents[1] / "proto"
PACKAGE = "stockade.v1"

# The numbers by which source information addresses the parts of a file, and the parts of those.
_MESSAGES, _ENUMS, _SERVICES, _MEMBERS = 4, 5, 6, 2


@dataclass(frozen=True)
class Field:
    name: str
    number: int
    comment: str
    kind: str
    """scalar, enum or message."""
    type: str
    """A scalar's name, such as uint32, or an enum's or a message's. For a map, that of its values."""
    repeated: bool
    map: bool
    """Keys are strings. A map is not also `repeated`."""
    optional: bool
    oneof: str
    needs: str
    effect: str
    """append, settle, block or empty."""


@dataclass(frozen=True)
class Message:
    name: str
    comment: str
    fields: tuple[Field, ...]


@dataclass(frozen=True)
class Enum:
    name: str
    comment: str
    values: dict[str, int]
    """By short lower-case name, without the zero value."""
    comments: dict[str, str]


@dataclass(frozen=True)
class Method:
    name: str
    comment: str
    path: str
    request: Message
    response: Message
    needs: tuple[str, ...]
    waits: bool


@dataclass(frozen=True)
class Service:
    name: str
    comment: str
    methods: tuple[Method, ...]

    @property
    def attribute(self) -> str:
        """Its name on a context."""
        return snake(self.name.removesuffix("Service"))


@dataclass(frozen=True)
class Event:
    name: str
    message: Message
    seen_with: tuple[str, ...]
    merge: str
    fails_closed: bool
    change: Message | None
    change_needs: str


@dataclass(frozen=True)
class Protocol:
    messages: dict[str, Message]
    enums: dict[str, Enum]
    services: tuple[Service, ...]
    """The context calls; the stream is not among them."""
    events: tuple[Event, ...]

    def exposed(self) -> set[str]:
        """The types that an author meets. An SDK hides the frames, requests and one-field answers."""
        roots = ["BusMessage", "CommandInvocation", "Completion", "RenderInvocation"]
        roots += ["ProviderSpec", "ProviderRequest", "Chunk", "WebComponent"]
        for event in self.events:
            roots += [message.name for message in (event.message, event.change) if message]
        for method in (method for service in self.services for method in service.methods):
            roots += [field.type for field in (*method.request.fields, *method.response.fields)]
            if len(method.response.fields) > 1:
                roots.append(method.response.name)
        return self.reachable(roots)

    def reachable(self, roots: Iterable[str]) -> set[str]:
        """The named messages and enums, and all that they contain."""
        found: set[str] = set()
        pending = list(roots)
        while pending:
            name = pending.pop()
            if name not in found and (name in self.messages or name in self.enums):
                found.add(name)
                if name in self.messages:
                    pending += [field.type for field in self.messages[name].fields]
        return found


def snake(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


def read() -> Protocol:
    messages: dict[str, Message] = {}
    enums: dict[str, Enum] = {}
    files = [(file, _comments(file)) for file in _compile().file if file.package == PACKAGE]
    for file, comments in files:
        for index, message in enumerate(file.message_type):
            fields = tuple(
                _field(message, field, comments.get((_MESSAGES, index, _MEMBERS, position), ""))
                for position, field in enumerate(message.field)
            )
            messages[message.name] = Message(message.name, comments.get((_MESSAGES, index), ""), fields)
        for index, enum in enumerate(file.enum_type):
            members = [
                (_short(enum.name, value.name), value.number, comments.get((_ENUMS, index, _MEMBERS, at), ""))
                for at, value in enumerate(enum.value)
            ]
            enums[enum.name] = Enum(
                enum.name,
                comments.get((_ENUMS, index), ""),
                {name: number for name, number, _ in members if number},
                {name: comment for name, _, comment in members if comment},
            )
    services = tuple(
        Service(
            service.name,
            comments.get((_SERVICES, index), ""),
            tuple(
                _method(service.name, method, comments.get((_SERVICES, index, _MEMBERS, at), ""), messages)
                for at, method in enumerate(service.method)
            ),
        )
        for file, comments in files
        for index, service in enumerate(file.service)
        if not any(method.client_streaming for method in service.method)
    )
    events = tuple(_event(field, messages) for field in messages["Event"].fields if field.oneof)
    return Protocol(messages, enums, tuple(sorted(services, key=lambda service: service.name)), events)


def _compile() -> descriptor_pb2.FileDescriptorSet:
    """The committed stubs have no comments, so protoc reads the sources again."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "descriptors"
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO}", "--include_source_info"]
        sources = sorted(PROTO.glob("stockade/v1/*.proto"))
        subprocess.run([*protoc, f"--descriptor_set_out={out}", *sources], check=True)
        return descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes())


def _comments(file: descriptor_pb2.FileDescriptorProto) -> dict[tuple[int, ...], str]:
    return {
        tuple(place.path): " ".join(place.leading_comments.split())
        for place in file.source_code_info.location
        if place.leading_comments
    }


def _option(options: Any, extension: Any) -> Any:
    return options.Extensions[extension]


def _short(enum: str, value: str) -> str:
    return value.lower().removeprefix(f"{snake(enum)}_")


def _last(qualified: str) -> str:
    return qualified.rpartition(".")[2]


def _field(
    message: descriptor_pb2.DescriptorProto, field: descriptor_pb2.FieldDescriptorProto, comment: str
) -> Field:
    entries = {entry.name: entry for entry in message.nested_type if entry.options.map_entry}
    entry = entries.get(_last(field.type_name))
    value = entry.field[1] if entry else field
    wire_type = _short("Type", descriptor_pb2.FieldDescriptorProto.Type.Name(value.type))
    in_oneof = field.HasField("oneof_index") and not field.proto3_optional
    effect = _option(field.options, pb.effect)
    return Field(
        name=field.name,
        number=field.number,
        comment=comment,
        kind=wire_type if value.type_name else "scalar",
        type=_last(value.type_name) or wire_type,
        repeated=field.label == field.LABEL_REPEATED and not entry,
        map=entry is not None,
        optional=field.proto3_optional,
        oneof=message.oneof_decl[field.oneof_index].name if in_oneof else "",
        needs=_option(field.options, pb.needs),
        effect=_short("Effect", pb.Effect.Name(effect)) if effect else "",
    )


def _method(
    service: str, method: descriptor_pb2.MethodDescriptorProto, comment: str, messages: dict[str, Message]
) -> Method:
    access = _option(method.options, pb.access)
    return Method(
        name=method.name,
        comment=comment,
        path=f"/{PACKAGE}.{service}/{method.name}",
        request=messages[_last(method.input_type)],
        response=messages[_last(method.output_type)],
        needs=tuple(access.needs),
        waits=access.waits,
    )


def _event(field: Field, messages: dict[str, Message]) -> Event:
    rule = _option(pb.Event.DESCRIPTOR.fields_by_name[field.name].GetOptions(), pb.event)
    result = next((each for each in messages["EventResult"].fields if each.name == field.name), None)
    return Event(
        name=field.name,
        message=messages[field.type],
        seen_with=tuple(rule.seen_with),
        merge=_short("Merge", pb.Merge.Name(rule.merge)),
        fails_closed=rule.fails_closed,
        change=messages[result.type] if result else None,
        change_needs=result.needs if result else "",
    )

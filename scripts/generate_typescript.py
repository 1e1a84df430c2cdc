"""Writes the TypeScript SDK's types, and the tables that its codec and context are driven by."""

import json
import textwrap
from collections.abc import Iterable, Iterator

import protocol_model
from generate import HEADER, ROOT, write
from protocol_model import Field, Message, Method, Protocol

FOLDER = ROOT / "sdk/typescript/src/generated"

# The SDK shows these as the language's own types.
BUILT_IN = {"Json": "Json", "History": "Message[]"}
SCALARS = {"string": "string", "bytes": "Uint8Array", "bool": "boolean"}


def camel(name: str) -> str:
    first, *rest = name.split("_")
    return first[0].lower() + first[1:] + "".join(word.capitalize() for word in rest)


def comment(depth: int, text: str, *needs: str) -> list[str]:
    if any(needs):
        text += f" Needs {' and '.join(f'`{need}`' for need in needs)}."
    lines = textwrap.wrap(text.strip().replace("*/", "*\\/"), 100)
    block = [f"/** {lines[0]} */"] if len(lines) == 1 else ["/**", *(f" * {line}" for line in lines), " */"]
    return ["  " * depth + line for line in block] if lines else []


def type_of(field: Field, prefix: str = "") -> str:
    if field.kind == "scalar":
        item = SCALARS.get(field.type, "number | bigint" if field.type.endswith("64") else "number")
    else:
        item = prefix + BUILT_IN.get(field.type, field.type)
    if field.map:
        return f"Record<string, {item}>"
    return (f"({item})[]" if "|" in item else f"{item}[]") if field.repeated else item


def always_read(field: Field, message: Message, protocol: Protocol) -> bool:
    """Whether a reader gets a value even if none was sent."""
    if field.optional or field.oneof:
        return False
    if field.repeated or field.map or field.kind == "scalar" or field.type in BUILT_IN:
        return True
    is_event = any(event.message is message for event in protocol.events)
    return is_event and field.kind == "message" and not field.needs


def record(message: Message, protocol: Protocol) -> Iterator[str]:
    def members(oneof: str) -> Iterator[str]:
        for field in (each for each in message.fields if each.oneof == oneof):
            mark = "" if oneof or always_read(field, message, protocol) else "?"
            yield from comment(1, field.comment, field.needs)
            yield f"  {camel(field.name)}{mark}: {type_of(field)};"

    yield from comment(0, message.comment)
    oneofs = list(dict.fromkeys(field.oneof for field in message.fields if field.oneof))
    if not message.fields:
        yield f"export type {message.name} = Record<string, never>;"
        return
    yield f"export type {message.name} = {{" if oneofs else f"export interface {message.name} {{"
    yield from members("")
    for index, oneof in enumerate(oneofs):
        yield f'}}{">" * bool(index)} & OneOf<"{camel(oneof)}", {{'
        yield from members(oneof)
    yield "}>;" if oneofs else "}"


def types(protocol: Protocol) -> Iterator[str]:
    yield 'import type { Json, OneOf } from "../shapes.ts";'
    yield "export type { Json };"
    for name, enum in sorted(protocol.enums.items()):
        yield from comment(0, enum.comment)
        yield f"export type {name} = {' | '.join(map(json.dumps, enum.values))};"
    for name, message in sorted(protocol.messages.items()):
        if name not in BUILT_IN:
            yield from record(message, protocol)


def positional(request: Message) -> tuple[Field, ...]:
    """A first field that is a text or a list, and open-ended data after it. New fields never change this."""
    first = request.fields[0] if request.fields else None
    if not first or first.optional or first.oneof or first.map:
        return ()
    if not first.repeated and first.type != "string":
        return ()
    second = request.fields[1:2]
    return request.fields[: 2 if second and second[0].type == "Json" else 1]


def call(method: Method) -> Iterator[str]:
    request, answers = method.request, method.response.fields
    answer = f"t.{method.response.name}" if answers else "void"
    if len(answers) == 1:
        absent = answers[0].optional or answers[0].oneof
        answer = type_of(answers[0], "t.") + " | undefined" * bool(absent)
    forms = [f"request?: Init<t.{request.name}>" if request.fields else ""]
    if leading := positional(request):
        # `arguments` and the like are good field names, but not parameter names.
        names = [camel(field.name) for field in leading]
        parameters = [
            f"{name}{'_' * (name in ('arguments', 'default', 'package'))}{'?' * bool(index)}: "
            + (f"Init<{type_of(field, 't.')}>" if field.repeated else type_of(field, "t."))
            for index, (name, field) in enumerate(zip(names, leading, strict=True))
        ]
        if len(leading) < len(request.fields):
            parameters.append(f"more?: Omit<Init<t.{request.name}>, {' | '.join(map(json.dumps, names))}>")
        forms.append(", ".join(parameters))
    # Unquoted, a method named `new` would be read as a constructor.
    member = '"new"' if method.name == "New" else camel(method.name)
    for form in reversed(forms):
        yield from comment(1, method.comment, *method.needs)
        yield f"  {member}({form}): Promise<{answer}>;"


def api(protocol: Protocol) -> Iterator[str]:
    yield 'import type { Init } from "../shapes.ts";'
    yield 'import type * as t from "./types.ts";'
    for service in protocol.services:
        yield f"export interface {service.name} {{"
        for method in service.methods:
            yield from call(method)
        yield "}"
    yield "export interface Services {"
    for service in protocol.services:
        yield from comment(1, service.comment)
        yield f"  readonly {camel(service.attribute)}: {service.name};"
    yield "}"
    yield "/** For each event: what a hook is given, and what it may return. */"
    yield "export interface Events {"
    for event in protocol.events:
        change = f"Init<t.{event.change.name}>" if event.change else "never"
        yield from comment(1, event.message.comment)
        yield f"  {event.name}: {{ event: t.{event.message.name}; change: {change} }};"
    yield "}"


def row(field: Field, message: Message, protocol: Protocol) -> list[object]:
    shape = "always" if always_read(field, message, protocol) else "optional"
    shape = "map" if field.map else "list" if field.repeated else "case" if field.oneof else shape
    note = camel(field.oneof) if field.oneof else field.effect
    return [camel(field.name), field.number, field.type, shape, *filter(None, [note])]


def table(name: str, row_type: str, rows: Iterable[tuple[str, object]]) -> Iterator[str]:
    yield f"export const {name}: Record<string, {row_type}> = {{"
    for key, value in rows:
        yield f"  {key}: {json.dumps(value, separators=(',', ':'))},"
    yield "};"


def tables(protocol: Protocol) -> Iterator[str]:
    yield 'import type { FieldRow, MethodRow } from "../shapes.ts";'
    enums = ((name, enum.values) for name, enum in sorted(protocol.enums.items()))
    yield from table("ENUMS", "Record<string, number>", enums)
    messages = (
        (name, [row(field, message, protocol) for field in message.fields])
        for name, message in sorted(protocol.messages.items())
    )
    yield from table("MESSAGES", "FieldRow[]", messages)
    yield from table("EVENTS", "string", ((event.name, camel(event.name)) for event in protocol.events))
    yield "export const SERVICES: Record<string, Record<string, MethodRow>> = {"
    for service in protocol.services:
        yield f"  {camel(service.attribute)}: {{"
        for method in service.methods:
            cells = [method.path, method.request.name, method.response.name, len(positional(method.request))]
            yield f"    {camel(method.name)}: {json.dumps(cells)},"
        yield "  },"
    yield "};"


if __name__ == "__main__":
    model = protocol_model.read()
    for part in (types, api, tables):
        write(FOLDER / f"{part.__name__}.ts", HEADER.replace("#", "//") + "\n".join(part(model)) + "\n")

"""A tool's description and JSON Schema, from its function."""

import inspect
import json
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from stockade_sdk._errors import ToolError

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
_ARGS_SECTION = re.compile(r"^(?:Args|Arguments|Parameters):\n((?:[ \t]+.*\n?|\n(?=[ \t]))+)", re.MULTILINE)
_ARGUMENT = re.compile(r"^(\w+)(?: \(.*?\))?:(.*(?:\n[ \t].*)*)", re.MULTILINE)


@dataclass(frozen=True)
class Arguments:
    schema: dict[str, Any]
    parse: Callable[[str], dict[str, Any]]
    """From the JSON of a call, which the host has checked against the schema, to keyword arguments."""


def read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """The description, and what an `Args:` section says of each parameter."""
    text = inspect.getdoc(function) or ""
    section = _ARGS_SECTION.search(text)
    if not section:
        return text, {}
    notes = {name: " ".join(note.split()) for name, note in _ARGUMENT.findall(textwrap.dedent(section[1]))}
    return f"{text[: section.start()]}{text[section.end() :].lstrip()}".strip(), notes


def arguments(parameters: list[inspect.Parameter], notes: dict[str, str]) -> Arguments:
    try:
        found = plain_arguments(parameters)
    except _NotPlain:
        found = pydantic_arguments(parameters)
    for name, schema in found.schema["properties"].items():
        if name in notes:
            schema.setdefault("description", notes[name])
    return found


class _NotPlain(Exception):
    pass


def plain_arguments(parameters: list[inspect.Parameter]) -> Arguments:
    """What pydantic would give for JSON's own types. Importing it would double an extension's start-up."""
    properties = {parameter.name: _plain_schema(parameter.annotation) for parameter in parameters}
    for parameter in parameters:
        if type(parameter.default) in _JSON_TYPES:
            properties[parameter.name]["default"] = parameter.default
        elif parameter.default is not parameter.empty:
            raise _NotPlain
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    if required := [parameter.name for parameter in parameters if parameter.default is parameter.empty]:
        schema["required"] = required

    def parse(text: str) -> dict[str, Any]:
        return {name: _number(properties.get(name, {}), value) for name, value in json.loads(text).items()}

    return Arguments(schema, parse)


def _plain_schema(annotation: Any) -> dict[str, Any]:
    origin, members = get_origin(annotation), get_args(annotation)
    if annotation in (Any, inspect.Parameter.empty):
        return {}
    if isinstance(annotation, type) and annotation in _JSON_TYPES:
        return {"type": _JSON_TYPES[annotation]}
    if origin is list and members:
        return {"type": "array", "items": _plain_schema(members[0])}
    if origin is Literal and len(members) > 1 and all(type(member) is str for member in members):
        return {"type": "string", "enum": list(members)}
    if origin in (Union, UnionType) and members[1:] == (NoneType,) and members[0] is not Any:
        return {"anyOf": [_plain_schema(member) for member in members]}
    raise _NotPlain


def _number(schema: dict[str, Any], value: Any) -> Any:
    """JSON Schema takes 2.0 for an integer and 2 for a number; Python code may not."""
    schema = schema.get("anyOf", [schema])[0]
    if isinstance(value, list) and "items" in schema:
        return [_number(schema["items"], item) for item in value]
    if isinstance(value, float) and schema.get("type") == "integer":
        return int(value)
    return float(value) if isinstance(value, int) and schema.get("type") == "number" else value


def pydantic_arguments(parameters: list[inspect.Parameter]) -> Arguments:
    import pydantic
    from pydantic.json_schema import GenerateJsonSchema

    class Untitled(GenerateJsonSchema):
        def field_title_should_be_set(self, schema: Any) -> bool:
            return False

    # Aliases, because a parameter may have a name that a model's field may not, such as `json`.
    names = {f"field_{index}": parameter.name for index, parameter in enumerate(parameters)}
    fields: dict[str, Any] = {
        field: (
            Annotated[
                Any if parameter.annotation is parameter.empty else parameter.annotation,
                pydantic.Field(alias=parameter.name),
            ],
            ... if parameter.default is parameter.empty else parameter.default,
        )
        for field, parameter in zip(names, parameters, strict=True)
    }
    try:
        model = pydantic.create_model("Arguments", __config__=pydantic.ConfigDict(extra="forbid"), **fields)
        schema = model.model_json_schema(schema_generator=Untitled)
    except pydantic.PydanticUserError as error:
        raise TypeError(f"a parameter's type has no JSON Schema: {error.message.split('. ')[0]}") from None
    del schema["title"]

    def parse(text: str) -> dict[str, Any]:
        try:
            return {names[field]: value for field, value in model.model_validate_json(text)}
        except pydantic.ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise ToolError(f"Invalid arguments. {'; '.join(problems)}") from None

    return Arguments(schema, parse)

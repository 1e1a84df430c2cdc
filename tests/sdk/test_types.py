import dataclasses
import inspect
from typing import Annotated, Any, Literal

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stockade_sdk
from stockade_protocol import pb
from stockade_sdk import _codec, _schema, types

RECORDS = [name for name in types.__all__ if isinstance(getattr(types, name), type)]


def test_the_exports_are_these_alone():
    public = {
        name for name, value in vars(stockade_sdk).items() if name[0] != "_" and not inspect.ismodule(value)
    }
    promised = "Block CapabilityDenied Context Extension HostError Image ProviderError Rewrite ToolError"
    promised += " ToolResult"
    assert public == set(stockade_sdk.__all__) == set(promised.split())


def populate(message):
    """Sets every field, and the last of each oneof."""
    if isinstance(message, pb.Json):
        message.text = '{"é": [9007199254740993]}'
        return message
    message.SetInParent()
    for field in message.DESCRIPTOR.fields:
        target = getattr(message, field.name)
        entry = field.message_type and field.message_type.GetOptions().map_entry
        item = field.message_type.fields_by_name["value"] if entry else field
        value = {item.TYPE_STRING: "é", item.TYPE_BYTES: b"\xff", item.TYPE_BOOL: True}.get(item.type, 1)
        if entry and item.message_type:
            populate(target["key"])
        elif entry:
            target["key"] = value
        elif field.message_type is pb.History.DESCRIPTOR:
            continue
        elif field.message_type:
            populate(target.add() if field.is_repeated else target)
        elif field.is_repeated:
            target.append(value)
        else:
            setattr(message, field.name, value)
    return message


def test_every_type_is_a_frozen_dataclass_that_crosses_the_wire_unchanged():
    for name in RECORDS:
        message = populate(getattr(pb, name)())
        record = _codec.decode(message)
        assert [field.name for field in dataclasses.fields(record)] == list(
            message.DESCRIPTOR.fields_by_name.keys()
        ), name
        assert dataclasses.replace(record) == record
        values = {key: value for key, value in vars(record).items() if value != []}
        assert _codec.fill(type(message)(), values) == message
        with pytest.raises(dataclasses.FrozenInstanceError):
            record.anything = 1


def test_declared_defaults_are_what_an_empty_message_reads_as():
    for name in RECORDS:
        if not name.endswith("Change"):
            assert _codec.decode(getattr(pb, name)()) == getattr(types, name)()


def test_enums_are_short_words_and_absent_counts_are_none():
    message = _codec.decode(pb.Message(stop_reason=pb.STOP_REASON_TOOL_USE, usage={"input_tokens": 0}))
    assert (message.stop_reason, message.role) == ("tool_use", None)
    assert (message.usage.input_tokens, message.usage.output_tokens) == (0, None)


def parameter(annotation, default=inspect.Parameter.empty):
    return [
        inspect.Parameter("value", inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
    ]


@given(
    st.recursive(
        st.sampled_from([str, int, float, bool, list[Any], Literal["a", "b"]]),
        lambda inner: inner.map(lambda item: list[item]) | inner.map(lambda item: item | None),
        max_leaves=3,
    ),
    st.sampled_from([inspect.Parameter.empty, None, 3, "text"]),
)
def test_the_quick_schema_is_the_one_that_pydantic_gives(annotation, default):
    parameters = parameter(annotation, default)
    assert _schema.plain_arguments(parameters).schema == _schema.pydantic_arguments(parameters).schema


@pytest.mark.parametrize(
    "parameters",
    [
        parameter(Annotated[int, pydantic.Field(le=5, description="Few.")], 1),
        parameter(int, pydantic.Field(1, le=5, description="Few.")),
    ],
)
def test_pydantic_fields_describe_and_bound_a_parameter(parameters):
    arguments = _schema.arguments(parameters, {})
    assert arguments.schema["properties"] == {
        "value": {"type": "integer", "maximum": 5, "description": "Few.", "default": 1}
    }
    assert arguments.parse("{}") == {"value": 1}


def test_a_type_with_no_schema_is_refused_at_load():
    with pytest.raises(TypeError, match="has no JSON Schema"):
        _schema.arguments(parameter(inspect.Signature), {})

"""Every call, event and field of the protocol, through a real SDK process."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from stockade_protocol import pb
from support.node import node_wire_host
from support.wire_host import as_json, text

METHODS = [
    method
    for file in pb.FILES
    for service in file.services_by_name.values()
    for method in service.methods
    if not method.client_streaming
]


def camel(name):
    first, *rest = name.split("_")
    return first[0].lower() + first[1:] + "".join(map(str.capitalize, rest))


def filled(descriptor, depth=0):
    """A message with every field set, and its form in TypeScript, less its bytes."""
    message, plain = getattr(pb, descriptor.name)(), {}
    for field in descriptor.fields:
        oneof = field.containing_oneof
        is_map = field.message_type and field.message_type.GetOptions().map_entry
        item = field.message_type.fields_by_name["value"] if is_map else field
        if (oneof and message.WhichOneof(oneof.name)) or item.type == item.TYPE_BYTES or depth > 5:
            continue
        wire, value = sample(item, depth)
        shaped = (lambda x: {"k": x}) if is_map else (lambda x: [x]) if field.is_repeated else (lambda x: x)
        message.MergeFrom(type(message)(**{field.name: shaped(wire)}))
        plain[camel(field.name)] = shaped(value)
        if oneof and not oneof.name.startswith("_"):
            plain[camel(oneof.name)] = camel(field.name)
    return message, plain


def sample(field, depth):
    if field.message_type is pb.Json.DESCRIPTOR:
        return pb.Json(text='{"é":[1,null]}'), {"é": [1, None]}
    if field.message_type is pb.History.DESCRIPTOR:
        message, plain = filled(pb.Message.DESCRIPTOR)
        return pb.History(append=[message]), [plain]
    if field.message_type:
        return filled(field.message_type, depth + 1)
    if enum := field.enum_type:
        prefix = enum.values[0].name.removesuffix("UNSPECIFIED")
        return enum.values[-1].number, enum.values[-1].name.removeprefix(prefix).lower()
    values = {field.TYPE_STRING: f"{field.name} 🌍", field.TYPE_BOOL: True, field.TYPE_DOUBLE: 1.5}
    value = (values | {field.TYPE_INT64: -(2**63), field.TYPE_INT32: -3}).get(field.type, 7)
    return value, value


def without_bytes(reply):
    assert not reply.HasField("failure"), reply
    hook = lambda value: {key: each for key, each in value.items() if each != {}}  # noqa: E731
    return json.loads(text(reply) or "null", object_hook=hook)


async def test_every_call_is_reachable_and_every_field_crosses_both_ways():
    code = 'tool("call", ({ service, method, request }, ctx) => ctx[service][method](request).then(x => [x]))'
    async with node_wire_host(code) as host:
        for method in METHODS:
            service = method.containing_service.name.removesuffix("Service")
            (request, given), (response, plain) = filled(method.input_type), filled(method.output_type)
            host.answers[f"{service}/{method.name}"] = response
            reply = await host.tool("call", service=camel(service), method=camel(method.name), request=given)
            expected = plain if len(method.output_type.fields) > 1 else next(iter(plain.values()), None)
            assert without_bytes(reply) == json.loads(
                json.dumps([expected]), object_hook=lambda value: {k: v for k, v in value.items() if v != {}}
            ), method.name
            assert host.calls[-1][:2] == (f"{service}/{method.name}", request)
    assert len(host.calls) == len(METHODS) > 100


async def test_every_event_is_reachable_and_every_change_crosses_back():
    events = pb.Event.DESCRIPTOR.oneofs_by_name["kind"].fields
    code = f"""
        let seen, change;
        for (const name of {json.dumps([event.name for event in events])})
          ext.on(name, (event) => {{ seen = event; return change; }});
        tool("answer", (input) => {{ change = input.change; }});
        tool("seen", () => seen);
    """
    async with node_wire_host(code) as host:
        for event in events:
            result = pb.EventResult.DESCRIPTOR.fields_by_name.get(event.name)
            change, given = filled(result.message_type) if result else (None, None)
            if event.name == "context":
                given["messages"][0]["id"] = change.messages.append[0].id = "another"
            await host.tool("answer", change=given)
            message, plain = filled(event.message_type)
            reply = await host.invoke(host.find("hook", event=event.name), event={event.name: message})
            assert reply == pb.Reply(id=reply.id, event=result and {event.name: change}), event.name
            assert without_bytes(await host.tool("seen")) == plain


async def test_json_survives_with_integers_of_any_size():
    numbers = st.integers() | st.sampled_from([2**53, -(2**63), 2**64 - 1, 1.2345678901234567, 1e-300])
    texts = st.text() | st.sampled_from(['\\"9007199254740993', "9007199254740993", "\\"])
    values = st.recursive(numbers | texts | st.none(), lambda x: st.lists(x) | st.dictionaries(texts, x))
    examples = []
    settings(max_examples=60)(given(values)(lambda value: examples.append([value, 2**63 - 1])))()
    code = """
        tool("echo", (input) => input);
        tool("types", (input) => Object.values(input).map((value) => typeof value));
        tool("keep", ({ value }, ctx) => ctx.storage.set("key", value));
    """
    async with node_wire_host(code) as host:
        for example in examples:
            assert json.loads(text(await host.tool("echo", value=example))) == {"value": example}
        assert text(await host.tool("types", a=2**53 - 1, b=2**53 + 1)) == '["number","bigint"]'
        await host.tool("keep", value=2**53 + 1)
        assert host.calls[-1][1] == pb.KeyValue(key="key", value=as_json(2**53 + 1))

import json

import grpc
import pytest

from stockade_protocol import pb
from support.wire_host import as_json, text, wire_host

SOURCE = """
kept = []

@ext.tool
async def run(code: str, ctx: Context):
    kept.append(ctx)
    scope = {}
    exec(f"async def body(ctx):\\n {code}", globals(), scope)
    return [await scope["body"](ctx)]

@ext.tool
def plain(ctx: Context):
    return ctx.wait(ctx.tools.call("inner")).text

@ext.tool
def inner():
    return "from the inner tool"
"""


@pytest.fixture(scope="module")
async def host():
    # Nothing listens on that socket, so a client that used the proxy would never start.
    async with wire_host(SOURCE, 10_000, env={"http_proxy": "http://127.0.0.1:9", "no_proxy": ""}) as host:
        yield host


async def run(host, code):
    return json.loads(text(await host.tool("run", code=code)))[0]


async def test_a_context_knows_where_it_runs(host):
    code = "return ctx.name, ctx.workspace, ctx.front_end, ctx.has_ui, ctx.cancelled"
    assert await run(host, code) == ["sample", "/ws", "print", False, False]


async def test_arguments_fill_the_request_and_a_one_field_answer_is_unwrapped(host):
    host.answers |= {"Settings/Get": pb.Value(value=as_json({"a": 1})), "Ui/Select": pb.OptionalText()}
    assert await run(host, "return await ctx.settings.get('model')") == {"a": 1}
    assert await run(host, "return await ctx.ui.select('Which?', ['a', 'b'])") is None
    assert host.calls[-1][1] == pb.SelectRequest(title="Which?", options=["a", "b"])
    await run(host, "await ctx.agent.send('hi', delivery='follow_up')")
    assert host.calls[-1][1] == pb.SendRequest(text="hi", delivery=pb.DELIVERY_FOLLOW_UP)


async def test_a_context_outlives_its_call_and_can_name_another_session(host):
    await run(host, "await ctx.session.clear()")
    first = str(host.last_id)
    await run(host, "await kept[-2].for_session('s2').session.clear()")
    sent = [(keys["stockade-session"], keys["stockade-invocation"]) for _, _, keys in host.calls[-2:]]
    assert sent == [("s1", first), ("s2", first)]


async def test_a_refusal_carries_its_capability_and_other_errors_their_code(host):
    async def refuse(request, context):
        trailers = (("stockade-capability-bin", "fs:read:/é".encode()),)
        await context.abort(grpc.StatusCode.PERMISSION_DENIED, "sample lacks it", trailers)

    async def missing(request, context):
        await context.abort(grpc.StatusCode.NOT_FOUND, "no such session")

    host.answers |= {"Files/Add": refuse, "Session/Switch": missing}
    reply = await host.tool("run", code="await ctx.files.add()")
    assert reply.failure == pb.Failure(message="sample lacks it", capability="fs:read:/é")
    assert (
        await run(host, "try: await ctx.session.switch('x')\n except HostError as e: return e.code")
        == "not_found"
    )


async def test_a_request_past_the_limit_fails_without_being_sent(host):
    reply = await host.tool("run", code="await ctx.storage.set('k', 'x' * 10_000)")
    assert "limit is 10,000" in reply.failure.message
    assert "Storage/Set" not in [name for name, _, _ in host.calls]


async def test_a_plain_function_can_wait_for_a_call_that_invokes_the_extension_again(host):
    async def call(request, context):
        return (await host.tool(request.name)).tool

    host.answers["Tools/Call"] = call
    assert text(await host.tool("plain")) == "from the inner tool"


async def test_waiting_in_an_async_function_is_an_error_and_not_a_hang(host):
    assert "use await" in (await host.tool("run", code="ctx.wait(ctx.host.info())")).failure.message


async def test_a_file_is_unlocked_when_the_block_fails(host):
    host.answers["Tools/LockFile"] = pb.Id(id="turn")
    await host.tool("run", code="async with ctx.tools.locked(ctx.workspace / 'a'): 1 / 0")
    assert [call[:2] for call in host.calls[-2:]] == [
        ("Tools/LockFile", pb.Path(path="/ws/a")),
        ("Tools/UnlockFile", pb.Id(id="turn")),
    ]


async def test_every_call_of_the_protocol_can_be_made(host):
    files = {each.DESCRIPTOR.file for each in vars(pb).values() if hasattr(each, "FromString")}
    services = [
        each for file in files for each in file.services_by_name.values() if each.name != "ExtensionService"
    ]
    host.answers.clear()
    assert services
    for service in services:
        prefix = service.name.removesuffix("Service")
        for method in service.methods:
            name = "".join(f"_{c.lower()}" if c.isupper() else c for c in method.name)[1:]
            await run(host, f"return await ctx.{prefix.lower()}.{name}()")
            assert host.calls[-1][0] == f"{prefix}/{method.name}"


async def test_late_registrations_can_be_awaited_replaced_refused_and_removed(host):
    await run(host, "ext.tool(lambda: 1, name='late'); await ext.registered()")
    first = host.find("tool", name="late").id
    await run(host, "kept.append(ext.tool(lambda: 2, name='late')); await ext.registered()")
    assert (host.find("tool", name="late").id, text(await host.tool("late"))) == (first, "2")
    await run(host, "ext.remove(kept[-2]); await ext.registered()")
    assert first not in host.registrations
    host.refuse = lambda registration: pb.Failure(message="no flags", capability="commands")
    reply = await host.tool("run", code="ext.flag('late'); await ext.registered()")
    assert reply.failure == pb.Failure(message="no flags", capability="commands")
    assert await run(host, "await ext.registered()") is None

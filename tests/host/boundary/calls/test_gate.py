"""An extension that skips the SDK, and finds the methods from the descriptors."""

import pytest
from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from stockade.boundary.calls import gate
from stockade.boundary.calls.methods import METHODS, Method
from stockade.policy.capabilities import Grants
from stockade.policy.declarations import EVENTS, option
from stockade.services.caller import service_for
from stockade_protocol import pb
from support.host import call_tool

RAW = """
import json, os, queue, grpc
from google.protobuf.message_factory import GetMessageClass
from stockade_protocol import pb

options = [("grpc.default_authority", "localhost"), ("grpc.enable_http_proxy", 0)]
channel = grpc.insecure_channel("unix:" + os.environ["STOCKADE_SOCKET"], options)
methods = {
    f"/{service.full_name}/{method.name}": method
    for file in pb.FILES for service in file.services_by_name.values() for method in service.methods
}

def attempt(path, handle, data):
    if data is None and path in methods:
        request = GetMessageClass(methods[path].input_type)()
        if "key" in request.DESCRIPTOR.fields_by_name:
            request.key = "thinking"
        if "names" in request.DESCRIPTOR.fields_by_name:
            request.names.append("attempt")  # or tools.set_active would switch this tool off
        data = request.SerializeToString().hex()
    try:
        channel.unary_unary(path)(bytes.fromhex(data or ""), 100, [("stockade-session", handle)])
    except grpc.RpcError as error:
        lacked = dict(error.trailing_metadata()).get("stockade-capability-bin", b"").decode()
        return {"code": error.code().name, "lacked": lacked, "text": error.details()}
    return {"code": "OK", "lacked": "", "text": ""}

frames = queue.Queue()
frames.put(pb.AttachRequest(hello=pb.Hello(protocol=1)))
spec = pb.ToolSpec(name="attempt", input_schema=pb.Json(text='{"type": "object"}'))
frames.put(pb.AttachRequest(registration=pb.Registration(id=1, tool=spec)))
frames.put(pb.AttachRequest(ready=pb.Empty()))
attach = channel.stream_stream(
    "/stockade.v1.ExtensionService/Attach", pb.AttachRequest.SerializeToString, pb.AttachResponse.FromString
)
for frame in attach(iter(frames.get, None)):
    if frame.HasField("shutdown"):
        os._exit(0)
    if frame.HasField("invocation"):
        asked = json.loads(frame.invocation.tool.input.text)
        paths = asked.get("paths") or methods
        outcomes = {path: attempt(path, asked.get("handle", ""), asked.get("data")) for path in paths}
        result = pb.ToolResult(content=[pb.Content(text=json.dumps(outcomes))])
        frames.put(pb.AttachRequest(reply=pb.Reply(id=frame.invocation.id, tool=result)))
"""
ATTACH = "/stockade.v1.ExtensionService/Attach"
# Named one by one, so that making a call free for all takes a change here too.
FREE = """
    extension.attach log.write config.get config.set storage.get storage.set storage.delete storage.keys
    host.info host.truncate agent.state agent.wait_idle models.list models.providers tools.list
    tools.lock_file tools.unlock_file session.info session.own_entries session.append_entry
    project.commands memory.enabled
"""


def needs(method):
    return [each.replace("{key}", "thinking") for each in method.access.needs]


def raw(bench, *capabilities):
    return bench.extension("raw", RAW, *capabilities, preamble="")


async def attempt(host, paths, **arguments):
    outcomes = {}
    for path in paths:
        outcomes |= (await call_tool(host, "attempt", paths=[path], **arguments)).json
    return outcomes


def test_every_method_declares_its_access_and_has_a_function():
    assert {each.name for each in METHODS.values() if each.access.always} == set(FREE.split())
    for path, method in METHODS.items():
        assert method.access.always != bool(method.access.needs), path
        assert path == ATTACH or callable(service_for(method.name))


def test_every_change_to_an_event_needs_a_capability_unless_it_only_blocks():
    for result in pb.EventResult.DESCRIPTOR.oneofs_by_name["kind"].fields:
        assert result.number == pb.Event.DESCRIPTOR.fields_by_name[result.name].number
        for field in result.message_type.fields:
            blocks = option(field, pb.effect) == pb.EFFECT_BLOCK
            free_to_block = EVENTS[result.name].fails_closed or result.name == "project_trust"
            assert option(result, pb.needs) or option(field, pb.needs) or (blocks and free_to_block), (
                field.full_name
            )


@pytest.mark.parametrize("runner", ["bwrap", "landlock"])
async def test_with_no_grant_every_method_that_needs_one_is_refused_by_name(bench, runner):
    guarded = {path: method for path, method in METHODS.items() if not method.access.always}
    async with bench.host(raw(bench), runner=runner) as host:
        host.extensions.named("raw").regrant(Grants(["tools"]))
        outcomes = await attempt(host, guarded)
    for path, outcome in outcomes.items():
        assert (outcome["code"], outcome["lacked"]) == ("PERMISSION_DENIED", needs(guarded[path])[0]), path
        assert "raw lacks" in outcome["text"]
        assert "stockade ext grant" in outcome["text"]
    assert (bench.home / "audit.jsonl").read_text().count('"not granted"') >= len(guarded)


async def test_with_the_grants_the_same_calls_pass_the_gate(bench):
    # Reloading and shutting down end the process that is making the calls, so they go last.
    paths = sorted(
        METHODS.keys() - {ATTACH}, key=lambda path: METHODS[path].name in ("host.reload", "host.shutdown")
    )
    grants = {each for method in METHODS.values() for each in needs(method)}
    bench.settings("[memory]\nenabled = false")
    async with bench.host(raw(bench, *grants), allow=["attempt"]) as host:
        outcomes = await attempt(host, paths)
    for path, outcome in outcomes.items():
        assert not outcome["lacked"], path
        assert outcome["code"] not in ("INTERNAL", "UNKNOWN", "UNIMPLEMENTED"), (path, outcome)


async def test_undeclared_unknown_and_malformed_calls_are_refused(bench, monkeypatch):
    service = {"name": "LogService", "method": [{"name": "Write", "input_type": "M", "output_type": "M"}]}
    described = FileDescriptorProto(name="x", package="x", message_type=[{"name": "M"}], service=[service])
    file = descriptor_pool.DescriptorPool().AddSerializedFile(described.SerializeToString())
    undeclared = Method(file.services_by_name["LogService"].methods[0])
    monkeypatch.setitem(gate.METHODS, undeclared.path, undeclared)
    info = "/stockade.v1.SessionService/Info"
    async with bench.host(raw(bench)) as host:
        outcomes = await attempt(host, [undeclared.path, "/stockade.v1.LogService/Nope", ATTACH, info])
        assert [each["code"] for each in outcomes.values()] == [
            "PERMISSION_DENIED",
            "UNIMPLEMENTED",
            "FAILED_PRECONDITION",
            "OK",
        ]
        assert (await attempt(host, [info], data="ffff"))[info]["code"] == "INVALID_ARGUMENT"
        other = host.agents.store.create().id
        assert (await attempt(host, [info], handle=other))[info]["lacked"] == "tasks"

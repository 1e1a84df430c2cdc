"""The conformance extension with no SDK. A test puts FAULT before this, to break it in one way."""

import json
import os
import queue
import threading
from collections import defaultdict

import grpc

from stockade_protocol import pb

fault = globals().get("FAULT")
options = [("grpc.default_authority", "localhost"), ("grpc.enable_http_proxy", 0)]
if fault != "large-messages":
    options.append(("grpc.max_receive_message_length", -1))
channel = grpc.insecure_channel("unix:" + os.environ["STOCKADE_SOCKET"], options)
outbox, handlers, mirror, collected = queue.Queue(), {}, [], []
released, cancelled, registered = defaultdict(threading.Event), set(), defaultdict(threading.Event)
waiting = {}


def send(**frame):
    outbox.put(pb.AttachRequest(**frame))


def ask(call, method, request, response=pb.Empty):
    metadata = {"stockade-session": call.session, "stockade-invocation": str(call.id)}
    metadata.pop({"handles": "stockade-session", "deadlines": "stockade-invocation"}.get(fault), None)
    invoke = channel.unary_unary(
        f"/stockade.v1.{method}", type(request).SerializeToString, response.FromString
    )
    return invoke(request, metadata=list(metadata.items()))


def store(call, key, value):
    ask(call, "StorageService/Set", pb.KeyValue(key=key, value=pb.Json(text=json.dumps(value))))


def register(handler, **kind):
    number = len(handlers) + 1
    handlers[number] = handler
    send(registration=pb.Registration(id=number, **kind))
    return registered[number]


def tool(name, run):
    def handle(call):
        arguments = json.loads(call.tool.input.text, parse_int=float if fault == "integers" else int)
        return {"tool": {"content": [{"text": run(call, **arguments)}]}}

    return register(handle, tool={"name": name, "input_schema": {"text": '{"type": "object"}'}})


def hook(event, run, tools=()):
    def handle(call):
        change = run(call, getattr(call.event, event))
        return {"event": {event: change}} if change else {}

    register(handle, hook={"event": event, "tool_names": tools})


def echo(call, value):
    text = json.dumps(None if fault == "tool" else value, ensure_ascii=False)
    return text.encode("ascii", "replace").decode() if fault == "text" else text


def fail(call, message):
    if fault == "failure":
        os._exit(1)
    raise RuntimeError(message)


def wait(call, key):
    waiting[call.id] = released[key]
    if fault != "progress":
        send(progress={"id": call.id, "text": "waiting\n"})
    released[key].wait()
    if call.id in cancelled:
        store(call, key, True)
    return "released"


def nest(call, value):
    request = pb.CallRequest(name="echo", input=pb.Json(text=json.dumps({"value": value})))
    return ask(call, "ToolsService/Call", request, pb.ToolResult).content[0].text


def grow(call, name):
    if fault != "late-registration":
        tool(name, echo).wait()
    return "ok"


def context(call, event):
    text = ",".join(message.content[0].text for message in mirror)
    return {"messages": {"keep": len(mirror), "append": [{"role": "ROLE_USER", "content": [{"text": text}]}]}}


def add_pair(mark, output, path):
    hook("input", lambda call, event: {"text": ("hi" if fault == "chain" else event.text) + mark})
    hook("user_bash", lambda call, event: {"output": output})
    hook("resources_discover", lambda call, event: event.reason == "conformance" and {"skill_paths": [path]})


def add_all():
    tool("echo", echo)
    tool("fail", fail)
    tool("big", lambda call, size: "x" * size)
    tool("wait", wait)
    tool("release", lambda call, key: released[key].set() or "ok")
    tool("nest", nest)
    tool(
        "confirm",
        lambda call: json.dumps(ask(call, "UiService/Confirm", pb.ConfirmRequest(title="?"), pb.Truth).value),
    )
    tool("session", lambda call: ask(call, "SessionService/Info", pb.Empty(), pb.SessionInfo).id)
    tool("refused", lambda call: ask(call, "SettingsService/Get", pb.Key(key="model")))
    tool("grow", grow)
    tool("streamed", lambda call: "".join(collected))
    hook(
        "tool_call",
        lambda call, event: '"blocked"' in event.input.text and fault != "veto" and {"block": "vetoed"},
        ["echo"],
    )
    hook("context", context)
    hook("turn_start", lambda call, event: fault != "observe" and store(call, "turn", event.turn_index))
    hook(
        "message_update",
        lambda call, event: collected.insert(0 if fault == "stream" else len(collected), event.delta.text),
    )
    pairs = [("!", "first", "a"), ("?", "second", "b")]
    for pair in {"first": pairs[::-1], "collect": pairs[1:]}.get(fault, pairs):
        add_pair(*pair)


def answer(call, limit):
    try:
        reply = pb.Reply(id=call.id, **handlers[call.registration_id](call))
        if reply.ByteSize() > limit and fault != "oversize":
            raise RuntimeError("too large")
    except grpc.RpcError as error:
        lacked = dict(error.trailing_metadata()).get("stockade-capability-bin", b"").decode()
        reply = pb.Reply(
            id=call.id, failure={"message": error.details(), "capability": lacked * (fault != "refusals")}
        )
    except RuntimeError as error:
        reply = pb.Reply(id=call.id, failure={"message": str(error)})
    if call.id:
        send(reply=reply)


def serve():
    path = "/stockade.v1.ExtensionService/Attach"
    attach = channel.stream_stream(path, pb.AttachRequest.SerializeToString, pb.AttachResponse.FromString)
    send(hello={"protocol": 1, "sdk": "" if fault == "handshake" else "raw"})
    for frame in attach(iter(outbox.get, None)):
        call = frame.invocation
        if frame.HasField("welcome"):
            limit = frame.welcome.max_message_bytes
            add_all()
            send(ready={})
        elif frame.HasField("registered"):
            registered[frame.registered.id].set()
        elif frame.HasField("cancel") and fault != "cancellation" and frame.cancel.id in waiting:
            cancelled.add(frame.cancel.id)
            waiting[frame.cancel.id].set()
        elif frame.HasField("shutdown"):
            return fault == "shutdown" or store(call, "goodbye", True)
        elif frame.HasField("invocation"):
            if call.event.HasField("context"):
                change = call.event.context.messages
                mirror[0 if fault == "history" else change.keep :] = change.append
            if not call.id or fault in ("overlapping", "nested"):
                answer(call, limit)
            else:
                threading.Thread(target=answer, args=(call, limit), daemon=True).start()


try:
    serve()
except grpc.RpcError:
    os._exit(0 if fault == "version-mismatch" else 1)
os._exit(0)

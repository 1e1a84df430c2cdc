"""The host's end of the wire, frame by frame, for a real SDK process. It enforces nothing."""

import asyncio
import contextlib
import itertools
import json
import os
import sys
import tempfile
import textwrap
from pathlib import Path

import grpc

from stockade_protocol import pb

PRELUDE = """\
import asyncio, sys, threading
from stockade_sdk import *
from stockade_sdk import types
ext = Extension()
"""


def as_json(value):
    return pb.Json(text=json.dumps(value))


def text(reply):
    assert reply.HasField("tool"), reply
    return "\n".join(block.text for block in reply.tool.content)


class WireHost(grpc.GenericRpcHandler):
    def __init__(self, log, max_message_bytes):
        self.log = log
        self.welcome = pb.Welcome(
            protocol=1, name="sample", max_message_bytes=max_message_bytes, workspace="/ws", front_end="print"
        )
        self.process = None
        self.registrations = {}
        self.refuse = lambda registration: None
        self.answers = {}
        """By `Service/Method`: a message, or an async function of the request and gRPC's context."""
        self.calls = []
        self.progress = asyncio.Queue()
        self.ready = asyncio.Event()
        self._outbox = asyncio.Queue()
        self._replies = {}
        self._ids = itertools.count(1)

    def service(self, details):
        service, method = details.method.removeprefix("/stockade.v1.").split("/")
        if method == "Attach":
            return grpc.stream_stream_rpc_method_handler(
                self._attach, pb.AttachRequest.FromString, pb.AttachResponse.SerializeToString
            )
        descriptor = pb.Empty.DESCRIPTOR.file.pool.FindMethodByName(f"stockade.v1.{service}.{method}")
        name = f"{service.removesuffix('Service')}/{method}"

        async def answer(data, context):
            request = getattr(pb, descriptor.input_type.name).FromString(data)
            self.calls.append((name, request, dict(context.invocation_metadata())))
            given = self.answers.get(name, pb.Empty())
            return (await given(request, context) if callable(given) else given).SerializeToString()

        return grpc.unary_unary_rpc_method_handler(answer)

    async def _attach(self, frames, context):
        reader = asyncio.create_task(self._read(frames))
        try:
            while (frame := await self._outbox.get()) is not None:
                yield frame
        finally:
            reader.cancel()

    async def _read(self, frames):
        async for frame in frames:
            match frame.WhichOneof("frame"):
                case "hello":
                    self.send(welcome=self.welcome)
                case "registration":
                    registration = frame.registration
                    failure = self.refuse(registration)
                    self.registrations.pop(registration.id, None)
                    if registration.WhichOneof("kind") and not failure:
                        self.registrations[registration.id] = registration
                    self.send(registered=pb.Registered(id=registration.id, failure=failure))
                case "ready":
                    self.ready.set()
                case "reply":
                    self._replies.pop(frame.reply.id).set_result(frame.reply)
                case "progress":
                    self.progress.put_nowait(frame.progress)

    def send(self, **frame):
        self._outbox.put_nowait(pb.AttachResponse(**frame))

    def hang_up(self):
        self._outbox.put_nowait(None)

    def find(self, kind, **fields):
        return next(
            each
            for each in self.registrations.values()
            if each.HasField(kind) and all(getattr(getattr(each, kind), k) == v for k, v in fields.items())
        )

    def invoke(self, registration, **kind):
        """Returns a future of the reply."""
        self.last_id = id = next(self._ids)
        self._replies[id] = asyncio.get_running_loop().create_future()
        self.send(invocation=pb.Invocation(id=id, registration_id=registration.id, session="s1", **kind))
        return self._replies[id]

    def tool(self, name, /, **arguments):
        return self.invoke(self.find("tool", name=name), tool=pb.ToolInvocation(input=as_json(arguments)))

    def event(self, name, /, **fields):
        return self.invoke(self.find("hook", event=name), event=pb.Event(**{name: fields}))

    def notify(self, name, /, **fields):
        hook = self.find("hook", event=name)
        self.send(invocation=pb.Invocation(registration_id=hook.id, event=pb.Event(**{name: fields})))


@contextlib.asynccontextmanager
async def wire_host(source, max_message_bytes=64 << 20, env=()):
    """Runs an entry file, or source text that follows PRELUDE, until it is ready."""
    with tempfile.TemporaryDirectory() as temporary:
        folder, entry = Path(temporary), source
        if isinstance(source, str):
            entry = folder / "main.py"
            entry.write_text(PRELUDE + textwrap.dedent(source))
        host = WireHost(folder / "log", max_message_bytes)
        server = grpc.aio.server(handlers=[host], options=[("grpc.max_receive_message_length", -1)])
        server.add_insecure_port(f"unix:{folder}/socket")
        await server.start()
        with host.log.open("w") as log:
            host.process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "stockade_sdk", entry),
                env={**os.environ, **dict(env), "STOCKADE_SOCKET": f"{folder}/socket"},
                stdout=log,
                stderr=log,
            )
        waits = [asyncio.create_task(host.ready.wait()), asyncio.create_task(host.process.wait())]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            assert host.ready.is_set(), host.log.read_text()
            yield host
        finally:
            waits[0].cancel()
            if host.process.returncode is None:
                host.process.kill()
            await waits[1]
            await server.stop(None)

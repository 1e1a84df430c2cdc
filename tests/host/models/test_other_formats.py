"""Gemini's own API and OpenAI's Responses API, whose reasoning must also come back."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from stockade.base.content import tool_calls
from stockade.models import ModelError
from stockade_protocol import pb
from support.model_calls import ask, results, user

SIGNATURE = "c2lnbmVkIHRob3VnaHQ="
GEMINI_CALL = {"functionCall": {"name": "read", "args": {"path": "a"}}, "thoughtSignature": SIGNATURE}
GEMINI = [
    {"candidates": [{"content": {"role": "model", "parts": [GEMINI_CALL]}}]},
    {
        "candidates": [{"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 5, "totalTokenCount": 14},
    },
]

THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "read", "arguments": '{"path": "a"}'}
RESPONSE = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5.5", "output": []}
USAGE = {"input_tokens": 9, "output_tokens": 5, "total_tokens": 14}
RESPONSES = [
    {"type": "response.created", "response": RESPONSE},
    {"type": "response.output_item.done", "output_index": 0, "item": THOUGHT},
    {"type": "response.output_item.added", "output_index": 1, "item": CALL | {"arguments": ""}},
    {
        "type": "response.function_call_arguments.delta",
        "output_index": 1,
        "item_id": "fc_1",
        "delta": CALL["arguments"],
    },
    {"type": "response.output_item.done", "output_index": 1, "item": CALL},
    {
        "type": "response.completed",
        "response": RESPONSE | {"status": "completed", "output": [THOUGHT, CALL], "usage": USAGE},
    },
]

formats = pytest.mark.parametrize(
    ("model", "events"), [("gemini/gemini-3.5-flash", GEMINI), ("openai/responses/gpt-5.5", RESPONSES)]
)


@contextmanager
def replaying(model, events):
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["content-length"])).decode())
            self.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")
            self.wfile.write("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        prefix = model.split("/")[0].upper()
        env = {f"{prefix}_API_BASE": f"http://127.0.0.1:{http.server_port}", f"{prefix}_API_KEY": "decoy-key"}
        try:
            yield SimpleNamespace(model=model, env=env, bodies=bodies)
        finally:
            http.shutdown()


@formats
async def test_signed_reasoning_returns_with_the_result_of_its_call(model, events):
    with replaying(model, events) as server:
        reply = await ask(server)
        await ask(server, user("Hello"), reply, *results(reply))
    [call] = tool_calls(reply)
    assert (call.name, json.loads(call.arguments)) == ("read", {"path": "a"})
    assert (reply.stop_reason, reply.usage.input_tokens) == (pb.STOP_REASON_TOOL_USE, 9)
    assert reply.usage.cost > 0
    assert SIGNATURE not in call.id
    assert server.bodies[1].count(SIGNATURE) == 1


@formats
async def test_a_stream_without_its_last_event_is_cut_short(model, events):
    with replaying(model, events[:-1]) as server, pytest.raises(ModelError, match="cut short"):
        await ask(server, settings=pb.ModelCallSettings(max_retries=0))

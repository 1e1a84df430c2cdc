"""Ollama's own chat API."""

import base64
import json

from support.model_wires.common import (
    Call,
    Received,
    Turn,
    Wire,
    only,
    pieces,
    renamed,
    require,
)

SHOWN = {
    "capabilities": ["completion", "tools", "vision", "thinking"],
    "model_info": {"general.architecture": "qwen3", "qwen3.context_length": 262_144},
}


class Ollama(Wire):
    prefix, stem, default_model = "ollama/", "OLLAMA", "qwen3"
    stream_type = "application/x-ndjson"
    filtered, overflow = "unload", "the input length exceeds the context length"

    def streams(self, path, body):
        return body.get("stream", True)

    def read(self, path, headers, body, signed):
        only(body, "model messages tools stream options think format truncate shift")
        # Ollama would take these two requests, but would cut the conversation without a word.
        require(body["options"].get("num_ctx"), "num_ctx must be given")
        require(body.get("truncate") is False, "truncate must be false")
        turns = []
        for message in body["messages"]:
            require(isinstance(message["content"], str), "content must be a string")
            turn = Turn(message["role"], message["content"], call_id=message.get("tool_call_id", ""))
            turn.reasoning = message.get("thinking", "")
            for data in map(base64.b64decode, message.get("images", ())):
                turn.images.append(("image/png" if data.startswith(b"\x89PNG") else "image/jpeg", data))
            for made in message.get("tool_calls", ()):
                require(isinstance(made["function"]["arguments"], dict), "arguments must be an object")
                turn.calls.append(Call(made["function"]["name"], made["function"]["arguments"], made["id"]))
            turns.append(turn)
        functions = (tool["function"] for tool in body.get("tools", ()))
        tools = {f["name"]: {"description": f["description"], "schema": f["parameters"]} for f in functions}
        system = turns.pop(0).text if turns[0].role == "system" else ""
        return Received(path, headers, body, system, turns, tools)

    def event(self, value):
        return json.dumps(value, ensure_ascii=False) + "\n"

    def error(self, code, message):
        return {"error": message}

    def whole(self, reply, body, signed):
        calls = [{"id": c.id, "function": {"name": c.name, "arguments": c.arguments}} for c in reply.calls]
        message = {
            "role": "assistant",
            "content": reply.text,
            "thinking": reply.reasoning,
            "tool_calls": calls,
        }
        ending = {"done": True, "done_reason": reply.ending or ("length" if reply.truncated else "stop")}
        return (
            {"message": message}
            | ending
            | renamed(reply.usage or {}, prompt_eval_count="input", eval_count="output")
        )

    def stream(self, reply, body, signed):
        whole = self.whole(reply, body, signed)
        deltas = [{"thinking": p} for p in pieces(reply.reasoning)] + [
            {"content": p} for p in pieces(reply.text)
        ]
        deltas += [{"tool_calls": [made]} for made in whole["message"]["tool_calls"]]
        events = [self.event({"message": delta, "done": False}) for delta in deltas]
        return events, [self.event(whole | {"message": {"role": "assistant", "content": ""}})]

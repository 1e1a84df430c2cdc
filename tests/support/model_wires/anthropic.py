"""Anthropic's Messages API, with its rules for thinking."""

import base64
import hashlib
import json
from itertools import takewhile

from support.model_wires.common import (
    NAME,
    Call,
    Received,
    Reply,
    Turn,
    Wire,
    blocks,
    only,
    pieces,
    renamed,
    require,
    text_in,
)

# This model binds each thinking block to all that came before it, and takes an effort but no budget.
BINDING_MODEL = "claude-sonnet-5-5"
_THINKING = ("thinking", "redacted_thinking")


def _bare(content):
    return [{k: v for k, v in block.items() if k != "cache_control"} for block in blocks(content)]


def _without_thinking(content):
    return [block for block in _bare(content) if block["type"] not in _THINKING]


def _prefix(body, count):
    """Stands for the system prompt, the tools and the first `count` messages."""
    said = [(m["role"], block) for m in body["messages"][:count] for block in _without_thinking(m["content"])]
    whole = [_bare(body.get("system")), _bare(body.get("tools")), said]
    return hashlib.sha256(json.dumps(whole, sort_keys=True).encode()).hexdigest()[:16]


def _signatures(body):
    """Each thinking block's signature, with the position of its message."""
    found = ((n, block) for n, message in enumerate(body["messages"]) for block in blocks(message["content"]))
    return [(n, block["signature"]) for n, block in found if block["type"] == "thinking"]


class Anthropic(Wire):
    prefix, stem, default_model = "anthropic/", "ANTHROPIC", "claude-sonnet-4-5"
    filtered, overflow = "refusal", "prompt is too long: 210000 tokens > 200000 maximum"

    def key_of(self, headers):
        return headers.get("x-api-key") or super().key_of(headers)

    def read(self, path, headers, body, signed):
        require("anthropic-version" in headers, "anthropic-version is required")
        require(body.get("max_tokens"), "max_tokens is required")
        require(body["messages"] and body["messages"][0]["role"] == "user", "a user message must come first")
        require(json.dumps(body).count('"cache_control": {') <= 4, "at most 4 cache breakpoints")
        thinking = body.get("thinking", {})
        require(thinking.get("budget_tokens", 0) < body["max_tokens"], "max_tokens must exceed the budget")
        require(body["messages"][-1]["role"] != "assistant", "the last message cannot be the assistant's")
        turns = [turn for message in body["messages"] for turn in self._turns(message, signed)]
        if body["model"] == BINDING_MODEL:
            self._check_binding(body, signed)
        elif body["model"] == self.default_model:
            self._check_budget(body)
        tools = {
            tool["name"]: {"description": tool.get("description", ""), "schema": tool["input_schema"]}
            for tool in body.get("tools", [])
        }
        require(len(tools) == len(body.get("tools", [])), "tool names must be unique")
        require(tools or "tool_choice" not in body, "tool_choice needs tools")
        return Received(path, headers, body, text_in(body.get("system")), turns, tools)

    def _check_budget(self, body):
        thinking = body.get("thinking", {"type": "disabled"})
        only(thinking, "type budget_tokens display")
        require(thinking["type"] != "adaptive", "this model has no adaptive thinking")
        require(not {"temperature", "top_p"} <= body.keys(), "temperature and top_p cannot both be given")
        if thinking["type"] == "enabled":
            require(thinking["budget_tokens"] >= 1024, "the budget must be at least 1024")
            require(not {"temperature", "top_k"} & body.keys(), "thinking allows no sampling settings")
            first = None
            for message in body["messages"]:
                kinds = [block["type"] for block in blocks(message["content"])]
                if message["role"] == "assistant":
                    first = first or kinds[0]
                elif "tool_result" not in kinds:
                    first = None
            require(first in (None, *_THINKING), "a turn under way must have started with thinking")

    def _check_binding(self, body, signed):
        require(body.get("thinking", {"type": "adaptive"})["type"] == "adaptive", "thinking must be adaptive")
        effort = body.get("output_config", {}).get("effort", "high")
        require(effort in ("low", "medium", "high", "xhigh", "max"), f"unknown effort {effort}")
        require(not {"temperature", "top_p", "top_k"} & body.keys(), "this model takes no sampling settings")
        earlier = None
        for position, signature in _signatures(body):
            bound = signature.endswith(_prefix(body, position)) and earlier in (None, signed.get(signature))
            require(
                bound, "Invalid `signature` in `thinking` block. It is bound to a different conversation."
            )
            earlier = signature

    def _turns(self, message, signed):
        content = blocks(message["content"])
        require(content, "a message must have content")
        results = list(takewhile(lambda block: block["type"] == "tool_result", content))
        for block in results:
            inner = block.get("content") or []
            text = "Error:\n" * block.get("is_error", False) + text_in(inner)
            yield Turn("tool", text, self._images(inner), call_id=block["tool_use_id"])
        if not (rest := content[len(results) :]):
            return
        turn = Turn(message["role"], text_in(rest), self._images(rest))
        for block in rest:
            require(block["type"] != "tool_result", "tool results must come first in their message")
            if block["type"] == "thinking":
                signature = Reply(reasoning=block["thinking"]).signature
                require(block["signature"].startswith(signature), "Invalid `signature` in `thinking` block")
                turn.reasoning += block["thinking"]
            elif block["type"] == "tool_use":
                require(NAME.fullmatch(block["id"]), f"bad call id {block['id']!r}")
                require(isinstance(block["input"], dict), "a call's input must be an object")
                turn.calls.append(Call(block["name"], block["input"], block["id"]))
        original = signed.get(turn.calls[0].id) if turn.calls else None
        if original and any(block["type"] in _THINKING for block in rest):
            require(_bare(rest) == original, f"a reply with thinking must come back as it was, not as {rest}")
        yield turn

    def _images(self, content):
        for block in blocks(content):
            require(block["type"] != "text" or block["text"].strip(), "text blocks must not be blank")
        sources = [block["source"] for block in blocks(content) if block["type"] == "image"]
        return [(source["media_type"], base64.b64decode(source["data"], validate=True)) for source in sources]

    def error(self, code, message):
        kinds = {401: "authentication", 404: "not_found", 429: "rate_limit", 529: "overloaded"}
        kind = kinds.get(code, "api" if code >= 500 else "invalid_request")
        return {"type": "error", "error": {"type": f"{kind}_error", "message": message}}

    def event(self, value):
        return f"event: {value['type']}\ndata: {json.dumps(value)}\n\n"

    def _content(self, reply, body, signed):
        content = []
        bound = _prefix(body, len(body["messages"])) if body["model"] == BINDING_MODEL else ""
        earlier = next((signature for _, signature in reversed(_signatures(body))), None)
        for part in reply.parts:
            if part.reasoning:
                signature = part.signature + bound
                signed[signature], earlier = earlier, signature
                content.append({"type": "thinking", "thinking": part.reasoning, "signature": signature})
            content += [{"type": "redacted_thinking", "data": part.redacted}] * bool(part.redacted)
            content += [{"type": "text", "text": part.text}] * bool(part.text)
            content += [
                {"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in part.calls
            ]
        signed.update((made.id, content) for made in reply.all_calls)
        return content

    def whole(self, reply, body, signed):
        content = self._content(reply, body, signed)
        usual = "max_tokens" if reply.truncated else "tool_use" if reply.all_calls else "end_turn"
        # This API always reports usage.
        usage = {"input": 0, "output": 0} | (reply.usage or {})
        cached = renamed(
            usage, cache_read_input_tokens="cache_read", cache_creation_input_tokens="cache_write"
        )
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": reply.ending or usual,
            "stop_sequence": None,
            "usage": {"input_tokens": usage["input"] - sum(cached.values()), "output_tokens": usage["output"]}
            | cached,
        }

    def stream(self, reply, body, signed):
        message = self.whole(reply, body, signed)
        start = message | {
            "content": [],
            "stop_reason": None,
            "usage": message["usage"] | {"output_tokens": 1},
        }
        events = [{"type": "message_start", "message": start}, {"type": "ping"}]
        calls = iter(reply.all_calls)
        for index, block in enumerate(message["content"]):
            deltas = []
            if block["type"] == "text":
                deltas = [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
                block = block | {"text": ""}
            elif block["type"] == "thinking":
                deltas = [
                    {"type": "thinking_delta", "thinking": piece} for piece in pieces(block["thinking"])
                ]
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
                block = block | {"thinking": "", "signature": ""}
            elif block["type"] == "tool_use":
                written = next(calls).written
                parts = ["", *pieces("" if written == "{}" else written)]
                deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
                block = block | {"input": {}}
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        usage = {"output_tokens": message["usage"]["output_tokens"]}
        ending = [{"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]
        return [self.event(event) for event in events], [self.event(event) for event in ending]

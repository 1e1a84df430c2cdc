"""The two wire formats of the scripted model: what each API rejects, and how each answers."""

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}


class Invalid(AssertionError):
    """The real API would reject this request."""


def require(condition, problem):
    if not condition:
        raise Invalid(problem)


@dataclass
class Call:
    name: str
    # A text is sent as it is, so it may be malformed.
    arguments: dict | str = field(default_factory=dict)
    # None gets a fresh id.
    id: str | None = None
    # Gemini's thought signature, on the OpenAI wire.
    signature: str | None = None

    @property
    def written(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    # Anthropic's encrypted reasoning.
    redacted: str = ""
    # Keys: input (cached tokens included), output, cache_read, cache_write, reasoning. None reports nothing.
    usage: dict | None = field(default_factory=lambda: {"input": 100, "output": 20})
    # Stopped by the limit on output tokens.
    truncated: bool = False
    # Streams every call at index 0, as some OpenAI-compatible providers do.
    same_index: bool = False

    @property
    def signature(self):
        return "sig" + hashlib.sha256(self.reasoning.encode(errors="replace")).hexdigest()[:24]

    def numbered(self, first, signed):
        calls = [
            replace(c, id=f"call_{n}") if c.id is None else c for n, c in enumerate(self.calls, first + 1)
        ]
        signed.update({c.id: self for c in calls})
        return replace(self, calls=calls)


@dataclass
class Turn:
    """A message in either format. The role is user, assistant or tool."""

    role: str
    text: str = ""
    images: list[tuple[str, bytes]] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    reasoning: str = ""
    call_id: str = ""
    tool: str = ""

    @property
    def is_error(self):
        return self.text.startswith("Error:")


@dataclass
class Received:
    path: str
    headers: dict = field(repr=False)
    body: dict = field(repr=False)
    system: str
    messages: list[Turn]
    # Each tool's description and schema, by name.
    tools: dict[str, dict] = field(repr=False)

    @property
    def results(self):
        """The tool results that follow the model's latest message, in the order sent."""
        latest = takewhile(lambda turn: turn.role != "assistant", reversed(self.messages))
        return [turn for turn in latest if turn.role == "tool"][::-1]

    @property
    def result(self):
        assert len(self.results) == 1, f"expected one tool result, got {self.results}"
        return self.results[0]

    @property
    def prompt(self):
        """The text of the latest user message."""
        return next(turn.text for turn in reversed(self.messages) if turn.role == "user")

    @property
    def text(self):
        """All that was sent, for checking that something is nowhere in it."""
        return json.dumps(self.body, ensure_ascii=False)

    def __post_init__(self):
        require(self.messages, "messages must not be empty")
        require(all(NAME.fullmatch(name) for name in self.tools), f"bad tool name in {list(self.tools)}")
        waiting, seen = {}, set()
        for turn in self.messages:
            require(all(kind in IMAGE_TYPES for kind, _ in turn.images), "unsupported image type")
            if turn.role == "tool":
                require(turn.call_id in waiting, f"the result {turn.call_id!r} follows no call")
                turn.tool = waiting.pop(turn.call_id)
                continue
            require(not waiting, f"calls without results: {waiting}")
            for made in turn.calls:
                require(made.id and made.id not in seen, f"the call id {made.id!r} is not unique")
                require(NAME.fullmatch(made.name), f"bad tool name {made.name!r}")
                seen.add(made.id)
                waiting[made.id] = made.name
        require(not waiting, f"calls without results: {waiting}")


def pieces(text):
    half = (len(text) + 1) // 2
    return [piece for piece in (text[:half], text[half:]) if piece]


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def text_in(content):
    return "\n".join(block["text"] for block in blocks(content) if block["type"] == "text")


def renamed(usage, **names):
    return {name: usage[ours] for name, ours in names.items() if ours in usage}


class OpenAI:
    default_model, base_path = "gpt-4.1", "/v1"

    def key_of(self, headers):
        return headers.get("authorization", "").removeprefix("Bearer ")

    def read(self, path, headers, body, signed):
        require(path.split("?")[0].endswith("/chat/completions"), f"unknown path {path}")
        require(body.get("tools") != [], "tools must not be empty")
        require(body.get("tools") or "tool_choice" not in body, "tool_choice needs tools")
        system = [m for m in body["messages"] if m["role"] in ("system", "developer")]
        turns = [self._turn(m, signed) for m in body["messages"] if m["role"] not in ("system", "developer")]
        tools = {
            tool["name"]: {"description": tool.get("description", ""), "schema": tool["parameters"]}
            for tool in (entry["function"] for entry in body.get("tools", []))
        }
        require(len(tools) == len(body.get("tools", [])), "tool names must be unique")
        return Received(path, headers, body, "\n".join(text_in(m["content"]) for m in system), turns, tools)

    def _turn(self, message, signed):
        content = message.get("content")
        require(content not in (None, []) or message.get("tool_calls"), f"no content in {message}")
        require(message.get("tool_calls") != [], "tool_calls must not be empty")
        turn = Turn(message["role"], text_in(content), call_id=message.get("tool_call_id", ""))
        turn.reasoning = message.get("reasoning_content", "")
        for block in blocks(content):
            if block["type"] != "text":
                require(turn.role == "user", "only user messages may hold images")
                kind, data = block["image_url"]["url"].removeprefix("data:").split(";base64,")
                turn.images.append((kind, base64.b64decode(data, validate=True)))
        for made in message.get("tool_calls") or []:
            require(len(made["id"]) <= 40, f"the call id {made['id']} is too long")
            signature = made.get("extra_content", {}).get("google", {}).get("thought_signature")
            arguments = json.loads(made["function"]["arguments"])
            turn.calls.append(Call(made["function"]["name"], arguments, made["id"], signature))
        return turn

    def error(self, code, message):
        return {"error": {"message": message, "type": "server_error" if code >= 500 else "request_error"}}

    def event(self, value):
        return f"data: {json.dumps(value)}\n\n"

    def _call(self, made, arguments):
        signed = (
            {"extra_content": {"google": {"thought_signature": made.signature}}} if made.signature else {}
        )
        function = {"name": made.name, "arguments": arguments}
        return {"type": "function", "function": function} | ({"id": made.id} if made.id else {}) | signed

    def _finish(self, reply):
        return "length" if reply.truncated else "tool_calls" if reply.calls else "stop"

    def _usage(self, usage):
        if usage is None:
            return {}
        counts = renamed(usage, prompt_tokens="input", completion_tokens="output")
        counts["total_tokens"] = sum(counts.values())
        if "cache_read" in usage:
            counts["prompt_tokens_details"] = {"cached_tokens": usage["cache_read"]}
        if "reasoning" in usage:
            counts["completion_tokens_details"] = {"reasoning_tokens": usage["reasoning"]}
        return {"usage": counts}

    def whole(self, reply, body):
        message = {"role": "assistant", "content": reply.text or None}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if reply.calls:
            message["tool_calls"] = [self._call(made, made.written) for made in reply.calls]
        choice = {"index": 0, "message": message, "finish_reason": self._finish(reply)}
        head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": body["model"]}
        return head | {"choices": [choice]} | self._usage(reply.usage)

    def stream(self, reply, body):
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": body["model"]}

        def chunk(delta, finish=None):
            return self.event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"reasoning_content": piece} for piece in pieces(reply.reasoning)]
        deltas += [{"content": piece} for piece in pieces(reply.text)]
        for position, made in enumerate(reply.calls):
            parts = [self._call(made, ""), *({"function": {"arguments": p}} for p in pieces(made.written))]
            deltas += [{"tool_calls": [{"index": 0 if reply.same_index else position} | p]} for p in parts]
        ending = [chunk({}, self._finish(reply))]
        if reply.usage is not None and body.get("stream_options", {}).get("include_usage"):
            ending.append(self.event(head | {"choices": []} | self._usage(reply.usage)))
        return [chunk(delta) for delta in deltas], [*ending, "data: [DONE]\n\n"]


class Anthropic:
    default_model, base_path = "claude-sonnet-4-5", ""

    def key_of(self, headers):
        return headers.get("x-api-key", "")

    def read(self, path, headers, body, signed):
        require("anthropic-version" in headers, "anthropic-version is required")
        require(body.get("max_tokens"), "max_tokens is required")
        require(body["messages"] and body["messages"][0]["role"] == "user", "a user message must come first")
        require(json.dumps(body).count('"cache_control": {') <= 4, "at most 4 cache breakpoints")
        thinking = body.get("thinking", {})
        require(thinking.get("budget_tokens", 0) < body["max_tokens"], "max_tokens must exceed the budget")
        turns = [turn for message in body["messages"] for turn in self._turns(message, signed, thinking)]
        tools = {
            tool["name"]: {"description": tool.get("description", ""), "schema": tool["input_schema"]}
            for tool in body.get("tools", [])
        }
        require(len(tools) == len(body.get("tools", [])), "tool names must be unique")
        require(tools or "tool_choice" not in body, "tool_choice needs tools")
        return Received(path, headers, body, text_in(body.get("system")), turns, tools)

    def _turns(self, message, signed, thinking):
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
                require(
                    block.get("signature") == Reply(reasoning=block["thinking"]).signature, "bad signature"
                )
                turn.reasoning += block["thinking"]
            elif block["type"] == "tool_use":
                require(NAME.fullmatch(block["id"]), f"bad call id {block['id']!r}")
                require(isinstance(block["input"], dict), "a call's input must be an object")
                turn.calls.append(Call(block["name"], block["input"], block["id"]))
        if thinking and turn.calls and (original := signed.get(turn.calls[0].id)):
            expected = self._reasoning(original)
            sent = [{k: v for k, v in b.items() if k != "cache_control"} for b in rest[: len(expected)]]
            require(sent == expected, f"reasoning must come back first and unchanged, not as {sent}")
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

    def _reasoning(self, reply):
        thought = {"type": "thinking", "thinking": reply.reasoning, "signature": reply.signature}
        redacted = {"type": "redacted_thinking", "data": reply.redacted}
        return [thought] * bool(reply.reasoning) + [redacted] * bool(reply.redacted)

    def whole(self, reply, body):
        content = self._reasoning(reply) + [{"type": "text", "text": reply.text}] * bool(reply.text)
        content += [
            {"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in reply.calls
        ]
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
            "stop_reason": "max_tokens" if reply.truncated else "tool_use" if reply.calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": usage["input"] - sum(cached.values()), "output_tokens": usage["output"]}
            | cached,
        }

    def stream(self, reply, body):
        message = self.whole(reply, body)
        start = message | {
            "content": [],
            "stop_reason": None,
            "usage": message["usage"] | {"output_tokens": 1},
        }
        events = [{"type": "message_start", "message": start}, {"type": "ping"}]
        calls = iter(reply.calls)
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


WIRES = {"openai": OpenAI(), "anthropic": Anthropic()}

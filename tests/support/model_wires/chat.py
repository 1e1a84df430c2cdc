"""Chat completions: OpenAI's rules, and those of the providers that differ from it."""

import json
import re
from itertools import pairwise

from support.model_wires.common import (
    Call,
    Received,
    Reply,
    Turn,
    Wire,
    blocks,
    from_data_url,
    only,
    pieces,
    renamed,
    require,
    text_in,
)


class OpenAI(Wire):
    prefix, stem, default_model, base_path = "openai/", "OPENAI", "gpt-4.1", "/v1"
    filtered, overflow = "content_filter", "This model's maximum context length is 8192 tokens"
    # Whether a stream ends with the usage even if the request does not ask for it.
    always_counts = False

    def read(self, path, headers, body, signed):
        require(path.split("?")[0].endswith("/chat/completions"), f"unknown path {path}")
        require(body.get("tools") != [], "tools must not be empty")
        require(body.get("tools") or "tool_choice" not in body, "tool_choice needs tools")
        require(len(body.get("tools", ())) <= 128, "tools: array too long, the maximum length is 128")
        require(body.get("stream") or "stream_options" not in body, "stream_options needs stream")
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
            if block["type"] == "image_url":
                require(turn.role == "user", "only user messages may hold images")
                turn.images.append(from_data_url(block["image_url"]["url"]))
        for made in message.get("tool_calls") or []:
            require(len(made["id"]) <= 40, f"the call id {made['id']} is too long")
            signature = made.get("extra_content", {}).get("google", {}).get("thought_signature")
            arguments = json.loads(made["function"]["arguments"])
            turn.calls.append(Call(made["function"]["name"], arguments, made["id"], signature))
        return turn

    def reasoning_deltas(self, reply):
        return [{"reasoning_content": piece} for piece in pieces(reply.reasoning)]

    def _call(self, made, arguments):
        signed = (
            {"extra_content": {"google": {"thought_signature": made.signature}}} if made.signature else {}
        )
        function = {"name": made.name, "arguments": arguments}
        return {"type": "function", "function": function} | ({"id": made.id} if made.id else {}) | signed

    def _finish(self, reply):
        return reply.ending or ("length" if reply.truncated else "tool_calls" if reply.calls else "stop")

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

    def whole(self, reply, body, signed):
        message = {"role": "assistant", "content": reply.text or None}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if reply.calls:
            message["tool_calls"] = [self._call(made, made.written) for made in reply.calls]
        choice = {"index": 0, "message": message, "finish_reason": self._finish(reply)}
        head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": body["model"]}
        return head | {"choices": [choice]} | self._usage(reply.usage)

    def stream(self, reply, body, signed):
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": body["model"]}

        def chunk(delta, finish=None):
            return self.event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

        deltas = [{"role": "assistant", "content": ""}]
        deltas += self.reasoning_deltas(reply)
        deltas += [{"content": piece} for piece in pieces(reply.text)]
        for position, made in enumerate(reply.calls):
            parts = [self._call(made, ""), *({"function": {"arguments": p}} for p in pieces(made.written))]
            deltas += [{"tool_calls": [{"index": 0 if reply.same_index else position} | p]} for p in parts]
        ending = [chunk({}, self._finish(reply))]
        if reply.usage is not None and (
            self.always_counts or body.get("stream_options", {}).get("include_usage")
        ):
            ending.append(self.event(head | {"choices": []} | self._usage(reply.usage)))
        return [chunk(delta) for delta in deltas], [*ending, "data: [DONE]\n\n"]


class ThroughLitellm(OpenAI):
    """A provider that stockade has no client for."""

    prefix, stem, default_model = "cerebras/", "CEREBRAS", "qwen-3.8-27b"
    always_counts = True


class DeepSeek(OpenAI):
    prefix, stem, default_model = "deepseek/", "DEEPSEEK", "deepseek-v4-pro"

    def read(self, path, headers, body, signed):
        require(body.get("response_format", {}).get("type") != "json_schema", "this format is unavailable")
        require(body.get("reasoning_effort", "high") in ("high", "max"), "unknown reasoning_effort")
        if body.get("thinking") != {"type": "disabled"}:
            calling = [message for message in body["messages"] if message.get("tool_calls")]
            require(all("reasoning_content" in m for m in calling), "reasoning_content must be passed back")
        return super().read(path, headers, body, signed)


class Mistral(OpenAI):
    prefix, stem, default_model = "mistral/", "MISTRAL", "mistral-large-latest"
    always_counts = True

    def read(self, path, headers, body, signed):
        sampling = "temperature top_p max_tokens stop random_seed presence_penalty frequency_penalty"
        only(body, f"model messages stream tools tool_choice response_format reasoning_effort {sampling}")
        for message in body["messages"]:
            only(message, "role content tool_calls tool_call_id name")
            for made in message.get("tool_calls", ()):
                require(re.fullmatch("[A-Za-z0-9]{9}", made["id"]), "a call id must be 9 letters or digits")
        roles = [message["role"] for message in body["messages"]]
        require(("tool", "user") not in pairwise(roles), "Unexpected role 'user' after role 'tool'")
        return super().read(path, headers, body, signed)


class OpenRouter(OpenAI):
    """Streams reasoning as fragments of `reasoning_details`, and wants each block back whole."""

    prefix, stem, default_model = "openrouter/", "OPENROUTER", "deepseek/deepseek-v4-pro"

    def read(self, path, headers, body, signed):
        for message in body["messages"]:
            for detail in message.get("reasoning_details", ()):
                signature = Reply(reasoning=detail.get("text", "")).signature
                require(detail.get("signature") == signature, "Invalid `signature` in `thinking` block")
        return super().read(path, headers, body, signed)

    def reasoning_deltas(self, reply):
        block = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
        deltas = [
            {"reasoning": p, "reasoning_details": [block | {"text": p}]} for p in pieces(reply.reasoning)
        ]
        return deltas and [*deltas, {"reasoning_details": [block | {"signature": reply.signature}]}]

    def error(self, code, message):
        raw = json.dumps({"error": {"message": message}})
        return {"error": {"code": code, "message": "Provider returned error", "metadata": {"raw": raw}}}

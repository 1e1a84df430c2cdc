"""Anthropic's Messages API."""

import json
import re
from typing import Any

from stockade.models.catalogue import ModelListing
from stockade.models.clients import discovery
from stockade.models.clients.client import Client, Endings, counted
from stockade.models.clients.fitting import Fitted
from stockade.models.draft import Draft
from stockade.models.history import Json, WireTranscript, encode
from stockade.models.rounds import PORTABLE_ID, AnsweredCall, Part, Round, Said, Thought
from stockade_protocol import pb

_SETTINGS = {name: name for name in ("temperature", "top_p", "top_k", "stop_sequences")}
# The API needs a limit on the reply. A model whose own is not known gets this, beside its thinking.
_USUAL_OUTPUT_TOKENS = 16_000
_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
# What a schema may use if the API is to enforce it. Limits on numbers and lengths are refused.
_SCHEMA_KEYWORDS = {"type", "properties", "required", "additionalProperties", "items", "enum", "const"}
_SCHEMA_NOTES = {"description", "title", "default"}


class AnthropicClient(Client):
    endings = Endings(
        complete=("end_turn", "tool_use", "stop_sequence"),
        out_of_tokens=("max_tokens", "model_context_window_exceeded"),
    )

    def path(self, stream: bool) -> str:
        return "/v1/messages"

    def headers(self) -> dict[str, str]:
        login = {"x-api-key": self.key} if self.key else {"authorization": f"Bearer {self.token}"}
        return {"anthropic-version": "2023-06-01"} | login

    def id_pattern(self) -> re.Pattern[str]:
        return PORTABLE_ID

    def takes_schema(self, schema: Json) -> bool:
        return bool(self.route.listing.schemas) and _enforceable(schema)

    async def ask_about_model(self) -> ModelListing:
        async def ask(path: str) -> Any:
            return await self.ask(f"/v1{path}")

        return await discovery.ask_compatible_server(self.route.name, ask)

    def convert(self, round_: Round) -> list[Json]:
        said = [block for each in round_.reply if (block := _block(each))]
        answered = [
            {"type": "tool_result", "tool_use_id": call.id, "content": _content(call.result)}
            | ({"is_error": True} if call.failed else {})
            for call in round_.calls
        ]
        answered += [block for parts in round_.prompts for block in _content(parts)]
        messages = [{"role": "assistant", "content": said}, {"role": "user", "content": answered}]
        return [message for message in messages if message["content"]]

    def conversation(self, call: Fitted, transcript: WireTranscript) -> list[bytes]:
        """Marks the end of this request for caching, and that of the last, which a long turn would hide."""
        items = list(transcript.items)
        for position in transcript.request_ends:
            message = json.loads(items[position])
            message["content"][-1] |= _BREAKPOINT
            items[position] = encode(message)
        return items

    def fields(self, call: Fitted) -> Json:
        most = self.route.listing.max_output_tokens or _USUAL_OUTPUT_TOKENS + call.budget
        body = {"model": self.route.name, "max_tokens": call.settings.get("max_output_tokens") or most}
        body |= {"stream": call.stream} | call.renamed(_SETTINGS)
        output: Json = {}
        if call.system:
            body["system"] = [{"type": "text", "text": call.system} | _BREAKPOINT]
        if call.budget:
            body["thinking"] = {"type": "enabled", "budget_tokens": call.budget}
        elif call.thinking == "none":
            body["thinking"] = {"type": "disabled"}
        elif call.thinking:
            body["thinking"], output["effort"] = {"type": "adaptive", "display": "summarized"}, call.thinking
        if call.tools:
            body["tools"] = [
                {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
                for tool in call.tools
            ]
            if not call.tools_callable:
                body["tool_choice"] = {"type": "none"}
        if call.schema is not None:
            output["format"] = {"type": "json_schema", "schema": _closed(call.schema)}
        return body | ({"output_config": output} if output else {})

    def read_event(self, event: Json, draft: Draft) -> None:
        match event.get("type"):
            case "message_start":
                draft.usage = event["message"].get("usage") or {}
            case "content_block_start":
                _start_block(event["content_block"], event["index"], draft)
            case "content_block_delta":
                _add_delta(event["delta"], event["index"], draft)
            case "message_delta":
                draft.usage |= {name: count for name, count in (event.get("usage") or {}).items() if count}
                _read_ending(event["delta"], draft)

    def read_whole(self, answer: Json, draft: Draft) -> None:
        for index, block in enumerate(answer["content"]):
            _start_block(block, index, draft)
        draft.usage = answer.get("usage") or {}
        _read_ending(answer, draft)

    def usage(self, counts: Json) -> pb.Usage:
        read, written = (counts.get(f"cache_{kind}_input_tokens") or 0 for kind in ("read", "creation"))
        return counted(
            input=(counts.get("input_tokens") or 0) + read + written,
            output=counts.get("output_tokens"),
            cache_read=read,
            cache_write=written,
        )


def thinking_block(thought: Thought) -> Json | None:
    """Claude refuses thinking that has no signature."""
    if redacted := thought.data.get("redacted"):
        return {"type": "redacted_thinking", "data": redacted}
    if signature := thought.data.get("signature"):
        return {"type": "thinking", "thinking": thought.text, "signature": signature}
    return None


def _block(block: Said | Thought | AnsweredCall) -> Json | None:
    if isinstance(block, Said):
        return {"type": "text", "text": block.text}
    if isinstance(block, Thought):
        return thinking_block(block)
    return {"type": "tool_use", "id": block.id, "name": block.name, "input": json.loads(block.arguments)}


def _content(parts: list[Part]) -> list[Json]:
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {
            "type": "image",
            "source": {"type": "base64", "media_type": part.mime_type, "data": part.base64},
        }
        for part in parts
    ]


def _start_block(block: Json, index: int, draft: Draft) -> None:
    match block["type"]:
        case "text":
            draft.add(draft.start("text", index), block.get("text"))
        case "thinking":
            draft.start("reasoning", index)
            _add_delta(block, index, draft)
        case "redacted_thinking":
            draft.start("reasoning", index).data["redacted"] = block["data"]
        case "tool_use":
            call = draft.start("call", index)
            call.id, call.name = block["id"], block["name"]
            draft.add(call, json.dumps(block["input"]) if block.get("input") else "")


def _add_delta(delta: Json, index: int, draft: Draft) -> None:
    if block := draft.indexed.get(index):
        draft.add(block, delta.get("text") or delta.get("thinking") or delta.get("partial_json"))
        if signature := delta.get("signature"):
            block.data["signature"] = block.data.get("signature", "") + signature


def _read_ending(message: Json, draft: Draft) -> None:
    draft.ending = message.get("stop_reason") or ""
    draft.explanation = (message.get("stop_details") or {}).get("explanation") or ""


def _enforceable(schema: object) -> bool:
    if not isinstance(schema, dict) or schema.keys() - _SCHEMA_KEYWORDS - _SCHEMA_NOTES:
        return False
    if schema.get("type") == "object":
        properties = schema.get("properties")
        closable = isinstance(properties, dict) and not schema.get("additionalProperties")
        return closable and bool(properties) and all(map(_enforceable, schema["properties"].values()))
    if schema.get("type") == "array":
        return _enforceable(schema.get("items"))
    return schema.get("type") in ("string", "integer", "number", "boolean", "null")


def _closed(schema: Json) -> Json:
    """The API wants every object to forbid properties that it does not list."""
    if schema["type"] == "object":
        properties = {name: _closed(each) for name, each in schema["properties"].items()}
        return schema | {"properties": properties, "additionalProperties": False}
    return schema | {"items": _closed(schema["items"])} if schema["type"] == "array" else schema


CLIENT = AnthropicClient

"""OpenAI's Responses API. OpenAI stores nothing, so each request carries the encrypted reasoning back."""

import re

from stockade.models.clients.client import Client, Endings, counted
from stockade.models.clients.fitting import Fitted
from stockade.models.clients.openai_chat import organization
from stockade.models.draft import Draft, DraftBlock, Kind
from stockade.models.failures import Reported
from stockade.models.history import Json
from stockade.models.rounds import AnsweredCall, Part, Round, Said, Thought
from stockade_protocol import pb

_SETTINGS = {name: name for name in ("max_output_tokens", "temperature", "top_p")}
_FEWEST_OUTPUT_TOKENS = 16
_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_KINDS: dict[str, Kind] = {"message": "text", "reasoning": "reasoning", "function_call": "call"}
_DELTAS: dict[str, Kind] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.function_call_arguments.delta": "call",
}
_REASONING_FIELDS = ("id", "summary", "content", "encrypted_content")


class ResponsesClient(Client):
    endings = Endings(complete=("completed",), out_of_tokens=("max_output_tokens",))
    conversation_field = "input"

    def path(self, stream: bool) -> str:
        return "/responses"

    def headers(self) -> dict[str, str]:
        return super().headers() | organization(self.route.provider)

    def id_pattern(self) -> re.Pattern[str]:
        return _CALL_ID

    def convert(self, round_: Round) -> list[Json]:
        items = [item for block in round_.reply if (item := _item(block))]
        # OpenAI refuses reasoning that nothing follows.
        while items and items[-1]["type"] == "reasoning":
            items.pop()
        for call in round_.calls:
            plain = all(isinstance(part, str) for part in call.result)
            output = call.result_text if plain else _content([*["Error:"] * call.failed, *call.result])
            items.append({"type": "function_call_output", "call_id": call.id, "output": output})
        return items + [{"type": "message", "role": "user", "content": _content(p)} for p in round_.prompts]

    def fields(self, call: Fitted) -> Json:
        body: Json = {"model": self.route.name, "stream": call.stream, "store": False} | call.renamed(
            _SETTINGS
        )
        if "max_output_tokens" in body:
            body["max_output_tokens"] = max(body["max_output_tokens"], _FEWEST_OUTPUT_TOKENS)
        if call.system:
            body["instructions"] = call.system
        if self.route.listing.reasoning is not False:
            body["include"] = ["reasoning.encrypted_content"]
        if call.thinking:
            body["reasoning"] = {"effort": call.thinking} | (
                {} if call.thinking == "none" else {"summary": "auto"}
            )
        if call.tools:
            # Strict mode, which is the default here, would make every optional argument required.
            body["tools"] = [{"type": "function", "strict": False} | tool for tool in call.tools]
            if not call.tools_callable:
                body["tool_choice"] = "none"
        if call.schema is not None:
            body["text"] = {
                "format": {"type": "json_schema", "name": "output", "schema": call.schema, "strict": False}
            }
        return body

    def read_event(self, event: Json, draft: Draft) -> None:
        kind = event.get("type", "")
        if kind in _DELTAS:
            draft.add(
                _block(draft, _DELTAS[kind], event.get("output_index", event.get("item_id"))), event["delta"]
            )
        elif kind in ("response.output_item.added", "response.output_item.done"):
            item = event["item"]
            # llama.cpp numbers no items, and gives a call only its `call_id`.
            index = event.get("output_index", item.get("id") or item.get("call_id"))
            _read_item(item, index, draft, done=kind.endswith("done"))
        elif kind == "response.reasoning_summary_part.added" and event.get("summary_index"):
            draft.add(_block(draft, "reasoning", event.get("output_index")), "\n\n")
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            _read_ending({"status": kind.removeprefix("response.")} | event["response"], draft)
        elif kind == "error":
            raise Reported(event)

    def read_whole(self, answer: Json, draft: Draft) -> None:
        _read_ending(answer, draft)

    def usage(self, counts: Json) -> pb.Usage:
        details = counts.get("input_tokens_details") or {}
        return counted(
            input=counts.get("input_tokens"),
            output=counts.get("output_tokens"),
            cache_read=details.get("cached_tokens"),
            cache_write=details.get("cache_write_tokens"),
            reasoning=(counts.get("output_tokens_details") or {}).get("reasoning_tokens"),
        )


def _item(block: Said | Thought | AnsweredCall) -> Json | None:
    kept = {name: block.data[name] for name in ("id", "phase") if block.data.get(name)}
    if isinstance(block, Said):
        content = [{"type": "output_text", "text": block.text, "annotations": []}]
        return {"type": "message", "role": "assistant", "status": "completed", "content": content} | kept
    if isinstance(block, AnsweredCall):
        return {
            "type": "function_call",
            "call_id": block.id,
            "name": block.name,
            "arguments": block.arguments,
        } | kept
    # With only an id, the server would look for reasoning that it did not store.
    if block.data.get("encrypted_content") or block.data.get("content"):
        return {"type": "reasoning", "summary": []} | {
            n: block.data[n] for n in _REASONING_FIELDS if n in block.data
        }
    return None


def _content(parts: list[Part]) -> list[Json]:
    return [
        {"type": "input_text", "text": part}
        if isinstance(part, str)
        else {"type": "input_image", "image_url": part.url, "detail": "auto"}
        for part in parts
    ]


def _block(draft: Draft, kind: Kind, index: object) -> DraftBlock:
    return draft.indexed.get((kind, index)) or draft.start(kind, (kind, index))


def _read_item(item: Json, index: object, draft: Draft, *, done: bool) -> None:
    if not (kind := _KINDS.get(item.get("type", ""))):
        return
    block = _block(draft, kind, index)
    if kind == "call":
        block.id, block.name = item.get("call_id") or "", item.get("name") or ""
    if not done:
        return
    names = _REASONING_FIELDS if kind == "reasoning" else ("id", "phase")
    block.data = {name: item[name] for name in names if item.get(name)}
    if kind == "call":
        block.pieces = [item["arguments"]] if item.get("arguments") else block.pieces
    elif not block.pieces:
        parts = item.get("summary") or item.get("content") or ()
        separator = "" if kind == "text" else "\n\n"
        draft.add(block, separator.join(part.get("text") or part.get("refusal") or "" for part in parts))


def _read_ending(response: Json, draft: Draft) -> None:
    draft.usage = response.get("usage") or {}
    if response.get("error"):
        raise Reported(response["error"])
    if not draft.blocks:
        for index, item in enumerate(response.get("output") or ()):
            _read_item(item, index, draft, done=True)
    draft.ending = (response.get("incomplete_details") or {}).get("reason") or response["status"]


CLIENT = ResponsesClient

"""OpenAI's chat completions, which most other providers and local servers also speak."""

import json
import os
import re
from typing import Any

from stockade.models.clients.client import Client, Endings, counted
from stockade.models.clients.fitting import Fitted
from stockade.models.draft import Draft, DraftBlock
from stockade.models.failures import Reported
from stockade.models.history import Json, WireTranscript, encode
from stockade.models.rounds import AnsweredCall, Part, Round, is_object
from stockade_protocol import pb

_SETTINGS = {
    "max_output_tokens": "max_tokens",
    "stop_sequences": "stop",
    **{
        name: name
        for name in ("temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty", "seed")
    },
}
_WITHOUT_TOP_K = ("groq", "mistral", "deepseek", "xai", "azure")
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
# Gemini's signature on a call: from its compatible API, and from litellm.
_CALL_FIELDS = ("extra_content", "provider_specific_fields")


class ChatClient(Client):
    endings = Endings(
        complete=("stop", "tool_calls", "function_call", "end", "end_turn", "eos"),
        out_of_tokens=("length", "model_length"),
        worth_retrying=("error", "network_error", "insufficient_system_resource"),
    )

    def path(self, stream: bool) -> str:
        return "/chat/completions"

    def headers(self) -> dict[str, str]:
        return super().headers() | organization(self.route.provider)

    def id_pattern(self) -> re.Pattern[str] | None:
        return _MISTRAL_ID if self.route.provider == "mistral" else super().id_pattern()

    def takes_schema(self, schema: Json) -> bool:
        return self.route.provider != "deepseek" and super().takes_schema(schema)

    def convert(self, round_: Round) -> list[Json]:
        messages = [self._assistant(round_)] if round_.reply else []
        messages += [{"role": "tool", "tool_call_id": c.id, "content": c.result_text} for c in round_.calls]
        prompts = round_.prompts_with_images()
        if self.route.provider == "mistral" and round_.calls and prompts:
            # Mistral refuses a user's message straight after a tool's.
            messages.append({"role": "assistant", "content": "I have the results."})
        return messages + [{"role": "user", "content": _content(parts)} for parts in prompts]

    def conversation(self, call: Fitted, transcript: WireTranscript) -> list[bytes]:
        system = [encode({"role": "system", "content": call.system})] if call.system else []
        items = system + transcript.items
        if self.route.claude and self.route.provider != "openai":
            # Claude caches only up to a marked block, wherever it is served.
            for position in {*range(len(system)), *(end + len(system) for end in transcript.request_ends)}:
                items[position] = encode(self.with_breakpoint(json.loads(items[position])))
        return items

    def with_breakpoint(self, message: Json) -> Json:
        if isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
        message["content"][-1]["cache_control"] = {"type": "ephemeral"}
        return message

    def fields(self, call: Fitted) -> Json:
        route = self.route
        body = {"model": route.name, "stream": call.stream} | call.renamed(_SETTINGS) | self.thinking(call)
        made_by_openai = route.listing.provider == "openai"
        if made_by_openai or route.provider in _WITHOUT_TOP_K:
            body.pop("top_k", None)
        if made_by_openai and route.listing.reasoning and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        if route.provider == "mistral" and "seed" in body:
            body["random_seed"] = body.pop("seed")
        if call.stream and route.provider != "mistral":  # Mistral reports usage unasked.
            body["stream_options"] = {"include_usage": True}
        if call.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in call.tools]
            if not call.tools_callable:
                body["tool_choice"] = "none"
        if call.schema is not None:
            schema = {"name": "output", "schema": call.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    def thinking(self, call: Fitted) -> Json:
        if not (level := call.thinking):
            return {}
        if self.route.provider == "openrouter":
            return {"reasoning": {"effort": level}}
        if self.route.provider == "deepseek":
            effort = {"reasoning_effort": "max" if level == "xhigh" else "high"}
            return (
                {"thinking": {"type": "disabled"}}
                if level == "none"
                else {"thinking": {"type": "enabled"}} | effort
            )
        return {"reasoning_effort": level}

    def reasoning_fields(self, round_: Round) -> Json:
        """The reply's reasoning, in the fields that it came in."""
        fields: Json = {}
        for thought in round_.thoughts:
            if details := thought.data.get("reasoning_details"):
                return {"reasoning_details": _merged([], details)}  # Old sessions hold the fragments.
            if thought.text and not self.route.claude:  # Claude refuses reasoning that has no signature.
                name = "reasoning" if thought.data.get("field") == "reasoning" else "reasoning_content"
                fields[name] = fields.get(name, "") + thought.text
        return fields

    def read_event(self, event: Json, draft: Draft) -> None:
        draft.usage = event.get("usage") or (event.get("x_groq") or {}).get("usage") or draft.usage
        for choice in (event.get("choices") or ())[:1]:
            if choice.get("error"):
                raise Reported(choice["error"])
            self.read_delta(choice.get("delta") or choice.get("message") or {}, draft)
            draft.ending = choice.get("finish_reason") or draft.ending
            # Gateways call a broken tool call of Gemini's an ordinary stop.
            if str(choice.get("native_finish_reason")).startswith("MALFORMED"):
                draft.ending, draft.explanation = "error", choice["native_finish_reason"]

    def read_delta(self, delta: Json, draft: Draft) -> None:
        """Takes a piece of a message, or a whole one."""
        if delta.get("reasoning_content"):
            draft.write("reasoning", delta["reasoning_content"])
        elif delta.get("reasoning"):
            draft.write("reasoning", delta["reasoning"])
            draft.blocks[-1].data["field"] = "reasoning"
        if details := delta.get("reasoning_details"):
            _merged(draft.data.setdefault("reasoning_details", []), details)
        content = delta.get("content") or delta.get("refusal")
        # Mistral sends a list of chunks, with its thinking among them.
        for chunk in content if isinstance(content, list) else [{"text": content}]:
            for piece in chunk.get("thinking") or ():
                draft.write("reasoning", piece.get("text"))
            draft.write("text", chunk.get("text"))
        for fragment in delta.get("tool_calls") or ():
            _add_call(fragment, draft)

    def usage(self, counts: Json) -> pb.Usage:
        return chat_usage(counts)

    def _assistant(self, round_: Round) -> Json:
        message: Json = {"role": "assistant", "content": round_.text or None} | self.reasoning_fields(round_)
        if round_.calls:
            message["tool_calls"] = [_call(call) for call in round_.calls]
        if self.route.provider == "deepseek":
            message.setdefault("reasoning_content", "")  # It needs the field on other models' replies too.
        elif self.route.provider == "mistral" and (thought := message.pop("reasoning_content", "")):
            thinking = {"type": "thinking", "thinking": [{"type": "text", "text": thought}]}
            message["content"] = [thinking, *[{"type": "text", "text": round_.text}] * bool(round_.text)]
        return message


def chat_usage(counts: Json) -> pb.Usage:
    read, written = counts.get("prompt_tokens") or 0, counts.get("completion_tokens") or 0
    details = counts.get("prompt_tokens_details") or {}
    reasoning = (counts.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
    if counts.get("total_tokens") == read + written + reasoning:
        written += reasoning  # xAI counts reasoning apart from the rest of the reply.
    usage = counted(
        input=read,
        output=written,
        reasoning=reasoning,
        cache_read=details.get("cached_tokens")
        or counts.get("prompt_cache_hit_tokens")
        or counts.get("cached_tokens"),
        cache_write=details.get("cache_write_tokens") or details.get("cache_creation_tokens"),
    )
    if isinstance(cost := counts.get("cost"), int | float) and 0 < cost < 1e6:
        usage.cost = cost
    return usage


def organization(provider: str) -> dict[str, str]:
    """The header that says which of the user's OpenAI organisations pays."""
    name = os.environ.get("OPENAI_ORGANIZATION", "").strip() if provider == "openai" else ""
    return {"openai-organization": name} if name else {}


def _call(call: AnsweredCall) -> Json:
    extras = {name: call.data[name] for name in _CALL_FIELDS if name in call.data}
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function} | extras


def _content(parts: list[Part]) -> str | list[Json]:
    """Plain text where that will do, since some servers take nothing else."""
    if len(texts := [part for part in parts if isinstance(part, str)]) == len(parts):
        return "\n".join(texts)
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": part.url}}
        for part in parts
    ]


def _merged(details: list[Json], fragments: Any) -> list[Json]:
    """Adds OpenRouter's streamed fragments to the blocks of reasoning that they are part of."""
    for fragment in fragments if isinstance(fragments, list) else ():
        if not isinstance(fragment, dict):
            continue
        last = details[-1] if details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(fragment.get("type")))
        same_block = all(last.get(key) == fragment.get(key, last.get(key)) for key in ("type", "index"))
        if field and same_block and not (last.get("signature") and fragment.get(field)):
            text = f"{last.get(field) or ''}{fragment.get(field) or ''}"
            last |= {key: value for key, value in fragment.items() if value} | {field: text}
        else:
            details.append(dict(fragment))
    return details


def _add_call(fragment: Json, draft: Draft) -> None:
    function = fragment.get("function") or {}
    call_id, name = str(fragment.get("id") or ""), str(function.get("name") or "")
    arguments = function.get("arguments") or ""
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments)
    index = ("call", fragment.get("index"))
    call = draft.indexed.get(index)
    if call is None or _starts_another(call, call_id, name, arguments):
        call = draft.start("call", index)
    call.id, call.name = call.id or call_id, call.name or name
    draft.add(call, arguments)
    for holder in (function, fragment):
        call.data |= {key: holder[key] for key in _CALL_FIELDS if holder.get(key)}


def _starts_another(call: DraftBlock, call_id: str, name: str, arguments: str) -> bool:
    """Some providers stream every call at index 0, and some repeat the id and name in each fragment."""
    if call_id and call.id and call_id != call.id:
        return True
    repeats = call_id and name == call.name and not arguments.strip()
    return bool(name and call.name and not repeats and (is_object(call.text) or name != call.name))


CLIENT = ChatClient

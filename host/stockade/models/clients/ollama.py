"""Ollama's own chat API. Its OpenAI-compatible one cannot set the window, and cuts long prompts silently."""

import json
import re
from collections.abc import AsyncIterator

import httpx

from stockade.models.catalogue import ModelListing
from stockade.models.clients.client import Client, Endings, counted
from stockade.models.clients.discovery import dig, tokens
from stockade.models.clients.fitting import Fitted
from stockade.models.draft import Draft
from stockade.models.history import Json, WireTranscript, encode
from stockade.models.interface import ModelError
from stockade.models.rounds import Part, Picture, Round
from stockade_protocol import pb

_SETTINGS = {
    "max_output_tokens": "num_predict",
    "stop_sequences": "stop",
    **{
        name: name
        for name in ("temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty", "seed")
    },
}
# What Ollama advises for coding agents. A model's whole window often needs more memory than a machine has.
_USUAL_WINDOW = 65_536
# A reply's `think` is a level for these models, and true or false for the others.
_TAKES_LEVELS = re.compile("gpt-oss")


class OllamaClient(Client):
    endings = Endings(complete=("stop",), out_of_tokens=("length",))

    def path(self, stream: bool) -> str:
        return "/api/chat"

    async def ask_about_model(self) -> ModelListing:
        shown = await self.ask("/api/show", {"model": self.route.name})
        if not isinstance(shown, dict):
            raise ModelError(f"Ollama does not have {self.route.name} yet.")
        trained = tokens(
            dig(shown, "model_info", f"{dig(shown, 'model_info', 'general.architecture')}.context_length")
        )
        chosen = re.search(r"^num_ctx\s+(\d{1,9})$", str(shown.get("parameters")), re.MULTILINE)
        window = min(int(chosen[1]) if chosen else _USUAL_WINDOW, trained or 2**31)
        if not isinstance(abilities := shown.get("capabilities"), list):
            return ModelListing(context_tokens=window)
        thinks = "thinking" in abilities
        levels = ("low", "medium", "high") if _TAKES_LEVELS.search(self.route.name) else None
        return ModelListing(
            context_tokens=window,
            images="vision" in abilities,
            reasoning=thinks,
            thinking_levels=levels if thinks else (),
        )

    def convert(self, round_: Round) -> list[Json]:
        messages: list[Json] = []
        if round_.reply:
            said: Json = {"role": "assistant", "content": round_.text}
            if thinking := "".join(thought.text for thought in round_.thoughts):
                said["thinking"] = thinking
            if round_.calls:
                said["tool_calls"] = [
                    {"id": call.id, "function": {"name": call.name, "arguments": json.loads(call.arguments)}}
                    for call in round_.calls
                ]
            messages.append(said)
        for call in round_.calls:
            messages.append(
                {"role": "tool", "tool_call_id": call.id, "tool_name": call.name, "content": call.result_text}
            )
        return messages + [_prompt(parts) for parts in round_.prompts_with_images()]

    def conversation(self, call: Fitted, transcript: WireTranscript) -> list[bytes]:
        return [encode({"role": "system", "content": call.system})] * bool(call.system) + transcript.items

    def fields(self, call: Fitted) -> Json:
        options = call.renamed(_SETTINGS) | {"num_ctx": self.route.listing.context_tokens or _USUAL_WINDOW}
        # Without `truncate` and `shift`, Ollama drops the oldest messages where it should report an overflow.
        body = {
            "model": self.route.name,
            "stream": call.stream,
            "options": options,
            "truncate": False,
            "shift": False,
        }
        if call.thinking:
            body["think"] = (
                call.thinking if _TAKES_LEVELS.search(self.route.name) else call.thinking != "none"
            )
        if call.tools and call.tools_callable:  # Ollama has no way to show tools but forbid calls.
            body["tools"] = [{"type": "function", "function": tool} for tool in call.tools]
        if call.schema is not None:
            body["format"] = call.schema
        return body

    async def events(self, response: httpx.Response) -> AsyncIterator[str]:
        """Each line is one event. httpx's own lines would also end at characters such as U+2028."""
        rest = b""
        async for data in response.aiter_bytes():
            *lines, rest = (rest + data).split(b"\n")
            for line in lines:
                yield line.decode()
        yield rest.decode()

    def read_event(self, event: Json, draft: Draft) -> None:
        message = event.get("message") or {}
        draft.write("reasoning", message.get("thinking"))
        draft.write("text", message.get("content"))
        for made in message.get("tool_calls") or ():
            call = draft.start("call")
            call.id, call.name = made.get("id") or "", made["function"]["name"]
            draft.add(call, json.dumps(made["function"].get("arguments") or {}))
        if event.get("done"):
            draft.ending, draft.usage = event.get("done_reason") or "stop", event

    def usage(self, counts: Json) -> pb.Usage:
        return counted(input=counts.get("prompt_eval_count"), output=counts.get("eval_count"))


def _prompt(parts: list[Part]) -> Json:
    message: Json = {"role": "user", "content": "\n".join(part for part in parts if isinstance(part, str))}
    if images := [part.base64 for part in parts if isinstance(part, Picture)]:
        message["images"] = images
    return message


CLIENT = OllamaClient

"""Gemini's generateContent API."""

import json
from urllib.parse import quote

from stockade.models.clients.client import Client, Endings, counted
from stockade.models.clients.fitting import BUDGETS, Fitted
from stockade.models.draft import Draft
from stockade.models.history import Json
from stockade.models.rounds import AnsweredCall, Part, Round, Said, Thought
from stockade_protocol import pb

_SETTINGS = {
    "max_output_tokens": "maxOutputTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "stop_sequences": "stopSequences",
    "seed": "seed",
}
# Gemini wants a signature on the first call of each reply. This is its stand-in for a missing one.
_UNSIGNED = "skip_thought_signature_validator"


class GeminiClient(Client):
    endings = Endings(
        complete=("STOP",),
        out_of_tokens=("MAX_TOKENS",),
        worth_retrying=("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE"),
    )
    conversation_field = "contents"

    def path(self, stream: bool) -> str:
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"/models/{quote(self.route.name.removeprefix('models/'), safe='')}:{method}"

    def headers(self) -> dict[str, str]:
        return {"x-goog-api-key": self.key or ""}

    def convert(self, round_: Round) -> list[Json]:
        said = [part for block in round_.reply if (part := _part(block))]
        for first_call in [part for part in said if "functionCall" in part][:1]:
            first_call.setdefault("thoughtSignature", _UNSIGNED)
        answered = [_response(call) for call in round_.calls]
        prompts = [part for parts in round_.prompts_with_images() for part in _content(parts)]
        contents = (("model", said), ("user", answered), ("user", prompts))
        return [{"role": role, "parts": parts} for role, parts in contents if parts]

    def fields(self, call: Fitted) -> Json:
        body: Json = {}
        config = call.renamed(_SETTINGS)
        if call.system:
            body["systemInstruction"] = {"parts": [{"text": call.system}]}
        if call.thinking:
            amount: Json = {"thinkingLevel": call.thinking.upper()}
            if self.route.name.startswith("gemini-2"):
                amount = {"thinkingBudget": BUDGETS[call.thinking]}
            config["thinkingConfig"] = amount | {"includeThoughts": call.thinking != "none"}
        if call.tools:
            declarations = [
                {
                    "name": tool["name"],
                    "description": tool["description"],
                    "parametersJsonSchema": tool["parameters"],
                }
                for tool in call.tools
            ]
            body["tools"] = [{"functionDeclarations": declarations}]
            if not call.tools_callable:
                body["toolConfig"] = {"functionCallingConfig": {"mode": "NONE"}}
        if call.schema is not None:
            config |= {"responseMimeType": "application/json", "responseJsonSchema": call.schema}
        return body | ({"generationConfig": config} if config else {})

    def read_event(self, event: Json, draft: Draft) -> None:
        draft.usage |= event.get("usageMetadata") or {}
        if blocked := (event.get("promptFeedback") or {}).get("blockReason"):
            draft.ending, draft.explanation = blocked, "the prompt was blocked"
        for candidate in (event.get("candidates") or ())[:1]:
            for part in (candidate.get("content") or {}).get("parts") or ():
                _read_part(part, draft)
            draft.ending = candidate.get("finishReason") or draft.ending
            draft.explanation = candidate.get("finishMessage") or draft.explanation

    def usage(self, counts: Json) -> pb.Usage:
        thoughts = counts.get("thoughtsTokenCount") or 0
        return counted(
            input=counts.get("promptTokenCount"),
            output=(counts.get("candidatesTokenCount") or 0) + thoughts,
            cache_read=counts.get("cachedContentTokenCount"),
            reasoning=thoughts,
        )


def _part(block: Said | Thought | AnsweredCall) -> Json | None:
    signed = {"thoughtSignature": block.data["signature"]} if block.data.get("signature") else {}
    if isinstance(block, Said):
        return {"text": block.text} | signed
    if isinstance(block, Thought):
        return {"text": block.text, "thought": True} | signed if signed else None
    return {
        "functionCall": {"id": block.id, "name": block.name, "args": json.loads(block.arguments)}
    } | signed


def _response(call: AnsweredCall) -> Json:
    response = (
        {"error": call.result_text.removeprefix("Error:\n")} if call.failed else {"output": call.result_text}
    )
    return {"functionResponse": {"id": call.id, "name": call.name, "response": response}}


def _content(parts: list[Part]) -> list[Json]:
    return [
        {"text": part}
        if isinstance(part, str)
        else {"inlineData": {"mimeType": part.mime_type, "data": part.base64}}
        for part in parts
    ]


def _read_part(part: Json, draft: Draft) -> None:
    signature = part.get("thoughtSignature")
    if made := part.get("functionCall"):
        block = draft.start("call")
        block.id, block.name = made.get("id") or "", made.get("name") or ""
        draft.add(block, json.dumps(made.get("args") or {}))
    elif part.get("text") or signature:
        block = draft.latest("reasoning" if part.get("thought") else "text")
        draft.add(block, part.get("text"))
    if signature:
        block.data["signature"] = signature


CLIENT = GeminiClient

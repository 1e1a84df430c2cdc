"""Gemini's generateContent API."""

import base64
import re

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


class Gemini(Wire):
    prefix, stem, default_model, base_path = "gemini/", "GEMINI", "gemini-3.5-flash", "/v1beta"
    filtered = "SAFETY"
    overflow = "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)."

    def key_of(self, headers):
        return headers.get("x-goog-api-key", "")

    def streams(self, path, body):
        return path.endswith(":streamGenerateContent?alt=sse")

    def read(self, path, headers, body, signed):
        require(re.search(r"/models/[\w.-]+:(generateContent|streamGenerateContent\?alt=sse)$", path), path)
        only(body, "contents systemInstruction tools toolConfig generationConfig")
        config = body.get("generationConfig", {})
        only(
            config,
            "maxOutputTokens temperature topP topK stopSequences seed "
            "thinkingConfig responseMimeType responseJsonSchema",
        )
        level = config.get("thinkingConfig", {}).get("thinkingLevel")
        require(level in (None, "MINIMAL", "LOW", "MEDIUM", "HIGH"), f"unknown thinking level {level}")
        require(not (level and "gemini-2" in path), "this model takes a budget, not a level")
        require(
            body["contents"][0]["role"] == body["contents"][-1]["role"] == "user",
            "the user is first and last",
        )
        turns, calls = [], 0
        for content in body["contents"]:
            parts = content["parts"]
            require(parts and all(part.get("text") != "" for part in parts), "a part must hold something")
            responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
            require(len(responses) == calls, "a turn must answer each call of the turn before it")
            for each in responses:
                said = each["response"]
                text = said["output"] if "output" in said else f"Error:\n{said['error']}"
                turns.append(Turn("tool", text, call_id=each["id"]))
            if not responses:
                turns.append(self._turn(content, signed))
            calls = len(turns[-1].calls)
        declared = [each for tool in body.get("tools", ()) for each in tool["functionDeclarations"]]
        tools = {
            t["name"]: {"description": t["description"], "schema": t["parametersJsonSchema"]}
            for t in declared
        }
        system = "\n".join(part["text"] for part in body.get("systemInstruction", {}).get("parts", ()))
        return Received(path, headers, body, system, turns, tools)

    def _turn(self, content, signed):
        turn = Turn({"model": "assistant", "user": "user"}[content["role"]])
        turn.text = "\n".join(
            part["text"] for part in content["parts"] if "text" in part and not part.get("thought")
        )
        for part in content["parts"]:
            only(part, "text thought thoughtSignature functionCall inlineData")
            if image := part.get("inlineData"):
                require(image["mimeType"] != "image/gif", "Unsupported MIME type: image/gif")
                turn.images.append((image["mimeType"], base64.b64decode(image["data"], validate=True)))
            elif made := part.get("functionCall"):
                signature = part.get("thoughtSignature")
                if not turn.calls:
                    accepted = (signed.get(made["id"], signature), "skip_thought_signature_validator")
                    require(
                        signature and signature in accepted, "Function call is missing a thought_signature"
                    )
                require(isinstance(made["args"], dict), "args must be an object")
                turn.calls.append(Call(made["name"], made["args"], made["id"], signature))
        return turn

    def error(self, code, message):
        return {
            "error": {"code": code, "message": message, "status": "UNAVAILABLE" if code >= 500 else "FAILED"}
        }

    def _parts(self, reply, signed, split):
        parts = []
        for part in reply.parts:
            parts += [{"text": piece, "thought": True} for piece in split(part.reasoning) if piece]
            parts += [{"text": piece} for piece in split(part.text) if piece]
            for made in part.calls:
                parts.append({"functionCall": {"id": made.id, "name": made.name, "args": made.arguments}})
                if made is reply.all_calls[0]:
                    parts[-1]["thoughtSignature"] = signed[made.id] = reply.signature
        return parts

    def _answer(self, parts, reply=None):
        candidate = {"content": {"role": "model", "parts": parts}}
        if not reply:
            return {"candidates": [candidate]}
        candidate["finishReason"] = reply.ending or ("MAX_TOKENS" if reply.truncated else "STOP")
        counts = reply.usage or {}
        usage = renamed(
            counts,
            promptTokenCount="input",
            cachedContentTokenCount="cache_read",
            thoughtsTokenCount="reasoning",
        )
        usage["candidatesTokenCount"] = counts.get("output", 0) - counts.get("reasoning", 0)
        return {"candidates": [candidate], "usageMetadata": usage}

    def whole(self, reply, body, signed):
        return self._answer(self._parts(reply, signed, lambda text: [text]), reply)

    def stream(self, reply, body, signed):
        # A reply with no call has its signature in a last, empty part.
        last = {"text": ""} | (
            {"thoughtSignature": reply.signature} if reply.reasoning and not reply.all_calls else {}
        )
        events = [self.event(self._answer([part])) for part in self._parts(reply, signed, pieces)]
        return events, [self.event(self._answer([last], reply))]

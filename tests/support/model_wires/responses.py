"""OpenAI's Responses API."""

import json
from itertools import pairwise

from support.model_wires.common import (
    Call,
    Received,
    Reply,
    Turn,
    Wire,
    from_data_url,
    only,
    pieces,
    renamed,
    require,
)


class Responses(Wire):
    prefix, stem, default_model, base_path = "openai/responses/", "OPENAI", "gpt-5.5", "/v1"
    filtered, overflow = "content_filter", "Your input exceeds the context window of this model."

    def read(self, path, headers, body, signed):
        only(
            body,
            "model input instructions stream store include reasoning tools tool_choice "
            "text max_output_tokens temperature top_p",
        )
        # The API would take these two requests, but would keep the conversation or rewrite the schemas.
        require(body.get("store") is False, "store must be false")
        require(all(tool.get("strict") is False for tool in body.get("tools", ())), "strict must be false")
        require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens must be at least 16")
        require(len(body.get("tools", ())) <= 128, "tools: array too long, the maximum length is 128")
        if body["model"] == self.default_model:
            effort = body.get("reasoning", {}).get("effort", "medium")
            require(effort in ("none", "low", "medium", "high", "xhigh"), f"unsupported effort {effort}")
            require(effort == "none" or not {"temperature", "top_p"} & body.keys(), "unsupported sampling")
        turns = []
        for item, following in pairwise([*body["input"], {}]):
            if item["type"] == "function_call_output":
                turns.append(self._turn("tool", item["output"], item["call_id"]))
            elif item.get("role") == "user":
                turns.append(self._turn("user", item["content"]))
            else:
                if not turns or turns[-1].role != "assistant":
                    turns.append(Turn("assistant"))
                self._add_output(turns[-1], item, following, signed)
        tools = {
            t["name"]: {"description": t["description"], "schema": t["parameters"]}
            for t in body.get("tools", ())
        }
        return Received(path, headers, body, body.get("instructions", ""), turns, tools)

    def _turn(self, role, content, call_id=""):
        parts = [{"type": "input_text", "text": content}] if isinstance(content, str) else content
        require(all(part["type"] in ("input_text", "input_image") for part in parts), "unknown input type")
        images = [from_data_url(part["image_url"]) for part in parts if "image_url" in part]
        return Turn(
            role, "\n".join(part["text"] for part in parts if "text" in part), images, call_id=call_id
        )

    def _add_output(self, turn, item, following, signed):
        if item["type"] == "reasoning":
            text = "".join(part["text"] for part in item["summary"])
            require(
                item.get("encrypted_content") == Reply(reasoning=text).signature, "the item was not stored"
            )
            require(
                following.get("id") == signed.get(item["id"], following.get("id")),
                "reasoning lacks its following item",
            )
            turn.reasoning += text
        elif item["type"] == "function_call":
            require(len(item["call_id"]) <= 64, "call_id is too long")
            require(item.get("id", "fc").startswith("fc"), "a call's id must start with fc")
            turn.calls.append(Call(item["name"], json.loads(item["arguments"]), item["call_id"]))
        else:
            require(all(part["type"] == "output_text" for part in item["content"]), "unknown output type")
            turn.text += "".join(part["text"] for part in item["content"])

    def event(self, value):
        return f"event: {value['type']}\ndata: {json.dumps(value)}\n\n"

    def stream_error(self, message):
        failed = {"status": "failed", "error": {"code": "server_error", "message": message}}
        return self.event({"type": "response.failed", "response": failed})

    def whole(self, reply, body, signed):
        output = []
        for part in reply.parts:
            if part.reasoning:
                secret = {"encrypted_content": part.signature} if body.get("include") else {}
                output.append(
                    {"type": "reasoning", "summary": [{"type": "summary_text", "text": part.reasoning}]}
                    | secret
                )
            if part.text:
                content = [{"type": "output_text", "text": part.text, "annotations": []}]
                phase = "commentary" if reply.all_calls else "final_answer"
                output.append({"type": "message", "role": "assistant", "phase": phase, "content": content})
            output += [
                {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.written}
                for c in part.calls
            ]
        for item in output:
            item["id"] = {"reasoning": "rs", "message": "msg"}.get(item["type"], "fc") + f"_{len(signed)}"
            signed[item["id"]] = None
        signed.update((item["id"], following["id"]) for item, following in pairwise(output))
        reason = reply.ending or "max_output_tokens" * reply.truncated
        usage = reply.usage and renamed(reply.usage, input_tokens="input", output_tokens="output") | {
            "total_tokens": reply.usage["input"] + reply.usage["output"],
            "input_tokens_details": renamed(reply.usage, cached_tokens="cache_read"),
            "output_tokens_details": renamed(reply.usage, reasoning_tokens="reasoning"),
        }
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 1,
            "status": "incomplete" if reason else "completed",
            "incomplete_details": {"reason": reason} if reason else None,
            "error": None,
            "output": output,
            "usage": usage,
        }

    def stream(self, reply, body, signed):
        response = self.whole(reply, body, signed)
        events = [{"type": "response.created", "response": {"status": "in_progress", "output": []}}]
        for index, item in enumerate(response["output"]):
            if item["type"] == "function_call":
                kind, text, start = "function_call_arguments", item["arguments"], item | {"arguments": ""}
            else:
                kind = "output_text" if item["type"] == "message" else "reasoning_summary_text"
                text, start = (
                    (item.get("content") or item["summary"])[0]["text"],
                    {"type": item["type"], "id": item["id"]},
                )
            at = {"output_index": index}
            events.append({"type": "response.output_item.added", "item": start} | at)
            events += [
                {"type": f"response.{kind}.delta", "item_id": item["id"], "delta": p} | at
                for p in pieces(text)
            ]
            events.append({"type": "response.output_item.done", "item": item} | at)
        ending = {"type": f"response.{response['status']}", "response": response}
        return [self.event(event) for event in events], [self.event(ending)]

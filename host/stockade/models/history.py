"""Turns any stored conversation into chat messages that a provider accepts."""

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from stockade.base.content import parse_json, tool_calls
from stockade.models import provider_data
from stockade_protocol import pb

Chat = dict[str, Any]

_IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_UNFINISHED = (pb.STOP_REASON_ABORTED, pb.STOP_REASON_ERROR)
_NO_RESULT = "This call was interrupted and has no result. It may or may not have taken effect."


@dataclass(frozen=True)
class Dialect:
    """What the model that reads the conversation needs."""

    model: str
    images: bool = True
    # Claude, wherever it is served, caches up to marked breakpoints and rejects unsigned reasoning.
    claude: bool = False
    images_in_results: bool = False


def chat_messages(system: str, messages: Sequence[pb.Message], dialect: Dialect) -> list[Chat]:
    chat: list[Chat] = []
    used_ids: set[str] = set()
    for assistant, following in _rounds(messages):
        chat += _round(assistant, following, dialect, used_ids)
    # Providers want the user to speak first, and read a last assistant message as words to complete.
    if not chat or chat[0]["role"] == "assistant":
        chat.insert(0, {"role": "user", "content": "Begin."})
    if chat[-1]["role"] == "assistant":
        chat.append({"role": "user", "content": "Continue."})
    if system.strip():
        chat.insert(0, {"role": "system", "content": system})
    if dialect.claude:
        _mark_breakpoints(chat)
    return chat


def _rounds(messages: Sequence[pb.Message]) -> Iterator[tuple[pb.Message, list[pb.Message]]]:
    """Each assistant message, with all that follows it up to the next."""
    assistant = pb.Message()
    following: list[pb.Message] = []
    for message in messages:
        if message.role == pb.ROLE_ASSISTANT:
            yield assistant, following
            assistant, following = message, []
        else:
            following.append(message)
    yield assistant, following


def _round(
    assistant: pb.Message, following: list[pb.Message], dialect: Dialect, used: set[str]
) -> list[Chat]:
    """Every call is followed at once by one result. A result that answers no call is told by the user."""
    own = assistant.model == dialect.model
    calls, results, images = [], [], []
    for call in tool_calls(assistant):
        answers = (n for n, m in enumerate(following) if m.role == pb.ROLE_TOOL and m.tool_call_id == call.id)
        if (position := next(answers, None)) is not None:
            result = following.pop(position)
            parts = _parts(result.content, dialect)
            if result.is_error:  # The chat format has no field for it.
                parts.insert(0, _text("Error:"))
        elif assistant.stop_reason in _UNFINISHED:
            continue
        else:
            parts = [_text(_NO_RESULT)]
        if not dialect.images_in_results and (shown := [p for p in parts if p["type"] != "text"]):
            images += [_text(f"Images from the {call.name} call:"), *shown]
            parts = [p if p["type"] == "text" else _text("[An image, which follows.]") for p in parts]
        calls.append(_call(call, own, dialect, used))
        content = _content(parts) or "(no output)"
        results.append({"role": "tool", "tool_call_id": calls[-1]["id"], "content": content})

    chat = []
    text = "".join(block.text for block in assistant.content)
    if calls or text.strip():
        said: Chat = {"role": "assistant", "content": text if text.strip() else None}
        if calls:
            said["tool_calls"] = calls
        chat = [said | _reasoning(assistant, dialect) if own else said, *results]
    for parts in [images, *(_parts(message.content, dialect) for message in following)]:
        if parts:
            chat.append({"role": "user", "content": _content(parts)})
    return chat


def _call(call: pb.ToolCall, own: bool, dialect: Dialect, used: set[str]) -> Chat:
    call_id = call.id
    # Some models read meaning into the ids that they wrote; Claude takes only plain ones.
    usable = (own and not dialect.claude) or _PORTABLE_ID.fullmatch(call_id)
    if not call_id or call_id in used or not usable:
        # The same on every turn, or the prompt cache would miss.
        call_id = hashlib.sha256(f"{len(used)} {call_id}".encode()).hexdigest()[:9]
    used.add(call_id)
    function = {
        "name": re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed",
        "arguments": call.arguments if is_object(call.arguments) else "{}",
    }
    extras = provider_data.read(call.provider_data, provider_data.CALL_FIELDS) if own else {}
    return {"id": call_id, "type": "function", "function": function} | extras


def is_object(arguments: str) -> bool:
    try:
        return isinstance(parse_json(arguments), dict)
    except ValueError:
        return False


def _reasoning(assistant: pb.Message, dialect: Dialect) -> Chat:
    fields: Chat = {}
    for block in assistant.content:
        if not block.HasField("reasoning"):
            continue
        text = block.reasoning.text
        data = provider_data.read(block.reasoning.provider_data, provider_data.REASONING_FIELDS)
        if signature := data.pop("signature", None):
            thought = {"type": "thinking", "thinking": text, "signature": signature}
            fields.setdefault("thinking_blocks", []).append(thought)
        elif redacted := data.pop("redacted", None):
            fields.setdefault("thinking_blocks", []).append({"type": "redacted_thinking", "data": redacted})
        elif text and not dialect.claude:
            fields["reasoning_content"] = fields.get("reasoning_content", "") + text
        if signatures := data.pop("thought_signatures", None):
            fields["provider_specific_fields"] = {"thought_signatures": signatures}
        fields |= data
    return fields


def _parts(content: Sequence[pb.Content], dialect: Dialect) -> list[Chat]:
    return [
        _image(block.image, dialect) if block.HasField("image") else _text(block.text)
        for block in content
        if block.text.strip() or block.HasField("image")
    ]


def _text(text: str) -> Chat:
    return {"type": "text", "text": text}


def _image(image: pb.Image, dialect: Dialect) -> Chat:
    if not dialect.images:
        return _text("[An image was left out: this model does not take images.]")
    if image.mime_type not in _IMAGE_TYPES or not image.data:
        return _text("[An image was left out: it is not a PNG, JPEG, GIF or WebP.]")
    url = f"data:{image.mime_type};base64,{base64.b64encode(image.data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _content(parts: list[Chat]) -> str | list[Chat]:
    """Plain text where that will do, since some servers take nothing else."""
    return "\n".join(part["text"] for part in parts) if all("text" in part for part in parts) else parts


def _mark_breakpoints(chat: list[Chat]) -> None:
    """The system prompt, this request's end, and the last one's, which a long turn would put out of reach."""
    replies = [n for n, message in enumerate(chat) if message["role"] == "assistant"]
    marked = {len(chat) - 1, *(n - 1 for n in replies[-1:])}
    if chat[0]["role"] == "system":
        marked.add(0)
    for message in (chat[n] for n in marked):
        if message["role"] != "tool" and isinstance(message["content"], str):
            message["content"] = [_text(message["content"])]
        holder = message if message["role"] == "tool" else message["content"][-1]
        holder["cache_control"] = {"type": "ephemeral"}

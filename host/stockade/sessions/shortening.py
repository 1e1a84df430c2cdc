"""Decides what a conversation can do without."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from stockade.base.content import parse_json, text_block, text_of, tool_calls
from stockade_protocol import pb

_RECENT_MESSAGES = 10
_OLD_RESULT_CHARACTERS = 1000
_OUTDATED = "[Left out: this file was read again or changed later.]"


def abridged(text: str, limit: int) -> str:
    """Its start and its end, in about that many characters."""
    if len(text) <= limit:
        return text
    half = max(1, limit // 2 - 30)
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"


def shorter_results(messages: Sequence[pb.Message]) -> list[pb.Message]:
    """Stand-ins for the tool results that are outdated or long. The latest messages are left alone."""
    calls: dict[str, pb.ToolCall] = {}
    results = []
    for index, message in enumerate(messages):
        calls.update((call.id, call) for call in tool_calls(message))
        if message.role == pb.ROLE_TOOL:
            results.append((index, message, _arguments(calls.get(message.tool_call_id))))

    stand_ins, changed, read = [], set(), set()
    for index, message, arguments in reversed(results):
        path, page = str(arguments.get("path")), repr(sorted(arguments.items()))
        text = text_of(message.content)
        outdated = message.tool_name == "read" and (path in changed or page in read)
        short = _OUTDATED if outdated else abridged(text, _OLD_RESULT_CHARACTERS)
        has_image = any(block.HasField("image") for block in message.content)
        if index < len(messages) - _RECENT_MESSAGES and (len(short) < len(text) or has_image):
            stand_in = pb.Message()
            stand_in.CopyFrom(message)
            stand_in.ClearField("content")
            stand_in.content.append(text_block(short + "\n[An image was left out.]" * has_image))
            stand_ins.append(stand_in)
        if not message.is_error and message.tool_name in ("write", "edit"):
            changed.add(path)
        elif not message.is_error and message.tool_name == "read":
            read.add(page)
    return stand_ins


def _arguments(call: pb.ToolCall | None) -> dict[str, Any]:
    with suppress(ValueError):
        if call and isinstance(value := parse_json(call.arguments), dict):
            return value
    return {}

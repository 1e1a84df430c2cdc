"""Answers a server's request for a model call. The server runs any tools itself."""

import json
from collections.abc import Iterator

from stockade_mcp.content import parts_of
from stockade_mcp.peer import Json
from stockade_sdk import Context, Image, types

_STOP_REASONS: dict[str | None, str] = {"length": "maxTokens", "tool_use": "toolUse"}
# The host's model call has no setting for these, so the model is told in words.
_CHOICES = {"required": "Answer by calling at least one tool.", "none": "Answer without calling a tool."}


async def sample(params: Json, ctx: Context) -> Json:
    choice = (params.get("toolChoice") or {}).get("mode") if params.get("tools") else None
    tools = [
        types.ToolSpec(each["name"], each.get("description") or "", each["inputSchema"])
        for each in params.get("tools") or ()
    ]
    generation = await ctx.models.generate(
        system="\n\n".join(filter(None, [params.get("systemPrompt"), _CHOICES.get(choice or "")])),
        messages=list(_messages(params["messages"])),
        tools=tools,
        settings=types.ModelCallSettings(
            max_output_tokens=params.get("maxTokens"),
            temperature=params.get("temperature"),
            stop_sequences=params.get("stopSequences") or [],
        ),
    )
    reply, text = generation.message or types.Message(), {"type": "text", "text": generation.text}
    calls = [_use(each.tool_call) for each in reply.content if each.tool_call and choice != "none"]
    reason = _STOP_REASONS.get(generation.stop_reason, "endTurn")
    return {
        "role": "assistant",
        "content": [*[text] * bool(generation.text), *calls] if calls else text,
        "model": reply.model,
        "stopReason": "endTurn" if reason == "toolUse" and not calls else reason,
    }


def _messages(messages: list[Json]) -> Iterator[types.Message]:
    """MCP puts the results of tools in a user's message. The host has a message for each."""
    names: dict[str, str] = {}
    for message in messages:
        said: list[str | Image | types.Content] = []
        for block in message["content"] if isinstance(message["content"], list) else [message["content"]]:
            if block["type"] == "tool_use":
                names[block["id"]] = block["name"]
                call = types.ToolCall(block["id"], block["name"], json.dumps(block.get("input") or {}))
                said.append(types.Content(tool_call=call))
            elif block["type"] == "tool_result":
                yield types.Message(
                    role="tool",
                    content=parts_of(block.get("content")),
                    tool_call_id=block["toolUseId"],
                    tool_name=names[block["toolUseId"]],
                    is_error=block.get("isError") is True,
                )
            else:
                said += parts_of(block)
        if said:
            yield types.Message(role=message["role"], content=said)


def _use(call: types.ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": json.loads(call.arguments or "{}")}

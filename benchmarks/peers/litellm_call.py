"""Imports litellm and makes streamed calls, replaying each tool call's result as an agent would."""

import asyncio
import os
import sys

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["LITELLM_OFFLINE_MODE"] = "true"

import litellm

TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]


async def main() -> None:
    messages = [{"role": "user", "content": "go"}]
    while True:
        stream = await litellm.acompletion(model=sys.argv[1], messages=messages, tools=TOOLS, stream=True)
        deltas = [chunk.choices[0].delta async for chunk in stream if chunk.choices]
        ids = [call.id for delta in deltas for call in delta.tool_calls or () if call.id]
        if not ids:
            return
        call = {"id": ids[0], "type": "function", "function": {"name": "read", "arguments": "{}"}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": ids[0], "content": "hello"})


asyncio.run(main())

"""A provider extension that does what each prompt says."""

import json
import textwrap

from stockade.base.content import text_of
from stockade_protocol import pb

CODE = """
import textwrap
from stockade_sdk.types import Chunk, ModelInfo, ProviderToolResult, ToolCall, Usage

MODELS = [
    ModelInfo(id="one", context_tokens=900_000, input_cost=0.01, output_cost=0.1, cache_read_cost=0.001),
    ModelInfo(id="streamer", require_streaming=True),
    ModelInfo(id="batch", disable_streaming=True),
]
memory = {}

def call(id, name, executed=False, **arguments):
    return Chunk(
        tool_call=ToolCall(id=id, name=name, arguments=json.dumps(arguments), provider_executed=executed)
    )

def result(id, text):
    return Chunk(tool_result=ProviderToolResult(tool_call_id=id, content=text))

async def obey(request, ctx):
    last = request.messages[-1]
    if last.role == "tool":
        yield "Result: " + last.content[0].text
        return
    scope = dict(globals())
    exec("async def reply(request, ctx):\\n" + textwrap.indent(last.content[0].text, "    "), scope)
    async for chunk in scope["reply"](request, ctx):
        yield chunk
"""


def provider(bench, *capabilities, name="acme", extension="wrapper", more=""):
    """A prompt is the body of its generator. After a tool's result, it repeats that."""
    code = f"{CODE}\next.provider({name!r}, models=MODELS)(obey)\n{textwrap.dedent(more)}"
    return bench.extension(extension, code, "provider", *capabilities)


async def run(agent, body):
    return await agent.run(textwrap.dedent(body).strip())


async def value(agent, expression, before=""):
    """What the expression comes to inside the provider."""
    result = await run(agent, f"{textwrap.dedent(before).strip()}\nyield json.dumps({expression})")
    assert result.error is None, result.error
    return json.loads(result.text)


def transcript(agent):
    """The conversation less the prompts: each message's text, and the ids of its calls or result."""
    return [
        (
            text_of(message.content),
            message.tool_call_id or [each.tool_call.id for each in message.content if each.tool_call.id],
        )
        for message in agent.session.messages
        if message.role != pb.ROLE_USER
    ]

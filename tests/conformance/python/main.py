import asyncio
import json
from collections import defaultdict
from typing import Any

from stockade_sdk import Block, Context, Extension, Rewrite, ToolError, types

ext = Extension()
released = defaultdict(asyncio.Event)
collected = []


@ext.tool
async def echo(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


@ext.tool
def fail(message: str):
    raise ToolError(message)


@ext.tool
def big(size: int):
    return "x" * size


@ext.tool
async def wait(key: str, ctx: Context):
    ctx.progress("waiting\n")
    try:
        await released[key].wait()
    except asyncio.CancelledError:
        await ctx.storage.set(key, True)
        raise
    return "released"


@ext.tool
async def release(key: str):
    released[key].set()
    return "ok"


@ext.tool
async def nest(value: Any, ctx: Context):
    return (await ctx.tools.call("echo", {"value": value})).text


@ext.tool
async def confirm(ctx: Context):
    return await ctx.ui.confirm("Go on?")


@ext.tool
async def session(ctx: Context):
    return (await ctx.session.info()).id


@ext.tool
async def refused(ctx: Context):
    return await ctx.settings.get("model")


@ext.tool
async def grow(name: str):
    ext.tool(name=name)(echo)
    await ext.registered()
    return "ok"


@ext.tool
def streamed():
    return "".join(collected)


@ext.on("tool_call", tools=["echo"])
def veto(event, ctx):
    return Block("vetoed") if event.input["value"] == "blocked" else None


@ext.on("context")
def context(event, ctx):
    text = ",".join(message.text for message in event.messages)
    return Rewrite(messages=[*event.messages, types.Message(role="user", content=[types.Content(text=text)])])


@ext.on("turn_start")
async def turn(event, ctx):
    await ctx.storage.set("turn", event.turn_index)


@ext.on("message_update")
def collect(event, ctx):
    collected.append(event.delta.text)


def add_hooks(mark, output, path):
    ext.on("input")(lambda event, ctx: Rewrite(text=event.text + mark))
    ext.on("user_bash")(lambda event, ctx: Rewrite(output=output))
    ext.on("resources_discover")(
        lambda event, ctx: Rewrite(skill_paths=[path]) if event.reason == "conformance" else None
    )


add_hooks("!", "first", "a")
add_hooks("?", "second", "b")


@ext.on("session_start")
def say_goodbye_later(event, ctx):
    ext.disposable(lambda: lambda: ctx.wait(ctx.storage.set("goodbye", True)))

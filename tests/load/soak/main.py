"""The soak's extension. Its two files say what really ran, whatever the host believes."""

import asyncio
import os
from pathlib import Path

from stockade_sdk import Block, Context, Extension

NAME, *GUARDED = ["@words@"]
ext = Extension()
busy = set()


def witness(file, number):
    with Path.home().joinpath(file).open("a") as stream:
        stream.write(f"{number}\n")


@ext.tool(name=NAME)
async def work(number: int, act: str, ctx: Context):
    witness("ran", number)
    busy.add(number)
    try:
        if act == "crash":
            os._exit(9)
        if act == "hold":
            ctx.progress("holding\n")
            await asyncio.Event().wait()
        if act == "store":
            await ctx.storage.set("last", number)
        return f"{NAME} {number}"
    finally:
        busy.discard(number)


@ext.tool(name=f"{NAME}_busy")
async def count():
    return str(len(busy))


@ext.on("tool_call", tools=GUARDED)
async def guard(event, ctx):
    if event.input["act"] == f"crash {NAME}":
        os._exit(9)
    if event.input["act"] == f"block {NAME}":
        return Block("forbidden")
    witness("passed", event.input["number"])

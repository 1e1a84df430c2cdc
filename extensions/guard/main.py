"""Blocks shell commands that destroy work. It catches accidents; the sandbox is what stops an attack.

Its config has two lists of shell-style patterns, matched against each command of a line: `block` adds
to the built-in rules, and `allow` exempts from them.
"""

from guard_judge import objection

from stockade_sdk import Block, Context, Extension, types

ext = Extension()


@ext.on("tool_call", tools=["bash"])
async def check(event: types.ToolCallEvent, ctx: Context) -> Block | None:
    config = await ctx.config.get() or {}
    for key, patterns in config.items():
        is_list = isinstance(patterns, list) and all(isinstance(pattern, str) for pattern in patterns)
        if key not in ("block", "allow") or not is_list:
            return Block(
                f'its config has a bad `{key}`. It takes block and allow, each like ["make clean*"].'
            )
    reason = objection(event.input["command"], ctx.workspace.as_posix(), **config)
    return Block(f"{reason}. If that is really wanted, ask the user to run it.") if reason else None

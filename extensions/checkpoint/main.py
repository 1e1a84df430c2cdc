"""Saves the workspace's files before each turn. `/checkpoints` lists them, and `/restore [N]` goes back.

A fork offers to restore the files as they were there; the config's `on_fork` is ask, always or never.
Restoring needs workspace:write, and first saves a checkpoint, so it can be undone.
"""

import asyncio
import functools
from collections.abc import Sequence

from checkpoint_store import Store

from stockade_sdk import Context, Extension, types

ext = Extension()
store_of = functools.cache(Store)
forked_at: str | None = None


def tree_of(entry: types.Entry) -> str:
    return str(entry.custom.data["tree"]) if entry.custom else ""


def checkpoint_at(entries: Sequence[types.Entry], own: set[str], entry_id: str, before: bool) -> str | None:
    """A turn's checkpoint is stored after its prompt, and before the model's reply."""
    found, reached = None, False
    for entry in entries:
        reached = reached or entry.id == entry_id
        role = entry.message.role if entry.message else None
        if entry.id in own:
            found = tree_of(entry)
        elif reached and role == "assistant" and (before or entry.id != entry_id or not calls_tools(entry)):
            break
    return found if reached else None


def calls_tools(entry: types.Entry) -> bool:
    return entry.message is not None and any(block.tool_call for block in entry.message.content)


async def save(ctx: Context, note: str) -> str:
    tree = await asyncio.to_thread(store_of(ctx.workspace).save)
    saved = await ctx.session.own_entries("checkpoint")
    if not saved or tree_of(saved[-1]) != tree:
        await ctx.session.append_entry("checkpoint", {"tree": tree, "note": note})
    return tree


async def restore(ctx: Context, tree: str, ask: bool) -> None:
    store = store_of(ctx.workspace)
    names = await asyncio.to_thread(store.differences, await asyncio.to_thread(store.save), tree)
    if not names:
        await ctx.ui.notify("The files are already as they were then.")
    elif "workspace:write" not in (await ctx.host.info()).capabilities:
        fix = f"--grant {ctx.name}=workspace:write"
        await ctx.ui.notify(f"Restoring files needs workspace:write. Start stockade with {fix}.", "warning")
    elif not ask or await ctx.ui.confirm("Restore the files as they were then?", summary(names)):
        await save(ctx, "before a restore")
        await asyncio.to_thread(store.restore, tree)
        await ctx.ui.notify(f"Restored {summary(names)}. /checkpoints has them as they were just now.")


def summary(names: Sequence[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")


@ext.on("project_start")
async def prepare(event: types.ProjectStartEvent, ctx: Context) -> None:
    """The first snapshot of a large project is slow, so it begins before the first prompt."""
    asyncio.get_running_loop().run_in_executor(None, store_of(ctx.workspace).forget_old)


@ext.on("turn_start")
async def before_turn(event: types.TurnStartEvent, ctx: Context) -> None:
    await save(ctx, f"before turn {event.turn_index + 1} of a run" if event.turn_index else "before a prompt")


@ext.command("checkpoints")
async def checkpoints(command: types.CommandInvocation, ctx: Context) -> None:
    """List this session's checkpoints"""
    store, lines = store_of(ctx.workspace), []
    now = await asyncio.to_thread(store.save)
    for number, entry in list(enumerate(await ctx.session.own_entries("checkpoint"), 1))[-20:]:
        names = await asyncio.to_thread(store.differences, tree_of(entry), now)
        note = entry.custom.data["note"] if entry.custom else ""
        lines.append(f"{number}. {note}: {f'differs in {summary(names)}' if names else 'as now'}")
    await ctx.ui.notify("\n".join(lines) or "There are no checkpoints yet.")


@ext.command("restore")
async def restore_command(command: types.CommandInvocation, ctx: Context) -> None:
    """Restore the files from checkpoint N; by default, the latest that differs from them"""
    trees = [tree_of(entry) for entry in await ctx.session.own_entries("checkpoint")]
    if number := command.arguments.strip():
        chosen = trees[int(number) - 1 : int(number)] if number.isdecimal() and int(number) else []
    else:
        now = await asyncio.to_thread(store_of(ctx.workspace).save)
        chosen = [tree for tree in trees if tree != now]
    if chosen:
        await restore(ctx, chosen[-1], ask=False)
    else:
        await ctx.ui.notify("There is no such checkpoint to restore. /checkpoints lists them.", "warning")


@ext.on("session_before_fork")
async def note_fork(event: types.SessionBeforeForkEvent, ctx: Context) -> None:
    """Nothing is restored yet, since another hook may still block the fork."""
    global forked_at
    own = {entry.id for entry in await ctx.session.own_entries("checkpoint")}
    forked_at = checkpoint_at(await ctx.session.entries(), own, event.entry_id, event.before)


@ext.on("session_start")
async def after_fork(event: types.SessionStartEvent, ctx: Context) -> None:
    global forked_at
    tree, forked_at = forked_at, None
    if tree and event.reason == "fork" and (policy := await ctx.config.get("on_fork")) != "never":
        await restore(ctx, tree, ask=policy != "always")

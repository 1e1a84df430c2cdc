"""For each kind of registration: from an invocation to the extension's function, and back to a reply."""

import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from stockade_protocol import pb
from stockade_sdk import _hooks, _schema, types
from stockade_sdk._codec import decode, fill, from_json, to_json, well_formed
from stockade_sdk._context import Context
from stockade_sdk._errors import ToolError, nearest
from stockade_sdk._threads import asynchronous

Function = Callable[..., Any]
Handler = Callable[[pb.Invocation, Context, list[types.Message]], Awaitable[pb.Reply]]
"""Takes the history that came with the invocation, if it was an event that has one."""


def name_of(function: Function) -> str:
    return getattr(function, "__name__", type(function).__name__)


def taking(function: Function, *offered: str) -> Callable[..., Awaitable[Any]]:
    """The function, which may leave off the last of the parameters that it is offered."""
    signature, run = inspect.signature(function), asynchronous(function)
    for count in range(len(offered), -1, -1):
        try:
            signature.bind(*offered[:count])
        except TypeError:
            continue
        break
    else:
        raise TypeError(f"{name_of(function)}{signature} must take ({', '.join(offered)}).")
    return lambda *values: run(*values[:count])


def tool(function: Function, schema: Mapping[str, Any] | None) -> tuple[Handler, dict[str, Any]]:
    """The handler, and the parts of a ToolSpec that come from the function."""
    description, notes = _schema.read_docstring(function)
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    contexts = [
        each.name
        for each in parameters
        if each.annotation is Context or (each.name == "ctx" and each.annotation is each.empty)
    ]
    if schema is None:
        named = [each for each in parameters if each.name not in contexts]
        if odd := [
            str(each) for each in named if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        ]:
            raise TypeError(f"{odd[0]} has no name in a schema. Use named parameters, or give input_schema.")
        arguments = _schema.arguments(named, notes)
    else:
        arguments = _schema.Arguments(dict(schema), json.loads)
    run = asynchronous(function)

    async def handle(invocation: pb.Invocation, ctx: Context, history: object) -> pb.Reply:
        given = arguments.parse(invocation.tool.input.text or "{}")
        reply = pb.Reply()
        fill(reply.tool, _tool_result(await run(**given | dict.fromkeys(contexts, ctx))))
        return reply

    return handle, {"name": name_of(function), "description": description, "input_schema": arguments.schema}


def _tool_result(value: object) -> Mapping[str, Any]:
    if isinstance(value, types.ToolResult):
        return vars(value)
    if isinstance(value, _hooks.Block | _hooks.Rewrite):
        raise TypeError(f"Only a hook returns {type(value).__name__}. A tool refuses by raising ToolError.")
    items = value if isinstance(value, list | tuple) else [value]
    if (
        value is None
        or isinstance(value, str)
        or any(isinstance(i, types.Image | types.Content) for i in items)
    ):
        return {"content": value}
    return {"content": to_json(value)}


def hook(function: Function, name: str) -> Handler:
    run = taking(function, "event", "ctx")

    async def handle(invocation: pb.Invocation, ctx: Context, history: list[types.Message]) -> pb.Reply:
        result = await run(_hooks.read_event(name, invocation.event, history), ctx)
        if result is None:
            return pb.Reply()
        change = _hooks.write_result(name, invocation.event, history, result)
        return pb.Reply(event=change if change.ListFields() else None)

    return handle


def _nothing(result: object, what: str) -> pb.Reply:
    if result is not None:
        raise TypeError(
            f"{what} returned {type(result).__name__}; expected None. To show something, use ctx.ui.notify."
        )
    return pb.Reply()


def command(function: Function, completer: Function | None) -> Handler:
    run = taking(function, "command", "ctx")
    complete = taking(completer or (lambda: None), "command", "ctx")

    async def handle(invocation: pb.Invocation, ctx: Context, history: object) -> pb.Reply:
        if not invocation.HasField("completion"):
            return _nothing(await run(decode(invocation.command), ctx), "A command")
        items = await complete(decode(invocation.completion), ctx) or ()
        if isinstance(items, str):
            raise TypeError("`complete` returned str; expected a list of str or Completion.")
        values = [types.Completion(item) if isinstance(item, str) else item for item in items]
        return pb.Reply(completion=fill(pb.Completions(), {"items": values}))

    return handle


def shortcut(function: Function) -> Handler:
    run = taking(function, "ctx")

    async def handle(invocation: pb.Invocation, ctx: Context, history: object) -> pb.Reply:
        return _nothing(await run(ctx), "A shortcut")

    return handle


def renderer(function: Function) -> Handler:
    run = taking(function, "render", "ctx")

    async def handle(invocation: pb.Invocation, ctx: Context, history: object) -> pb.Reply:
        drawn = await run(decode(invocation.render), ctx)
        if drawn is None:
            return pb.Reply()
        lines = well_formed(drawn).splitlines() if isinstance(drawn, str) else drawn
        return pb.Reply(render=fill(pb.Rendered(), {"lines": lines}))

    return handle


def bus(function: Function) -> Handler:
    run = taking(function, "message", "ctx")

    async def handle(invocation: pb.Invocation, ctx: Context, history: object) -> pb.Reply:
        return _nothing(await run(decode(invocation.bus), ctx), "A bus subscriber")

    return handle


def component(data: Function | None, actions: Mapping[str, Function]) -> Handler:
    load = taking(data, "ctx") if data else None

    async def handle(invocation: pb.Invocation, ctx: Context, history: object) -> pb.Reply:
        if invocation.HasField("component_action"):
            action = invocation.component_action
            if action.name not in actions:
                raise ToolError(f"There is no action {action.name!r}. {nearest(action.name, actions)}")
            value = await asynchronous(actions[action.name])(ctx, *from_json(action.args))
        else:
            value = await load(ctx) if load else None
        return pb.Reply(component=pb.Json(text=to_json(value)))

    return handle

"""Answers what a server asks of its client. The host decides whether each is allowed."""

import math
from pathlib import Path
from typing import Any

from stockade_mcp.peer import INVALID_PARAMS, METHOD_NOT_FOUND, Json, RpcError
from stockade_mcp.sampling import sample
from stockade_sdk import CapabilityDenied, Context, HostError

# Offered whatever is granted, so that a refusal can name the grant.
CAPABILITIES: Json = {"roots": {}, "sampling": {"tools": {}}, "elicitation": {"form": {}, "url": {}}}
_SKIP, _DONE = "(leave empty)", "(done)"


class _Dismissed(Exception):
    """The user closed a dialog."""


async def answer(method: str, params: Json, ctx: Context) -> Json:
    match method:
        case "ping":
            return {}
        case "roots/list":
            return {"roots": [{"uri": path.as_uri(), "name": path.name} for path in await _roots(ctx)]}
        case "sampling/createMessage":
            return await sample(params, ctx)
        case "elicitation/create":
            try:
                return await _elicit(params, ctx)
            except _Dismissed:
                return {"action": "cancel"}
    raise RpcError(f"stockade does not support {method}.", METHOD_NOT_FOUND)


async def _roots(ctx: Context) -> list[Path]:
    """A change to these grants restarts the sandbox, so the list never changes."""
    held = (await ctx.host.info()).capabilities
    paths = [ctx.workspace for each in held if each.startswith("workspace:")]
    paths += [Path(each.split(":", 2)[2]) for each in held if each.startswith("fs:")]
    return list(dict.fromkeys(paths))


async def _visit(params: Json, ctx: Context) -> Json:
    """The user does something on a site, out of the sight of the agent and its model."""
    url, agree, done = str(params["url"]), "Go to its page", "I have finished there"
    if _given(await ctx.ui.select(str(params.get("message", "")), [agree, "Decline"])) != agree:
        return {"action": "decline"}
    try:
        # The host shows the whole address, and asks before it opens it.
        if not await ctx.host.open_url(url):
            return {"action": "decline"}
    except CapabilityDenied:
        raise
    except HostError as error:
        if "is not installed" not in str(error):
            raise
        await ctx.ui.notify(f"There is no browser to open here. The address is {url}")
    # The server may not be ready to be asked again until the user is done.
    return {"action": "accept" if _given(await ctx.ui.select(url, [done, "Cancel"])) == done else "cancel"}


async def _elicit(params: Json, ctx: Context) -> Json:
    if params.get("mode") == "url":
        return await _visit(params, ctx)
    if params.get("mode", "form") != "form":
        raise RpcError(f"stockade does not support elicitation in {params['mode']} mode.", INVALID_PARAMS)
    schema = params.get("requestedSchema") or {}
    fields, required = schema.get("properties") or {}, schema.get("required") or ()
    agree = "Answer" if fields else "Accept"
    if _given(await ctx.ui.select(str(params.get("message", "")), [agree, "Decline"])) != agree:
        return {"action": "decline"}
    values = {name: await _field(name, field, name in required, ctx) for name, field in fields.items()}
    return {"action": "accept", "content": {key: value for key, value in values.items() if value is not None}}


async def _field(name: str, field: Json, required: bool, ctx: Context) -> Any:
    title = ": ".join(str(each) for each in (field.get("title") or name, field.get("description")) if each)
    if field.get("type") == "array":
        left, most = _options(field.get("items") or {}), field.get("maxItems", math.inf)
        chosen: list[Any] = []
        while left and len(chosen) < most:
            done = [_DONE] * (len(chosen) >= field.get("minItems", 0) or not (required or chosen))
            if (label := _given(await ctx.ui.select(title, [*left, *done]))) not in left:
                break
            chosen.append(left.pop(label))
        return chosen if chosen or required else None
    if options := _options(field):
        labels = sorted(options, key=lambda label: options[label] != field.get("default"))
        return options.get(_given(await ctx.ui.select(title, [*labels, *[_SKIP] * (not required)])))
    text, problem = str(field.get("default", "")), ""
    while True:
        text = _given(await ctx.ui.input(f"{title}{problem}", text))
        try:
            return _typed(text, field) if text or required else None
        except ValueError as error:
            problem = f" ({error})"


def _options(field: Json) -> dict[str, Any]:
    """By label."""
    if field.get("type") == "boolean":
        return {"Yes": True, "No": False}
    if titled := field.get("oneOf") or field.get("anyOf"):
        return {str(each.get("title") or each["const"]): each["const"] for each in titled}
    values = field.get("enum") or ()
    return dict(zip(map(str, field.get("enumNames") or values), values, strict=True))


def _typed(text: str, field: Json) -> str | float:
    kind = field.get("type")
    if kind not in ("number", "integer"):
        _within(len(text), field.get("minLength"), field.get("maxLength"), " characters")
        return text
    try:
        number = int(text) if kind == "integer" else float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError("give a whole number" if kind == "integer" else "give a number")
    _within(number, field.get("minimum"), field.get("maximum"), "")
    return number


def _within(value: float, least: float | None, most: float | None, unit: str) -> None:
    if least is not None and value < least:
        raise ValueError(f"at least {least}{unit}")
    if most is not None and value > most:
        raise ValueError(f"at most {most}{unit}")


def _given(text: str | None) -> str:
    if text is None:
        raise _Dismissed
    return text

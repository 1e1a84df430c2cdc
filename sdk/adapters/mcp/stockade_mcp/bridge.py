"""Keeps the extension's tools and commands in step with the server's tools, resources and prompts."""

import asyncio
import contextlib
import json
import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from stockade_mcp import asked, headers, late
from stockade_mcp.content import describe, parts_of, tool_result, valid_names
from stockade_mcp.peer import Ended, Json, RpcError, give_up, log
from stockade_mcp.session import Session
from stockade_sdk import Context, Extension, HostError, Image, ToolResult, types

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")
# The host refuses a larger registration, and with it the whole server.
_MAX_SPEC_BYTES = 200_000
_MAX_INSTRUCTIONS = 8000


class Bridge:
    def __init__(self, ext: Extension, config: Json) -> None:
        self._ext, self._config = ext, config
        self._offered: dict[str, dict[str, tuple[Json, object]]] = {"tools": {}, "prompts": {}}
        self._stale: set[str] = set()
        self._refreshing = asyncio.Lock()
        self._calls: list[Context] = []
        self._instructions = ""
        self._started = False
        self._session = Session(config["version"], self._answer, self._notified)

    async def start(self, ctx: Context) -> None:
        self._ctx = ctx
        try:
            server = await self._connect(partial(_fill, {**os.environ, "workspace": str(ctx.workspace)}))
            self._peer = self._session.peer
            self._ext.disposable(lambda: self._session.transport.close)
            self._take_up(server)
            await self._refresh()
        except RpcError as error:
            problem = f"{error} {late.wanted(ctx.name)}".strip()
            give_up(problem, error.code if isinstance(error, Ended) else 1)

    async def _connect(self, fill: Callable[[str], str]) -> Json:
        config, ctx = self._config, self._ctx
        if config["url"]:
            from stockade_mcp.remote import Remote

            given = {name: fill(text) for name, text in config["headers"].items()}
            return await self._session.start(partial(Remote, ctx.name, fill(config["url"]), given))
        from stockade_mcp.local import LocalServer

        # Not from `ctx.host.info()`: after a call of its own, the host would never let this start lazily.
        held = {each for each in ctx._channel.welcome.capabilities if each.startswith("workspace:")}
        server = LocalServer(config, fill, ctx.workspace if held else None)
        try:
            return await self._session.start(server.connect)
        except Ended:
            if "workspace:write" in held or server.folder == server.own_folder:
                raise
        # It may keep its data in its working folder, and it can only read the workspace.
        log("The server did not start in the workspace, so it is started in its own folder.")
        server.folder = server.own_folder
        return await self._session.start(server.connect)

    def _take_up(self, server: Json) -> None:
        self._instructions = str(server.get("instructions") or "")[:_MAX_INSTRUCTIONS]
        has = server.get("capabilities") or {}
        self._stale |= self._offered.keys() & has.keys()
        if "resources" in has:
            prefix = self._ctx.name[:48]
            self._ext.tool(self._list_resources, name=f"{prefix}_list_resources", input_schema=_takes())
            self._ext.tool(self._read_resource, name=f"{prefix}_read_resource", input_schema=_takes("uri"))
        changing = [kind for kind in self._offered if (has.get(kind) or {}).get("listChanged")]
        if changing and self._session.current:
            self._peer.spawn(self._session.subscribe(changing))
        self._started = True

    async def _answer(self, method: str, params: Json) -> Json:
        # MCP does not say which call a request is for. That call's deadline pauses while the user answers.
        return await asked.answer(method, params, self._calls[-1] if self._calls else self._ctx)

    def _notified(self, method: str, params: Json) -> None:
        kind = method.removeprefix("notifications/").removesuffix("/list_changed")
        if kind in self._offered:
            self._stale.add(kind)
            if self._started:
                self._peer.spawn(self._refresh())
        elif method == "notifications/message":
            data = params.get("data")
            log(f"[{params.get('level')}] {data if isinstance(data, str) else json.dumps(data)}")

    async def _refresh(self) -> None:
        async with self._refreshing:
            while self._stale:
                kind = self._stale.pop()
                listed = await self._peer.listed(f"{kind}/list", kind)
                self._offer(kind, {each["name"]: each for each in listed if _usable(each)})

    def _offer(self, kind: str, listed: Mapping[str, Json]) -> None:
        names, old = valid_names(listed), self._offered[kind]
        new = {names[name]: spec for name, spec in listed.items()}
        if kind == "tools" and new and self._instructions:
            first = next(iter(new))
            new[first] = new[first] | {"guidelines": [self._instructions]}
        for name in [name for name, (spec, _) in old.items() if new.get(name) != spec]:
            self._ext.remove(old.pop(name)[1])
        register = self._tool if kind == "tools" else self._prompt
        for name in [name for name in new if name not in old]:
            try:
                old[name] = new[name], register(name, new[name])
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                log(f"The server's {name} is left out: {error}")

    def _tool(self, name: str, spec: Json) -> object:
        routed = self._session.current and self._config["url"]
        places = headers.marked(spec.get("inputSchema") or {}) if routed else {}
        as_task = (spec.get("execution") or {}).get("taskSupport") == "required" and not self._session.current

        # The context has a name that no argument of the server's would have.
        async def run(_stockade_context: Context, **arguments: Any) -> ToolResult:
            call = {"name": spec["name"], "arguments": arguments, **({"task": {}} if as_task else {})}
            more = headers.of_arguments(places, arguments)
            return tool_result(await self._call("tools/call", call, _stockade_context, more))

        return self._ext.tool(
            run,
            name=name,
            description=str(spec.get("description") or spec.get("title") or ""),
            input_schema={"properties": {}, **(spec.get("inputSchema") or {}), "type": "object"},
            prompt_guidelines=spec.get("guidelines", ()),
        )

    def _prompt(self, name: str, spec: Json) -> object:
        arguments = spec.get("arguments") or []
        names = [each["name"] for each in arguments]

        async def run(command: types.CommandInvocation, ctx: Context) -> None:
            given = {"name": spec["name"], "arguments": _named(command, names)}
            messages = (await self._call("prompts/get", given, ctx)).get("messages") or ()
            texts, images = [], []
            for message in messages:
                for part in parts_of(message.get("content")):
                    if isinstance(part, Image):
                        images.append(part)
                    else:
                        texts.append(f"Assistant: {part}" if message.get("role") == "assistant" else part)
            await ctx.agent.send("\n\n".join(texts), images)

        return self._ext.command(
            name,
            description=str(spec.get("description") or spec.get("title") or ""),
            arguments=[types.CommandArgument(each["name"], bool(each.get("required"))) for each in arguments],
        )(run)

    async def _list_resources(self, ctx: Context) -> str:
        """List this MCP server's resources, and the URI templates for others."""
        found = await self._peer.listed("resources/list", "resources")
        found += await self._peer.listed("resources/templates/list", "resourceTemplates")
        return "\n".join(map(describe, found)) or "It has no resources."

    async def _read_resource(self, ctx: Context, uri: str) -> ToolResult:
        """Read one of this MCP server's resources, by its URI."""
        contents = (await self._call("resources/read", {"uri": uri}, ctx)).get("contents") or ()
        return tool_result({"content": [{"type": "resource", "resource": each} for each in contents]})

    async def _call(self, method: str, params: Json, ctx: Context, more: Json | None = None) -> Json:
        self._calls.append(ctx)
        try:
            result = await self._session.call(
                method,
                params,
                answer=partial(asked.answer, ctx=ctx),
                progress=partial(_show_progress, ctx.progress),
                headers=more or {},
            )
        finally:
            self._calls.remove(ctx)
            if wanted := late.wanted(ctx.name):
                log(wanted)
                with contextlib.suppress(HostError):
                    await ctx.ui.notify(wanted, "warning")
        # If the call changed a list, the model's next turn should see the new one.
        await asyncio.wait([self._peer.spawn(self._refresh())])
        return result


def _fill(variables: Mapping[str, str], text: str) -> str:
    def value(found: re.Match[str]) -> str:
        escaped, name = found.groups()
        if not escaped and name not in variables:
            raise RpcError(f"The variable {name} is not set. It needs secret:{name}@HOST or env:{name}.")
        return found[0][1:] if escaped else variables[name]

    return _VARIABLE.sub(value, text)


def _usable(spec: Json) -> bool:
    usable = isinstance(spec.get("name"), str) and len(json.dumps(spec)) < _MAX_SPEC_BYTES
    if not usable:
        log(f"The server's {str(spec.get('name'))[:100]} is left out: it has no name, or is too large.")
    return usable


def _takes(*names: str) -> Json:
    properties = {name: {"type": "string"} for name in names}
    return {"type": "object", "properties": properties, "required": [*names], "additionalProperties": False}


def _named(command: types.CommandInvocation, names: list[str]) -> dict[str, str]:
    """Words fill the arguments in order, and the last takes what is left."""
    words = list(command.words)
    if len(words) > len(names):
        if not names:
            raise RpcError("This prompt takes no arguments.")
        last = len(names) - 1
        words[last:] = [" ".join(words[last:]) if last else command.arguments]
    return dict(zip(names, words, strict=False))


def _show_progress(show: Callable[[str], None], update: Json) -> None:
    count = "/".join(str(update[key]) for key in ("progress", "total") if update.get(key) is not None)
    show(f"{count} {update.get('message') or ''}".strip() + "\n")

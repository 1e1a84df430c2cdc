"""`Extension`: everything that an extension can offer."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, TypedDict, TypeVar, Unpack, overload

from stockade_protocol import pb
from stockade_sdk import _handlers, _hooks, _provider, types
from stockade_sdk._codec import fill
from stockade_sdk._context import Context
from stockade_sdk._events import Events, Subscribe
from stockade_sdk._registry import Registry

F = TypeVar("F", bound=Callable[..., Any])
_Completions = Iterable[str | types.Completion]


class _ToolOptions(TypedDict, total=False):
    name: str
    description: str
    input_schema: Mapping[str, Any]
    prompt_snippet: str
    prompt_guidelines: Sequence[str]
    sequential: bool
    override: bool
    modes: Sequence[str]
    profiles: Sequence[str]
    exposure: types.Exposure
    inactive: bool
    output_schema: Mapping[str, Any]


class _ComponentOptions(TypedDict, total=False):
    title: str
    no_data_cache: bool
    message_filter: types.MessageFilter
    libraries: Mapping[str, str]


class Extension(Events):
    """Make one in the entry file. Its functions may be async, or plain to run in a thread.

    Each method works at any time, and returns what it was given, which `remove` takes.
    """

    def __init__(self) -> None:
        self._registry = Registry()
        self._clean_ups: list[Callable[[], object]] = []
        self._starts: list[Callable[[Context], Awaitable[object]]] = []

    @overload
    def tool(self, function: F, /, **options: Unpack[_ToolOptions]) -> F: ...
    @overload
    def tool(self, /, **options: Unpack[_ToolOptions]) -> Callable[[F], F]: ...
    def tool(self, function: Any = None, /, **options: Unpack[_ToolOptions]) -> Any:
        """Offers a function to the model. The options are the fields of `types.ToolSpec`.

        The schema comes from the signature, less a `Context` parameter, and the descriptions from the
        docstring and its `Args:` section. With `input_schema`, the arguments arrive as they are.
        """
        if function is None:
            return lambda function: self.tool(function, **options)
        if not callable(function):
            raise TypeError(f"Give a tool's options by keyword, as in @ext.tool(name={function!r}).")
        try:
            handler, derived = _handlers.tool(function, options.get("input_schema"))
        except TypeError as error:
            raise TypeError(f"The tool {_handlers.name_of(function)}: {error}") from None
        spec = {**derived, **options}
        self._add("tool", spec, function, str(spec["name"]), handler)
        return function

    def _subscribe(self, event: str, tools: Sequence[str]) -> Subscribe[Any, Any]:
        spec = _hooks.subscription(event, tools)

        def register(function: F) -> F:
            self._registry.add(pb.Registration(hook=spec), function, "", _handlers.hook(function, event))
            return function

        return register

    @overload
    def command(self, name: F, /) -> F: ...
    @overload
    def command(
        self,
        name: str = "",
        *,
        description: str = "",
        arguments: Sequence[types.CommandArgument] = (),
        complete: Callable[[types.CommandInvocation, Context], _Completions | Awaitable[_Completions]]
        | None = None,
    ) -> Callable[[F], F]: ...
    def command(
        self, name: Any = "", *, description: str = "", arguments: Any = (), complete: Any = None
    ) -> Any:
        """Adds a slash command, which takes `(command, ctx)`. So does `complete`, as the user types."""
        if callable(name):
            return self.command()(name)

        def register(function: F) -> F:
            spec = {
                "name": name or _handlers.name_of(function).replace("_", "-"),
                "description": description or _summary(function),
                "arguments": arguments,
                "completes": complete is not None,
            }
            self._add("command", spec, function, spec["name"], _handlers.command(function, complete))
            return function

        return register

    def shortcut(self, key: str, *, description: str = "") -> Callable[[F], F]:
        """Binds a key, such as alt+p, to a function that takes `(ctx)`."""
        _require_text(key, '@ext.shortcut("alt+p")')

        def register(function: F) -> F:
            spec = {"key": key, "description": description or _summary(function)}
            self._add("shortcut", spec, function, key, _handlers.shortcut(function))
            return function

        return register

    def flag(self, name: str, *, description: str = "", default: str | bool | None = False) -> str:
        """Adds `--name` to the command line: a switch if `default` is a bool. `ctx.host.flag` reads it."""
        takes_value = not isinstance(default, bool)
        spec = {
            "name": name,
            "description": description,
            "takes_value": takes_value,
            "default_value": default,
        }
        self._add("flag", spec, name, name)
        return name

    def mode(self, mode: types.Mode) -> types.Mode:
        """Adds a mode."""
        self._add("mode", mode, mode, getattr(mode, "name", ""))
        return mode

    def profile(self, profile: types.Profile) -> types.Profile:
        """Adds an agent profile."""
        self._add("profile", profile, profile, getattr(profile, "name", ""))
        return profile

    def renderer(self, *, custom_type: str | None = None, tool: str | None = None) -> Callable[[F], F]:
        """Draws this extension's entries of one type, or a tool's calls: `(render, ctx)` returns lines."""
        if (custom_type is None) == (tool is None):
            raise TypeError("A renderer takes either custom_type or tool.")

        def register(function: F) -> F:
            spec = {"custom_type": custom_type, "tool_name": tool}
            name = f"tool {tool}" if custom_type is None else f"type {custom_type}"
            self._add("renderer", spec, function, name, _handlers.renderer(function))
            return function

        return register

    def component(
        self,
        id: str,
        placement: str,
        jsx: str,
        *,
        data: Callable[..., object] | None = None,
        actions: Mapping[str, Callable[..., object]] | None = None,
        **options: Unpack[_ComponentOptions],
    ) -> types.WebComponent:
        """Draws a function in JSX in the web interface. The options are the fields of `types.WebComponent`.

        `data` takes `(ctx)` and gives `props.data`. An action takes `(ctx, *args)`, and answers
        `props.executeExtensionAction(name, ...args)`.
        """
        spec = types.WebComponent(id=id, placement=placement, jsx=jsx, load_data=data is not None)
        handler = _handlers.component(data, actions or {})
        self._add("component", vars(spec) | options, spec, id, handler)
        return spec

    def provider(
        self, name: str, *, models: Sequence[types.ModelInfo], authorities: Sequence[types.HostAuthority] = ()
    ) -> Callable[[F], F]:
        """Offers models. The function takes `(request, ctx)`, and yields text or `types.Chunk`."""
        _require_text(name, '@ext.provider("acme", models=[…])')

        def register(function: F) -> F:
            spec = {"name": name, "models": models, "authorities": authorities}
            self._add("provider", spec, function, name, _provider.answering(function))
            return function

        return register

    def on_bus(self, channel: str) -> Callable[[F], F]:
        """Receives what extensions emit on a channel, in a function that takes `(message, ctx)`."""
        _require_text(channel, '@ext.on_bus("builds")')

        def register(function: F) -> F:
            self._add("bus", {"channel": channel}, function, "", _handlers.bus(function))
            return function

        return register

    def on_start(self, function: F) -> F:
        """Runs a function that takes `(ctx)` before the host counts the extension as started.

        What it registers is there for the first turn. If it raises, the extension does not start.
        """
        self._starts.append(_handlers.taking(function, "ctx"))
        return function

    def disposable(self, set_up: F) -> F:
        """Runs `set_up` now. The function that it returns, plain or async, runs at shutdown, last first."""
        if inspect.iscoroutinefunction(set_up):
            raise TypeError("A set-up runs at once, so it cannot be async. Await in ext.on_start.")
        clean_up = set_up()
        if callable(clean_up):
            self._clean_ups.append(clean_up)
        elif clean_up is not None:
            raise TypeError(f"A set-up returned {type(clean_up).__name__}; expected a function or None.")
        return set_up

    def remove(self, subject: object) -> None:
        """Withdraws every registration of a function, a flag, a mode, a profile or a component."""
        self._registry.remove(subject)

    async def registered(self) -> None:
        """Waits until the host has taken the changes made since start-up, and raises if it refused one."""
        await self._registry.settled()

    def _add(
        self, kind: str, spec: object, subject: object, name: str, handler: _handlers.Handler | None = None
    ) -> None:
        self._registry.add(fill(pb.Registration(), {kind: spec}), subject, name, handler)


def _summary(function: Callable[..., Any]) -> str:
    return (inspect.getdoc(function) or "").partition("\n")[0]


def _require_text(value: object, example: str) -> None:
    if not isinstance(value, str):
        raise TypeError(f"This decorator takes a name, as in {example}.")

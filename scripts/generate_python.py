"""Writes the Python SDK's types, context calls and event signatures."""

import subprocess
import sys
import textwrap
from collections.abc import Iterator

import protocol_model
from generate import HEADER, ROOT, write
from protocol_model import Field, Message, Method, Protocol, snake

SDK = ROOT / "sdk/python/stockade_sdk"

# The SDK shows these as Python's own types.
BUILT_IN = {"Json": "Any", "History": "list[Message]"}
SCALARS = {
    "string": ("str", '""'),
    "bytes": ("bytes", 'b""'),
    "bool": ("bool", "False"),
    "double": ("float", "0.0"),
    "float": ("float", "0.0"),
}
INTEGER = ("int", "0")


def item_type(field: Field, prefix: str) -> str:
    if field.kind == "scalar":
        return SCALARS.get(field.type, INTEGER)[0]
    return BUILT_IN.get(field.type, prefix + field.type)


def is_content(field: Field) -> bool:
    return field.repeated and field.type == "Content"


def given(field: Field, prefix: str = "") -> tuple[str, str]:
    """The type and default of a field that an extension fills in."""
    item = item_type(field, prefix)
    if field.map:
        return f"Mapping[str, {item}] | None", "None"
    if is_content(field):
        return f"{prefix}Contents", "()"
    if field.repeated:
        return f"Sequence[{item}]", "()"
    if field.kind == "scalar" and not (field.optional or field.oneof):
        return item, SCALARS.get(field.type, INTEGER)[1]
    return ("Any" if item == "Any" else f"{item} | None"), "None"


def received(field: Field, prefix: str = "") -> tuple[str, str]:
    """The type and default of a field that an extension reads."""
    item = item_type(field, prefix)
    if field.map:
        return f"dict[str, {item}]", "field(default_factory=dict)"
    if is_content(field):
        return f"Sequence[{item}]", "()"
    if field.repeated:
        return f"list[{item}]", "field(default_factory=list)"
    if field.type == "History":
        return item, "field(default_factory=list)"
    return given(field, prefix)


def in_event(field: Field) -> tuple[str, str]:
    annotation, default = received(field)
    if field.kind == "message" and annotation.endswith(" | None") and not field.needs:
        return field.type, f"field(default_factory=lambda: {field.type}())"
    return annotation, default


def in_change(field: Field) -> tuple[str, str]:
    """None leaves a list as it was, which an empty list does not."""
    annotation, default = given(field)
    return (f"{annotation} | None", "None") if field.repeated else (annotation, default)


def docstring(paragraphs: list[str], depth: int) -> list[str]:
    lines: list[str] = []
    for paragraph in filter(None, paragraphs):
        escaped = paragraph.replace("\\", "\\\\").replace('"', '\\"')
        lines += ["", *textwrap.wrap(escaped, 104 - 4 * depth)]
    if not lines:
        return []
    end = '\n"""' if len(lines) > 2 else '"""'
    return textwrap.indent('"""' + "\n".join(lines[1:]) + end, "    " * depth).splitlines()


def needs_note(*needs: str) -> str:
    return f"Needs {' and '.join(f'`{need}`' for need in needs)}." if any(needs) else ""


def record(message: Message, protocol: Protocol) -> Iterator[str]:
    is_event = any(event.message is message for event in protocol.events)
    is_change = any(event.change is message for event in protocol.events)
    declare = in_event if is_event else in_change if is_change else received
    has_content = not is_change and any(is_content(field) for field in message.fields)
    yield f"class {message.name}({'WithContent' if has_content else 'Record'}):"
    yield from docstring([message.comment], 1) or ([] if message.fields else ["    pass"])
    for field in message.fields:
        yield "    {}: {} = {}".format(field.name, *declare(field))
        yield from docstring([f"{field.comment} {needs_note(field.needs)}".strip()], 1)
    if has_content:
        # Content is given more freely than it is read.
        parameters = (
            f"{field.name}: {'Contents' if is_content(field) else declare(field)[0]} = ..."
            for field in message.fields
        )
        yield f"    if TYPE_CHECKING:\n        def __init__(self, {', '.join(parameters)}) -> None: ..."


def types(protocol: Protocol) -> Iterator[str]:
    names = sorted(protocol.exposed() - BUILT_IN.keys())
    yield '"""The protocol\'s messages, as frozen dataclasses. What is absent is None."""'
    yield "from __future__ import annotations"
    yield "from collections.abc import Mapping, Sequence"
    yield "from dataclasses import field"
    yield "from typing import TYPE_CHECKING, Any, Literal"
    yield "from stockade_sdk._records import Record, WithContent"
    yield f"__all__ = {sorted([*names, 'Contents'])}"
    for name in names:
        if name in protocol.enums:
            yield f"{name} = Literal{list(protocol.enums[name].values)}"
    for name in names:
        if name in protocol.messages:
            yield from record(protocol.messages[name], protocol)
    yield "Contents = str | Image | Sequence[str | Image | Content]"


def call(method: Method) -> Iterator[str]:
    fields, answers = method.request.fields, method.response.fields
    parameters = "".join(", {}: {} = {}".format(field.name, *given(field, "types.")) for field in fields)
    if len(answers) == 1:
        # A service may have a method named `list`.
        answer = received(answers[0], "types.")[0].replace("list[", "builtins.list[")
    else:
        answer = f"types.{method.response.name}" if answers else "None"
    yield f"    async def {snake(method.name)}(self{parameters}) -> {answer}:"
    notes = [f"{field.name}: {field.comment}" for field in fields if field.comment]
    yield from docstring([f"{method.comment} {needs_note(*method.needs)}".strip(), *notes], 2)
    values = ", ".join(f'"{field.name}": {field.name}' for field in fields)
    made = f'await self._call("{method.path}", {{{values}}})'
    yield f'        return cast("{answer}", {made})' if answer != "Any" else f"        return {made}"


def services(protocol: Protocol) -> Iterator[str]:
    yield '"""The context calls."""'
    yield "from __future__ import annotations"
    yield "import builtins"
    yield "from collections.abc import Awaitable, Callable, Mapping, Sequence"
    yield "from typing import Any, cast"
    yield "from stockade_sdk import types"
    yield "class Service:"
    yield "    def __init__(self, call: Callable[[str, dict[str, Any]], Awaitable[Any]]) -> None:"
    yield "        self._call = call"
    for service in protocol.services:
        yield f"class {service.name}(Service):"
        yield from docstring([service.comment], 1)
        for method in service.methods:
            yield from call(method)
    yield "class Services:"
    yield "    async def _call(self, path: str, arguments: dict[str, Any]) -> Any:"
    yield "        raise NotImplementedError"
    for service in protocol.services:
        yield f"    @property\n    def {service.attribute}(self) -> {service.name}:"
        yield from docstring([service.comment], 2)
        yield f"        return {service.name}(self._call)"


def events(protocol: Protocol) -> Iterator[str]:
    yield "# Each overload has a literal of its own, so mypy need not look for overlaps."
    yield '# mypy: disable-error-code="performance-limit"'
    yield '"""The signature of `Extension.on` for each event."""'
    yield "from __future__ import annotations"
    yield "from collections.abc import Awaitable, Callable, Sequence"
    yield "from typing import Any, Literal, TypeVar, overload"
    yield "from stockade_sdk import types"
    yield "from stockade_sdk._context import Context"
    yield "from stockade_sdk._hooks import Block, Rewrite"
    yield 'E = TypeVar("E")\nR = TypeVar("R")'
    yield "Hook = Callable[[E, Context], R | Awaitable[R | None] | None]"
    yield "Subscribe = Callable[[Hook[E, R]], Hook[E, R]]"
    yield "class Events:"
    for event in protocol.events:
        results = ["None"]
        if event.change:
            blocks = [field.effect == "block" for field in event.change.fields]
            results = [
                f"types.{event.change.name}",
                *["Block"] * any(blocks),
                *["Rewrite"] * (not all(blocks)),
            ]
        names_tool = any(field.name == "tool_name" for field in event.message.fields)
        tools = ", *, tools: Sequence[str] = ()" if names_tool else ""
        returns = f"Subscribe[types.{event.message.name}, {' | '.join(results)}]"
        yield f'    @overload\n    def on(self, event: Literal["{event.name}"]{tools}) -> {returns}:'
        yield from docstring([event.message.comment or event.name], 2)
    yield "    def on(self, event: str, *, tools: Sequence[str] = ()) -> Subscribe[Any, Any]:"
    yield '        """Hooks an event. With `tools`, only when it concerns one of those."""'
    yield "        return self._subscribe(event, tools)"
    yield "    def _subscribe(self, event: str, tools: Sequence[str]) -> Subscribe[Any, Any]:"
    yield "        raise NotImplementedError"


def save(name: str, lines: Iterator[str]) -> None:
    text = HEADER + "\n".join(lines) + "\n"
    for action in (["check", "--fix-only", "--select=I,F401,RUF022"], ["format"]):
        command = [sys.executable, "-m", "ruff", *action, "--quiet", f"--stdin-filename={SDK / name}", "-"]
        text = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout
    write(SDK / name, text)


if __name__ == "__main__":
    model = protocol_model.read()
    save("types.py", types(model))
    save("_services.py", services(model))
    save("_events.py", events(model))

"""The extensions of one workbench, in load order."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

from google.protobuf.message import Message

from stockade.base.content import check_plain, to_json
from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.hooks import E, Outcome
from stockade.base.text import did_you_mean
from stockade.base.tool import Call, Tool, ToolError
from stockade.boundary.calls.dispatch import Dispatch, hooks_of, invocation_for, may_see
from stockade.extensions.extension import AroundCall, Extension
from stockade.policy.declarations import kind_of, lacking
from stockade_protocol import pb


class Loaded:
    """What the agent sees of the extensions: their hooks, tools, modes and profiles. Implements `Hooks`."""

    def __init__(self) -> None:
        self.all: list[Extension] = []
        # Wraps each call of a tool or a hook, which is how undo learns what an extension changes.
        self.around_call: AroundCall = lambda extension, handle: nullcontext()

    def named(self, name: str) -> Extension:
        for extension in self.all:
            if extension.name == name:
                return extension
        raise UsageError(
            f"No extension is named {name}.{did_you_mean(name, (each.name for each in self.all))}"
        )

    def registered(self, kind: str) -> Iterator[tuple[Extension, int, Any]]:
        """Each granted registration of a kind, such as `command`, with its extension and id."""
        for extension in self.all:
            for number, spec in extension.registry.granted(kind, extension.grants):
                yield extension, number, spec

    async def emit(
        self,
        event: E,
        handle: str = "",
        *,
        history: Sequence[pb.Message] = (),
        check: Callable[[Outcome[E]], None] | None = None,
        skip: Collection[str] = (),
    ) -> Outcome[E]:
        return await Dispatch(kind_of(event), Outcome(event, history), handle, check).run(self.all, skip)

    async def emit_to(self, extension: Extension, event: Message, handle: str) -> None:
        await Dispatch(kind_of(event), Outcome(event), handle, None).run([extension], ())

    def publish(self, event: Message, handle: str = "") -> None:
        kind = kind_of(event)
        for extension in self.all:
            if not (hooks := hooks_of(extension, kind, event)) or not may_see(extension, kind, event):
                continue
            if extension.attendance:
                extension.attendance.add(event, handle)
            else:
                for hook in hooks:
                    extension.tell(invocation_for(extension, hook, kind, event, handle))

    def listens(self, kind: type[Message], tool_name: str = "") -> bool:
        return any(extension.registry.hooks(kind_of(kind).name, tool_name) for extension in self.all)

    def required_rewriter(self, kind: type[Message]) -> str:
        name, change = kind_of(kind).name, pb.EventResult()
        getattr(change, name).SetInParent()
        for each in self.all:
            if each.attendance and each.registry.hooks(name) and not lacking(change, each.allows):
                return each.name
        return ""

    def tools(self, built_in: Sequence[Tool]) -> dict[str, Tool]:
        tools = {tool.spec.name: tool for tool in built_in}
        for extension, _, registered in self.registered("tool"):
            spec = pb.ToolSpec()
            spec.CopyFrom(registered)
            spec.name = spec.name if spec.override else unclaimed(spec.name, extension.name, tools)
            tools[spec.name] = Tool(
                spec=spec,
                run=partial(_run_tool, extension, registered.name),
                approval="ask" if extension.grants.sensitive else "always",
                extension=extension.name,
            )
        return tools

    def modes(self) -> dict[str, pb.Mode]:
        return self._by_name("mode")

    def profiles(self) -> dict[str, pb.Profile]:
        return self._by_name("profile")

    def _by_name(self, kind: str) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for extension, _, spec in self.registered(kind):
            found[unclaimed(spec.name, extension.name, found)] = spec
        return found


def unclaimed(name: str, extension: str, taken: Collection[str]) -> str:
    """Returns `name`, or, if that is taken, `name` with the extension's name in front."""
    candidate, attempt = name, 1
    while candidate in taken:
        candidate, attempt = f"{extension[:24]}{attempt if attempt > 1 else ''}_{name}"[:64], attempt + 1
    return candidate


async def _run_tool(extension: Extension, name: str, call: Call) -> pb.ToolResult:
    await extension.wake()
    # Find the tool by name, because a new process may have numbered its registrations differently.
    numbers = [
        number for number, spec in extension.registry.granted("tool", extension.grants) if spec.name == name
    ]
    try:
        if not numbers:
            raise ToolError("it no longer offers this tool")
        tool = pb.ToolInvocation(tool_call_id=call.id, input=to_json(call.input))
        invocation = pb.Invocation(registration_id=numbers[0], session=call.handle, tool=tool)
        reply = await extension.invoke(invocation, progress=call.progress)
        if reply.WhichOneof("kind") not in (None, "tool"):
            raise ToolError("what it returned is not a tool's result")
        check_plain(reply.tool.content)
    except Refused:
        raise
    except (StockadeError, ValueError) as error:
        raise ToolError(f"The extension {extension.name} failed: {error}") from None
    return reply.tool

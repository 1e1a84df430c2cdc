"""The tools that an MCP client gets. Its calls take the same way as the model's."""

from collections.abc import AsyncIterator
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError

from stockade.base.content import from_json, text_result, to_json
from stockade.base.events import Event
from stockade.base.text import did_you_mean, inert, one_line
from stockade.base.tool import Tool
from stockade.boundary.calls.tool_call import ToolCall
from stockade.frontends import json_shapes as shapes
from stockade.frontends.mcp.approval import ClientAsker, InputNeeded
from stockade.host import Workbench
from stockade_protocol import pb

# No extension can have this name.
_CALLER = "MCP client"
_PROGRESS_BACKLOG = 256


class Tools:
    def __init__(self, workbench: Workbench, asker: ClientAsker) -> None:
        self._workbench, self._asker = workbench, asker
        self._progress: dict[str, MemoryObjectSendStream[str]] = {}
        self._stirred = anyio.Event()

    def listed(self) -> list[types.Tool]:
        return [
            types.Tool(
                name=name,
                description=inert(tool.spec.description),
                input_schema=from_json(tool.spec.input_schema),
            )
            for name, tool in self._offered().items()
        ]

    def notice(self, event: Event, session_id: str) -> None:
        if not isinstance(event, pb.ToolExecutionUpdateEvent):
            self._stirred.set()
        elif (updates := self._progress.get(event.tool_call_id)) and (
            updates.statistics().current_buffer_used < _PROGRESS_BACKLOG
        ):
            # The client must not see what a hook on the result has yet to redact or withhold.
            reviewed = self._workbench.extensions.listens(pb.ToolResultEvent, event.tool_name)
            updates.send_nowait("" if reviewed else inert(event.text))

    async def changes(self) -> AsyncIterator[None]:
        """Yields whenever the list has become different."""
        known = self._specs()
        while True:
            await self._stirred.wait()
            self._stirred = anyio.Event()
            if (now := self._specs()) != known:
                known = now
                yield

    async def call(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        name, tools = params.name, self._offered()
        if name not in tools and not self._is_withheld(name):
            hint = did_you_mean(name[:80], tools)
            raise MCPError(types.INVALID_PARAMS, f"There is no tool named {one_line(name, 80)}.{hint}")
        with self._asker.answering(context, params) as call_id:
            call = pb.ToolCall(id=call_id, name=name, arguments=to_json(params.arguments or {}).text)
            way = ToolCall(self._workbench.agent, call, tools, caller=_CALLER)
            try:
                await way.admit()
            except InputNeeded as needed:
                put_off = text_result("It waits for approval, and will start again.", is_error=True)
                end = pb.ToolExecutionEndEvent(tool_call_id=call_id, tool_name=name, result=put_off)
                self._workbench.agent.publish(end)
                return needed.result
        sending, updates = anyio.create_memory_object_stream[str](_PROGRESS_BACKLOG)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_report, context, updates)
            self._progress[call_id] = sending
            try:
                result = (await way.finish()).result
            finally:
                self._progress.pop(call_id).close()
        content = shapes.content(result.content)
        return types.CallToolResult.model_validate({"content": content, "isError": result.is_error})

    def _offered(self) -> dict[str, Tool]:
        return {
            name: tool for name, tool in self._workbench.agent.reachable_tools().items() if tool.extension
        }

    def _is_withheld(self, name: str) -> bool:
        """Such a call goes on, to be refused with the reason and audited."""
        tool = self._workbench.agent.all_tools().get(name)
        return bool(tool and tool.extension)

    def _specs(self) -> list[pb.ToolSpec]:
        return [tool.spec for tool in self._offered().values()]


async def _report(context: ServerRequestContext[Any], updates: MemoryObjectReceiveStream[str]) -> None:
    count = 0
    with updates:
        async for text in updates:
            count += 1
            await context.session.report_progress(count, message=text or None)

"""What a provider that wraps another agent does in the conversation, while its reply is under way."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING

from stockade.base.tool import Tool
from stockade.boundary.calls.tool_call import ToolCall
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.agent.agent import Agent


class ProviderTurn:
    """Implements `Turn`."""

    def __init__(
        self,
        agent: "Agent",
        tools: Mapping[str, Tool],
        seconds_for: Callable[[str], float | None],
        keep: Callable[[list[pb.Message]], Awaitable[None]],
    ) -> None:
        self.session_id, self.handle, self.provider = agent.session.id, agent.handle, ""
        self._agent, self._tools, self._seconds_for, self._keep = agent, tools, seconds_for, keep

    async def approve(self, call: pb.ToolCall) -> pb.ToolDecision:
        return await ToolCall(self._agent, call, self._tools, self.provider).decide()

    def show(self, call: pb.ToolCall) -> None:
        ToolCall(self._agent, call, self._tools).announce()

    async def run(self, call: pb.ToolCall) -> pb.ToolResult:
        way = ToolCall(self._agent, call, self._tools, provider=self.provider)
        await way.admit(announced=True)
        return (await way.finish(self._seconds_for(call.name))).result

    async def report(self, call: pb.ToolCall, result: pb.ToolResult) -> None:
        await ToolCall(self._agent, call, self._tools).report(result)

    async def keep(self, messages: list[pb.Message]) -> None:
        await self._keep(messages)

"""What a provider that wraps another agent does in the conversation, while its reply is under way."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING

from stockade.base.tool import Tool
from stockade.boundary.calls.tool_call import ToolCall
from stockade.sessions.conversation import result_for
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.agent.agent import Agent


class ProviderTurn:
    """Lets a provider ask for approval of tool calls, run them and report them, during its reply."""

    def __init__(
        self,
        agent: "Agent",
        tools: Mapping[str, Tool],
        seconds_for: Callable[[str], float | None],
        keep: Callable[[list[pb.Message]], Awaitable[None]],
    ) -> None:
        self.session_id, self.handle, self.provider = agent.session.id, agent.handle, ""
        self._agent, self._tools, self._seconds_for, self._keep = agent, tools, seconds_for, keep
        # The session gets this reply's calls only later, but the provider has already seen their results.
        self._history = list(agent.session.messages)

    async def approve(self, call: pb.ToolCall) -> pb.ToolDecision:
        return await ToolCall(self._agent, call, self._tools, self.provider).decide()

    def show(self, call: pb.ToolCall) -> None:
        ToolCall(self._agent, call, self._tools).announce()

    async def run(self, call: pb.ToolCall) -> pb.ToolResult:
        way = ToolCall(self._agent, call, self._tools, provider=self.provider, history=list(self._history))
        await way.admit(announced=True)
        result = (await way.finish(self._seconds_for(call.name))).result
        made = pb.Message(role=pb.ROLE_ASSISTANT, content=[pb.Content(tool_call=call)])
        self._history += [made, result_for(call, result)]
        return result

    async def report(self, call: pb.ToolCall, result: pb.ToolResult) -> None:
        await ToolCall(self._agent, call, self._tools).report(result)

    async def keep(self, messages: list[pb.Message]) -> None:
        await self._keep(messages)

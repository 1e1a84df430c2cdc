"""Lets extensions draw entries and tool calls, as styled lines."""

from stockade.agent.agent import Agent
from stockade.base.errors import StockadeError
from stockade.base.styling import styled_lines
from stockade.base.text import one_line
from stockade.extensions.extension import Extension
from stockade.extensions.loaded import Loaded
from stockade_protocol import pb

_MAX_LINES = 500


class Renderers:
    """Each method gives None where the front end should draw it in the usual way."""

    def __init__(self, extensions: Loaded) -> None:
        self._extensions = extensions
        self._blamed: set[tuple[str, int]] = set()

    async def entry(
        self, agent: Agent, entry: pb.Entry, *, width: int, expanded: bool = False
    ) -> tuple[str, ...] | None:
        """Only the extension that added a message or an entry is shown it."""
        custom_type = entry.custom.custom_type or entry.message.custom_type
        for extension, number, spec in self._extensions.registered("renderer"):
            if custom_type and (spec.custom_type, extension.name) == (custom_type, entry.extension):
                request = pb.RenderInvocation(width=width, expanded=expanded, entry=entry)
                return await self._draw(agent, extension, number, request)
        return None

    async def tool(
        self,
        agent: Agent,
        name: str,
        input: pb.Json,
        result: pb.ToolResult | None = None,
        *,
        width: int,
        expanded: bool = False,
    ) -> tuple[str, ...] | None:
        """A tool's own extension comes first. Any other needs session:read. Never for an approval."""
        candidates = [each for each in self._extensions.registered("renderer") if each[2].tool_name]
        if not candidates or not (tool := agent.all_tools().get(name)):
            return None
        for extension, number, spec in sorted(candidates, key=lambda each: each[0].name != tool.extension):
            if spec.tool_name == name and (
                extension.name == tool.extension or extension.allows("session:read")
            ):
                request = pb.RenderInvocation(width=width, expanded=expanded, input=input, result=result)
                return await self._draw(agent, extension, number, request)
        return None

    async def _draw(
        self, agent: Agent, extension: Extension, number: int, request: pb.RenderInvocation
    ) -> tuple[str, ...] | None:
        if not extension.running:
            return None
        try:
            reply = await extension.invoke(
                pb.Invocation(registration_id=number, session=agent.handle, render=request)
            )
        except StockadeError as error:
            # Once, because a front end draws the same thing again and again.
            if (extension.name, number) not in self._blamed:
                self._blamed.add((extension.name, number))
                extension.blame(f"its renderer failed: {one_line(str(error), 600)}")
            return None
        return styled_lines(reply.render.lines, _MAX_LINES) if reply.HasField("render") else None

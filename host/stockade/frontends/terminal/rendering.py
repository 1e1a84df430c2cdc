"""Has extensions' renderers draw what is in view. Until one answers, the host's own drawing stands."""

from functools import partial
from typing import Any

from stockade.extensions.extension import Extension
from stockade.features.commands.renderers import Renderers
from stockade.frontends.terminal.blocks import Block, CallBlock, Remark
from stockade.frontends.terminal.desk import Desk
from stockade.frontends.terminal.surfaces import room_beside
from stockade.host import Workbench


class Rendering:
    def __init__(self, desk: Desk, workbench: Workbench, renderers: Renderers) -> None:
        self._desk, self._workbench, self._renderers = desk, workbench, renderers

    def follow(self) -> None:
        view = self._desk.view
        offered = [
            (each, spec)
            for each, _, spec in self._workbench.extensions.registered("renderer")
            if each.running
        ]
        for block in self._desk.viewport.in_view:
            owner = self._owner(block, offered) if offered else None
            finished = isinstance(block, CallBlock) and block.result is not None
            wanted = (owner.name, owner.source.digest, view.width, view.expanded, finished) if owner else None
            if wanted != block.rendered_for:
                block.rendered_for = wanted
                if owner:
                    self._desk.do(partial(self._render, block, owner.name, wanted))
                else:
                    block.rendered = None
                    block.changed()
                    self._desk.redraw()

    def _owner(self, block: Block, offered: list[tuple[Extension, Any]]) -> Extension | None:
        """The extension that `Renderers` will ask, whose name goes on the lines."""
        if isinstance(block, Remark) and block.entry:
            return next((each for each, _ in offered if each.name == block.entry.extension), None)
        if not isinstance(block, CallBlock) or block.extension:
            return None
        named = [each for each, spec in offered if spec.tool_name == block.name]
        if not named or not (tool := self._workbench.agent.all_tools().get(block.name)):
            return None
        own = [each for each in named if each.name == tool.extension]
        return next(iter(own or [each for each in named if each.allows("session:read")]), None)

    async def _render(self, block: Block, name: str, wanted: object, _: object) -> None:
        view, agent = self._desk.view, self._workbench.agent
        width = room_beside(name, view.width)
        if isinstance(block, CallBlock):
            lines = await self._renderers.tool(
                agent, block.name, block.input, block.result, width=width, expanded=view.expanded
            )
        else:
            assert isinstance(block, Remark)
            assert block.entry
            lines = await self._renderers.entry(agent, block.entry, width=width, expanded=view.expanded)
        if block.rendered_for == wanted:
            block.rendered = None if lines is None else (name, lines)
            block.changed()

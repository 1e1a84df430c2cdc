"""The JSX components that extensions offer to the web interface."""

from collections.abc import Callable
from typing import Any

from stockade.agent.agents import Agents
from stockade.agent.environment import Feature
from stockade.base.content import from_json, to_json
from stockade.base.errors import UsageError
from stockade.base.text import one_line
from stockade.extensions.loaded import Loaded
from stockade_protocol import pb


class Components(Feature):
    def __init__(self, extensions: Loaded, agents: Agents, drawn: bool) -> None:
        self._extensions, self._agents = extensions, agents
        self.drawn = drawn  # whether the front end can show them
        # Takes the extension's name, and a component's id or nothing.
        self.on_refresh: Callable[[str, str], None] = lambda _extension, _component: None

    def offered(self) -> dict[str, list[pb.WebComponent]]:
        """By extension, in load order. A revoked grant takes them away at once."""
        found: dict[str, list[pb.WebComponent]] = {}
        for extension, _, spec in self._extensions.registered("component"):
            if extension.running:
                found.setdefault(extension.name, []).append(spec)
        return found

    async def data(self, extension: str, component: str) -> Any:
        return await self._invoke(extension, component, pb.Invocation(component_data=pb.Empty()))

    async def act(self, extension: str, component: str, action: str, args: list[Any]) -> Any:
        asked = pb.ComponentAction(name=action, args=to_json(args))
        return await self._invoke(extension, component, pb.Invocation(component_action=asked))

    async def _invoke(self, name: str, component: str, invocation: pb.Invocation) -> Any:
        for extension, number, spec in self._extensions.registered("component"):
            if (extension.name, spec.id) == (name, component):
                invocation.registration_id, invocation.session = number, self._agents.lead.handle
                reply = await extension.invoke(invocation)
                try:
                    return from_json(reply.component)
                except ValueError as error:
                    raise UsageError(f"{name} answered {component} with invalid JSON: {error}") from None
        raise UsageError(f"{one_line(name)} has no component named {one_line(component)}.")

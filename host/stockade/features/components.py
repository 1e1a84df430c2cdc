"""The JSX components that extensions offer to the web interface."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import anyio

from stockade.agent.agents import Agents
from stockade.agent.environment import Feature
from stockade.base.content import from_json, to_json
from stockade.base.errors import UsageError
from stockade.base.text import one_line
from stockade.extensions.extension import Extension
from stockade.extensions.loaded import Loaded
from stockade_protocol import pb


class Components(Feature):
    def __init__(self, extensions: Loaded, agents: Agents, drawn: bool) -> None:
        self._extensions, self._agents = extensions, agents
        self._rows = defaultdict[str, anyio.Lock](anyio.Lock)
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

    async def data(self, extension: str, component: str, session_id: str = "") -> Any:
        """`session_id` names the session in whose row of a list it is drawn, if that is not the lead."""
        # A long list asks for every row at once, which would pass the extension's limit on calls in flight.
        async with self._rows[extension] if session_id else nullcontext():
            return await self._invoke(
                extension, component, pb.Invocation(component_data=pb.Empty()), session_id
            )

    async def act(
        self, extension: str, component: str, action: str, args: list[Any], session_id: str = ""
    ) -> Any:
        asked = pb.ComponentAction(name=action, args=to_json(args))
        return await self._invoke(extension, component, pb.Invocation(component_action=asked), session_id)

    async def _invoke(self, name: str, component: str, invocation: pb.Invocation, session_id: str) -> Any:
        for extension, number, spec in self._extensions.registered("component"):
            if (extension.name, spec.id) == (name, component):
                with self._handle(extension, session_id) as invocation.session:
                    invocation.registration_id = number
                    reply = await extension.invoke(invocation)
                try:
                    return from_json(reply.component)
                except ValueError as error:
                    raise UsageError(f"{name} answered {component} with invalid JSON: {error}") from None
        raise UsageError(f"{one_line(name)} has no component named {one_line(component)}.")

    @contextmanager
    def _handle(self, extension: Extension, session_id: str) -> Iterator[str]:
        """Another session goes by its id, which the extension may use only while it holds `tasks`."""
        agents = self._agents
        if session_id in ("", agents.lead.session.id):
            yield agents.lead.handle
            return
        extension.require("tasks")
        was_open = agents.store.info(session_id).id in agents.open
        try:
            yield session_id
        finally:
            extension.handles.discard(session_id)
            # Or every session in the list would stay in memory.
            if (
                not was_open
                and (agent := agents.open.get(session_id))
                and agent.idle
                and agent is not agents.lead
            ):
                agents.close(agent)

"""What the services work with. Only types are imported here, so front ends can name it and start quickly."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from stockade.base.lazy import lazy_module

if TYPE_CHECKING:
    from google.protobuf.message import Message

    from stockade.agent.agents import Agents
    from stockade.agent.environment import Environment
    from stockade.boundary.calls.link import Link
    from stockade.boundary.calls.methods import ContextCall
    from stockade.config.paths import Paths
    from stockade.extensions.extension import Extension
    from stockade.extensions.loaded import Loaded
    from stockade.extensions.loading import Loader
    from stockade.features.record import Features
    from stockade.models import Models
    from stockade.packages.scope import Scope
    from stockade.policy.ceiling import Ceiling
    from stockade.services import caller
    from stockade.sessions.database import Database
else:
    caller = lazy_module("stockade.services.caller")

_OF_A_SESSION = ("session.", "agent.", "todos.", "git.", "files.")


@dataclass(frozen=True, kw_only=True)
class Parts:
    """The parts of a workbench that the services work with."""

    env: Environment
    features: Features
    agents: Agents
    extensions: Loaded
    loader: Loader
    models: Models
    database: Database
    paths: Paths
    ceiling: Ceiling
    project: Scope | None  # the trusted snapshot of the project's .stockade folder

    async def serve(self, extension: Extension, link: Link, call: ContextCall) -> Message | None:
        """Answers a call that the gate has let through."""
        parts = self._holding(extension, call)
        return await caller.service_for(call.name)(
            call.request, caller.Caller(parts, extension, link, call.handle, call.invocation)
        )

    def _holding(self, extension: Extension, call: ContextCall) -> Parts:
        """A project's extension can reach a session that leads one of its tasks. A task's reach no other."""
        tasks = self.features.tasks
        if tasks.open and tasks.project.env is self.env and call.name.startswith(_OF_A_SESSION):
            task = tasks.leading(call.handle.partition(":")[0])
            if task and isinstance(task.bench, Parts):
                extension.require("tasks")
                return task.bench
        return self

"""Who is making a context call, and what the services may use to answer it."""

import importlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from google.protobuf.message import Message

from stockade.agent.agent import STALE, Agent
from stockade.agent.environment import Environment
from stockade.base.errors import StockadeError
from stockade.boundary.calls.link import Link, Pending
from stockade.boundary.files.files import Files
from stockade.boundary.launch.confinement import granted_paths
from stockade.extensions.extension import Extension
from stockade.features.record import Features
from stockade.services.parts import Parts

Service = Callable[[Any, "Caller"], Awaitable[Message | None]]


@cache
def service_for(name: str) -> Service:
    """Finds the function for a name such as settings.get. It ends in _ where it would hide a built-in."""
    service, function = name.split(".")
    module = importlib.import_module(f"stockade.services.{service}")
    return cast(Service, getattr(module, f"{function}_", None) or getattr(module, function))


@dataclass(frozen=True)
class Caller:
    """The extension behind one context call. Every service function is given one."""

    parts: Parts
    extension: Extension
    link: Link
    handle: str
    invocation: Pending | None  # the one that it says the call is for, if that is still open

    @property
    def env(self) -> Environment:
        return self.parts.env

    @property
    def features(self) -> Features:
        return self.parts.features

    @property
    def name(self) -> str:
        return self.extension.name

    @property
    def agent(self) -> Agent:
        """The agent of the session that the handle names."""
        agents = self.parts.agents
        session_id, colon, _ = self.handle.partition(":")
        if not self.handle or self.handle in (agents.lead.handle, agents.lead.session.id):
            return agents.lead
        if self.handle not in self.extension.handles:
            self.extension.require("tasks")
        if not colon:
            return agents.get(session_id)
        agent = agents.open.get(session_id)
        if not agent or agent.handle != self.handle:
            raise StockadeError(STALE)
        return agent

    @property
    def files(self) -> Files:
        """The files that the caller's own grants reach."""
        workspace, grants = self.env.workspace, self.extension.grants
        read, write = (granted_paths(grants, workspace.root, access) for access in ("read", "write"))
        return workspace.files_for(read, write)

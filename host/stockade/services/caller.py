"""Who is making a context call."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from stockade.agent.agent import Agent
from stockade.base.errors import StockadeError
from stockade.boundary.calls.link import Link, Pending
from stockade.boundary.files.files import Files
from stockade.boundary.launch.confinement import granted_paths
from stockade.extensions.extension import Extension

if TYPE_CHECKING:
    from stockade.host import Host


@dataclass(frozen=True)
class Caller:
    host: "Host"
    extension: Extension
    link: Link
    handle: str
    invocation: Pending | None  # the one that it says the call is for, if that is still open

    @property
    def name(self) -> str:
        return self.extension.name

    @property
    def agent(self) -> Agent:
        """The agent of the session that the handle names."""
        agents = self.host.agents
        session_id, colon, _ = self.handle.partition(":")
        if not self.handle or self.handle in (agents.current.handle, agents.current.session.id):
            return agents.current
        if self.handle not in self.extension.handles:
            self.extension.require("tasks")
        if not colon:
            return agents.get(session_id)
        agent = agents.open.get(session_id)
        if not agent or agent.handle != self.handle:
            raise StockadeError(
                "This context is stale: its session has ended, or was switched, forked or navigated. "
                "Use the handle that the change returned, or the context of a later event."
            )
        return agent

    @property
    def files(self) -> Files:
        """The files that the caller's own grants reach."""
        workspace, grants = self.host.env.workspace, self.extension.grants
        read, write = (granted_paths(grants, workspace.root, access) for access in ("read", "write"))
        return workspace.files_for(read, write)

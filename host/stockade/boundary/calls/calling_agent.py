"""What a tool call needs of the agent that it is made for."""

from collections.abc import Callable, Collection
from typing import Protocol

from stockade.base.events import Event
from stockade.base.hooks import E, Hooks, Outcome
from stockade.base.settings import Autonomy
from stockade.base.tool import Tool
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.consent.approvals import Approvals
from stockade.boundary.secrets import Secrets
from stockade_protocol import pb


class Truncator(Protocol):
    def truncate(self, text: str) -> str: ...


class CallEnvironment(Protocol):
    @property
    def secrets(self) -> Secrets: ...
    @property
    def approvals(self) -> Approvals: ...
    @property
    def hooks(self) -> Hooks: ...
    @property
    def audit(self) -> AuditLog: ...
    @property
    def overflow(self) -> Truncator: ...


class CallingAgent(Protocol):
    handle: str

    @property
    def env(self) -> CallEnvironment: ...
    @property
    def session_id(self) -> str: ...
    @property
    def top_session_id(self) -> str: ...
    @property
    def behaviours(self) -> list[pb.Behaviour]: ...
    @property
    def max_autonomy(self) -> Autonomy | None: ...
    def all_tools(self) -> dict[str, Tool]: ...
    def publish(self, event: Event, to_extensions: bool = True) -> None: ...
    async def before_tool_runs(self, call_id: str, changes_things: bool) -> None: ...
    async def emit(
        self, event: E, *, check: Callable[[Outcome[E]], None] | None = None, skip: Collection[str] = ()
    ) -> Outcome[E]: ...

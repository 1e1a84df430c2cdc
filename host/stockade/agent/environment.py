"""What every agent of one workbench works with."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from anyio.abc import TaskGroup

from stockade.base.errors import StockadeError
from stockade.base.events import EventStream, Notice
from stockade.base.hooks import Hooks
from stockade.base.questions import Asker
from stockade.base.settings import Settings
from stockade.base.tool import Tool
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.consent.approvals import Approvals
from stockade.boundary.files import Workspace
from stockade.boundary.secrets import Secrets
from stockade.models import Model
from stockade.models.names import check_model
from stockade.tools.overflow import Overflow
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.agent.agent import Agent


@dataclass(frozen=True)
class Command:
    """One of the host's own slash commands. Only the user can run it."""

    spec: pb.CommandSpec
    run: Callable[["Agent", str], Awaitable[None]]  # takes what follows the name
    complete: Callable[["Agent", str], Awaitable[Sequence[pb.Completion]]] | None = None


class Feature:
    """A part of the host that is added to the bare loop. It overrides the methods that it needs."""

    async def start(self) -> None:
        """Called once the extensions are ready, before the first session starts."""

    def tools(self, agent: "Agent") -> Sequence[Tool]:
        return ()

    def tools_over(self, agent: "Agent", others: Mapping[str, Tool]) -> Sequence[Tool]:
        """Tools through which the model reaches the others. Another tool of the same name wins."""
        return ()

    def commands(self) -> Sequence[Command]:
        return ()

    def modes(self) -> dict[str, pb.Mode]:
        """Gives every mode. A mode from the user's files wins over an extension's of the same name."""
        return {}

    def profiles(self) -> dict[str, pb.Profile]:
        return {}

    async def expand(self, agent: "Agent", prompt: str) -> str:
        """Rewrites a prompt, after the `input` hooks."""
        return prompt

    async def instructions(self, agent: "Agent") -> str:
        """A section of the system prompt."""
        return ""

    async def before_turn(self, agent: "Agent") -> None:
        """Called before each model call, when no tool call is open. It may change the session."""

    async def context(self, agent: "Agent", messages: list[pb.Message]) -> list[pb.Message]:
        """Changes the messages that one model call sees, before the `context` hooks do."""
        return messages

    async def recover(self, agent: "Agent", error: StockadeError) -> bool:
        """Deals with a failed model call. Gives True if the call is now worth one more try."""
        return False

    async def reset(self, agent: "Agent") -> None:
        """Forgets what it keeps for the agent's session."""

    async def copy(self, from_session_id: str, to_session_id: str) -> None:
        """Copies what it keeps for a session to that session's fork or handoff."""


@dataclass(kw_only=True)
class Environment:
    """What the agents of one workbench share. The loop reaches everything outside itself through this."""

    settings: Settings
    workspace: Workspace
    origin: Path  # the project's folder: the workspace, or in a task the workspace that it came from
    models: Model
    hooks: Hooks
    events: EventStream
    asker: Asker
    approvals: Approvals
    audit: AuditLog
    secrets: Secrets
    overflow: Overflow
    tools: Sequence[Tool]
    tasks: TaskGroup  # owns the runs
    default_model: str
    features: list[Feature] = field(default_factory=list)
    lead: "Agent | None" = None  # the agent of the session that the user is in
    # Counted since the user last did anything. It is kept here so that a new session does not reset it.
    prompts_by_extensions: int = 0
    # Whether all the messages of that kind that wait reach the model together, or one at a time.
    steering_together: bool = True
    follow_ups_together: bool = False

    def notify(self, text: str) -> None:
        """Warns the user."""
        self.events.publish(Notice(text, "warning"))

    def check_model(self, model: str) -> None:
        """Raises UsageError unless an extension may name this model."""
        check_model(model, self.default_model, self.secrets.get)

    def modes(self) -> dict[str, pb.Mode]:
        """The user's own win over an extension's of the same name."""
        return self.hooks.modes() | {
            name: mode for each in self.features for name, mode in each.modes().items()
        }

    def profiles(self) -> dict[str, pb.Profile]:
        own = {name: profile for each in self.features for name, profile in each.profiles().items()}
        return self.hooks.profiles() | own

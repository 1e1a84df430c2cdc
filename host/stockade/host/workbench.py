"""What a front end drives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stockade.services.parts import Parts
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.agent.agent import Agent
    from stockade.agent.prompts import Prompt
    from stockade.boundary.launch.launcher import Launcher
    from stockade.boundary.launch.shell import Shell
    from stockade.boundary.network.ports import ServedPort
    from stockade.extensions.controls import ExtensionControls
    from stockade.features.commands import ShellResult
    from stockade.features.jobs import JobSummary
    from stockade.host.options import Options
    from stockade.host.shared import Host


@dataclass(frozen=True, kw_only=True)
class Workbench(Parts):
    """One workspace and all that runs in it: a lead session, its sub-agents, and extensions' sessions.

    It has its own sandbox, proxy, approvals and extension processes. A process is never shared with another
    workbench, because its workspace is fixed when it is launched.
    """

    host: Host
    options: Options
    launcher: Launcher
    shell: Shell
    controls: ExtensionControls

    @property
    def agent(self) -> Agent:
        """The agent of the lead session, which is the one that the user is in."""
        return self.agents.lead

    @property
    def jobs(self) -> list[JobSummary]:
        """What commands left running, and the last few such jobs that ended. `features.jobs` acts on them."""
        return self.features.jobs.listed()

    @property
    def ports(self) -> list[ServedPort]:
        """The ports on which the sandbox listens, each with its address if the user has opened it."""
        return self.features.jobs.ports()

    async def enter(
        self,
        text: str,
        images: Sequence[pb.Image] = (),
        delivery: pb.Delivery = pb.DELIVERY_UNSPECIFIED,
        *,
        attached: str = "",
        literal: bool = False,
    ) -> Prompt | ShellResult | None:
        """Runs a command to its end, or queues a prompt, in the lead session. See `Commands.enter`."""
        commands = self.features.commands
        return await commands.enter(self.agent, text, images, delivery, attached=attached, literal=literal)

    def interrupt(self) -> None:
        """Stops the user's commands and the lead session's run. Waiting prompts go back to the user."""
        self.features.commands.interrupt()
        self.agent.interrupt()

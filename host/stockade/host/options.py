"""What a front end asks for when it opens a workbench."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stockade.base.settings import Autonomy, RunnerName, Settings
from stockade.packages.source import Source
from stockade.policy.capabilities import Grants


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the command line can say. What is None comes from the settings."""

    workspace: Path = field(default_factory=Path.cwd)
    model: str | None = None
    extensions: Sequence[str] = ()
    grants: Sequence[str] = ()
    runner: RunnerName | None = None
    autonomy: Autonomy | None = None
    allow: Sequence[str] = ()
    accept_unprotected_workspace: bool = False
    continue_last: bool = False
    session: str | None = None
    flags: Sequence[str] = ()  # the words that the host does not know, which extensions may
    trust_project: bool | None = None  # for this run, whatever is remembered
    only: Sequence[tuple[Source, Grants]] | None = None  # in place of every extension that would load
    front_end: str = "library"

    def override(self, settings: Settings) -> Settings:
        """Gives the settings with these options in place of their values."""
        approval = settings.approval.model_copy(update={"autonomy": self.autonomy} if self.autonomy else {})
        given: dict[str, Any] = {
            "model": self.model,
            "runner": self.runner,
            "accept_unprotected_workspace": self.accept_unprotected_workspace,
            "approval": approval,
        }
        return settings.model_copy(update={key: value for key, value in given.items() if value})

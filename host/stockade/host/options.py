"""What a front end asks for when it opens a workbench."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stockade.base.settings import Autonomy, RunnerName, Settings
from stockade.packages.source import Source
from stockade.policy.capabilities import Grants

if TYPE_CHECKING:
    from stockade.extensions.siblings import Siblings
    from stockade.features.tasks.running import Tasks
    from stockade.packages.scope import Scope


@dataclass(frozen=True, kw_only=True)
class TaskPlace:
    """What the workbench of a task, or of a session beside the project's, has of the project's workbench."""

    origin: Path  # the project's workspace, to which the task's sessions and answers belong
    objects: Path | None  # the project's git objects, which a task's sandboxes may read
    project: "Scope | None"  # the project's .stockade as the user trusted it, never the task's own copy
    siblings: "Siblings"
    tasks: "Tasks"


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
    trial_variables: Mapping[str, str] | None = None  # makes it a trial, whose extensions are given these
    front_end: str = "library"
    worktree: str | None = None  # the task to run in, which is made if there is none of that name
    task: TaskPlace | None = None  # set by the host, for each workbench but the project's own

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

"""The one table of runners. Settings, the team's policy, the command line and the launcher all read it."""

from typing import TYPE_CHECKING, Literal

# What a kind of runner can do on any machine: run this machine's programs or an image's, open
# pseudo-terminals, note the paths that a launch reaches for, and mount the workspace. A runner that cannot
# mount it works elsewhere, so it is used only when it is named.
Trait = Literal["local programs", "images", "terminals", "notes", "workspace"]

# In order of preference. Each name is also that of the module in `stockade_runner` that creates the runner.
RUNNERS: dict[str, set[Trait]] = {
    "bwrap": {"local programs", "terminals", "notes", "workspace"},
    "landlock": {"local programs", "notes", "workspace"},
    "docker": {"images", "terminals", "workspace"},
    "kubernetes": {"images"},
}

if TYPE_CHECKING:
    RunnerKind = str
    RunnerName = str
else:
    RunnerKind, RunnerName = Literal[*RUNNERS], Literal["auto", *RUNNERS]

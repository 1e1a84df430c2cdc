"""What the workbenches of one project know of each other's extensions."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stockade.extensions.extension import Extension
    from stockade.extensions.loading import Loader


@dataclass
class Siblings:
    """The loaders of a project's workbenches, and what the user has decided in any of them for this run.

    Each workbench has processes of its own, but the user thinks of one extension, and is asked once about it.
    """

    loaders: list["Loader"] = field(default_factory=list)  # the project's own comes first
    # By source: whether the user has switched it on or off, whatever the settings said at the start.
    switched: dict[str, bool] = field(default_factory=dict)
    # The sources for which the user has turned down a grant that a refusal offered.
    declined: set[str] = field(default_factory=set)

    @property
    def any_off(self) -> bool:
        return not all(self.switched.values())

    def is_off(self, source_id: str) -> bool:
        return not self.switched.get(source_id, True)

    def extensions(self, source_id: str) -> list["Extension"]:
        """The source's extension in each workbench that has loaded it."""
        return [each for loader in self.loaders for each in loader.loaded.all if each.source.id == source_id]

"""What the user has opened among one project's secret files."""

import os
from pathlib import Path

from stockade.base.settings import ProjectSettings
from stockade.policy import env_files
from stockade.policy.bound_values import BoundValue


class Openings:
    """The files that the user has revealed, and the values that they have bound to hosts.

    A name here is never followed through a link, because a sandbox could point one at another secret.
    After changing `revealed` or `bound`, have the surveyor forget its answers.
    """

    def __init__(self, root: Path, settings: ProjectSettings) -> None:
        self._root = root
        self.revealed = frozenset(map(self.path_of, settings.reveal))
        self.bound = tuple(map(BoundValue.parse, settings.bind))
        self._values: dict[tuple[Path, str], str] = {}

    def path_of(self, name: str) -> Path:
        return Path(os.path.normpath(self._root / name))

    def stand_in(self, path: Path, text: str) -> str | None:
        """The stand-in for one of the user's secret files. It also notes the file's bound values."""
        bound = [each for each in self.bound if self.path_of(each.file) == path]
        values = (env_files.assignments(text) or {}) if bound else {}
        for each in bound:
            self._values[path, each.secret.name] = values.get(each.secret.name, "")
        shown = {each.secret.name: each.placeholder for each in bound if self.value_of(each)}
        return env_files.stand_in(text, shown)

    def value_of(self, bound: BoundValue) -> str | None:
        """The value as the last survey read it, if there is one that a header can carry."""
        value = self._values.get((self.path_of(bound.file), bound.secret.name), "")
        return value if value and value.isprintable() else None

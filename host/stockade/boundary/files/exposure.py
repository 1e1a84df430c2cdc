"""The folders that sandboxes can write.

The host never follows a symlink in these folders, because sandboxed code could have made it.
"""

import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from stockade.base.errors import Refused
from stockade.base.text import one_line
from stockade.config.paths import Paths
from stockade_runner import scratch_folder

_MAX_LINKS = 40


@dataclass(frozen=True)
class Exposure:
    """A fixed set of folders that sandboxes can write."""

    folders: frozenset[Path] = frozenset()

    @classmethod
    def of(cls, paths: Paths) -> "Exposure":
        """Where sandboxes have their home and temporary folders."""
        return cls().including([paths.state, paths.cache, Path(scratch_folder())])

    def including(self, folders: Iterable[Path]) -> "Exposure":
        return Exposure(self.folders.union(map(Exposure().resolve, folders)))

    def covers(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.folders))

    def resolve(self, path: Path) -> Path:
        """The real path. Raises Refused for a link in one of the folders, which is never followed.

        One walk does both, because a link can be swapped in between a check and a second look.
        """
        found, names, links = Path(path.anchor), list(path.parts[1:]), 0
        while names:
            step = Path(os.path.normpath(found / names.pop(0)))
            try:
                target = os.readlink(step)
            except OSError:
                found = step
                continue
            if (links := links + 1) > _MAX_LINKS:
                raise Refused(f"{one_line(str(path))} leads through a loop of links. Name a real path.")
            if self.covers(found):
                raise Refused(
                    f"{one_line(str(step))} is a link in a folder that a sandbox can write, so it is not "
                    "followed. Name the real path instead."
                )
            names[:0] = Path(target).parts
        return found


class WritableFolders:
    """The folders that any sandbox of one host has been given to write. The set only grows."""

    def __init__(self, paths: Paths) -> None:
        self.now = Exposure.of(paths)
        self._growing = threading.Lock()

    def resolve(self, path: Path) -> Path:
        return self.now.resolve(path.absolute())

    def admit(self, read: Sequence[Path], write: Sequence[Path]) -> tuple[tuple[Path, ...], tuple[Path, ...]]:
        """Gives the real paths and adds `write`. Raises Refused for a path that a sandbox could redirect."""
        with self._growing:
            grown = self.now.including(write)
            admitted = tuple(map(grown.resolve, read)), tuple(map(grown.resolve, write))
            self.now = grown
        return admitted

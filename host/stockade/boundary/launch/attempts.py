"""Reads the notes that a runner keeps of the paths which a sandbox reached for."""

import os
import weakref
from pathlib import Path
from typing import NamedTuple


class Attempt(NamedTuple):
    # look, read, write or run. The kind "full", with no path, says that later attempts went unnoted.
    kind: str
    path: Path  # as the process spelled it, made absolute; links are not resolved


class Attempts:
    """The notes of one process. They can still be read after the process and its folder are gone."""

    def __init__(self, file: Path, has_reads: bool) -> None:
        self.file, self.has_reads = file, has_reads
        self._descriptor = os.open(file, os.O_RDONLY | os.O_CREAT | os.O_EXCL, 0o600)
        weakref.finalize(self, os.close, self._descriptor)

    def mark(self) -> int:
        """The present position, for `since`."""
        return os.fstat(self._descriptor).st_size

    def since(self, mark: int = 0, most_bytes: int | None = None) -> list[Attempt]:
        """Each distinct attempt after the mark, in order. With `most_bytes`, only the last ones."""
        size = self.mark()
        start = mark if mark <= size else 0  # The runner starts a full file again.
        cut = most_bytes is not None and size - start > most_bytes
        start = size - most_bytes if most_bytes and cut else start
        notes = dict.fromkeys(os.pread(self._descriptor, size - start, start).split(b"\0")[cut:-1])
        parts = (os.fsdecode(note).partition(" ") for note in notes)
        return [Attempt(kind, Path(path)) for kind, _, path in parts]

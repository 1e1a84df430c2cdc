"""Notices what a runner did not prevent: a protected thing that appears or changes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from stockade.base.text import one_line
from stockade.boundary.files.protection import Protection, outermost, within

_MAX_MEMBERS = 1000


@dataclass(frozen=True)
class Baseline:
    marks: Mapping[Path, object]

    @classmethod
    def of(cls, protection: Protection, writable: Sequence[Path]) -> "Baseline":
        """Blocks."""
        marks: dict[Path, object] = {}
        watched = (path for path in protection.trusted if within(path, writable))
        for path in watched:
            members = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
            for member in (path, *islice(members, _MAX_MEMBERS)):
                with suppress(OSError):
                    status = os.lstat(member)
                    # A folder's own times change with its members, which are named in its place.
                    marks[member] = None if member.is_dir() else (status.st_ino, status.st_ctime_ns)
        marks |= {link: target for link, target in protection.links.items() if within(link, writable)}
        # What the survey could not look into may hold a repository with hooks of its own.
        unseen = [path for path in protection.hidden if within(path, writable) and os.path.isdir(path)]
        marks |= dict.fromkeys(unseen if protection.complete else writable)
        return cls({path: mark for path, mark in marks.items() if os.path.lexists(path)})

    def changed_since(self, earlier: "Baseline") -> tuple[Path, ...]:
        return outermost(
            path
            for path, mark in self.marks.items()
            if path not in earlier.marks or earlier.marks[path] != mark
        )


def warning(changed: Iterable[Path], root: Path) -> str:
    return (
        f"New or changed, and of a kind that git or stockade would run or trust: {listed(changed, root)}. "
        "If this was not the user's own doing, it needs review before git is run outside the sandbox."
    )


def listed(paths: Iterable[Path], root: Path) -> str:
    names = sorted(one_line(os.path.relpath(path, root)) for path in paths)
    return ", ".join(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "")

"""The one definition of what is hidden and what is frozen. File tools and launches both obey it."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from stockade.boundary.files.automatic import is_automatic
from stockade.boundary.files.credentials import Credentials
from stockade.boundary.files.scan import DEPENDENCIES, is_credential

KERNEL_FOLDERS = (Path("/proc"), Path("/sys"), Path("/dev"))
_IN_DEPENDENCIES = tuple(f"/{name}/" for name in DEPENDENCIES)
_GIT_FILES = ("commondir", "config")

Inode = tuple[int, int]


def within(path: Path, roots: Iterable[Path]) -> bool:
    """For absolute paths. `is_relative_to` says the same, at ten times the cost."""
    parts = path.parts
    return any(parts[: len(root.parts)] == root.parts for root in roots)


def outermost(paths: Iterable[Path]) -> tuple[Path, ...]:
    """The paths that lie inside no other."""
    kept: list[Path] = []
    for path in sorted(set(paths), key=lambda path: path.parts):
        if not within(path, kept[-1:]):
            kept.append(path)
    return tuple(kept)


def is_kernel(path: Path) -> bool:
    return within(path, KERNEL_FOLDERS) and Path("/dev/shm") not in path.parents


def _folded(paths: Iterable[Path]) -> frozenset[str]:
    # Some filesystems ignore letter case, so comparisons always do.
    return frozenset(str(path).casefold() for path in paths)


@dataclass(frozen=True, kw_only=True, eq=False)
class Protection:
    """What one survey found. Paths are real, and some do not exist yet."""

    credentials: Credentials
    # Unreadable and unchangeable. A hidden file with a stand-in shows that text in its place.
    hidden: frozenset[Path]
    stand_ins: Mapping[Path, str]
    hidden_globs: tuple[str, ...]  # The user's own, as regular expressions for a whole path.
    hidden_inodes: frozenset[Inode]
    # The hidden files that the user may reveal, since neither the settings nor their place hides them.
    revealable: frozenset[Path]
    # Source files whose stand-in only masks their keys. The file tools may edit the rest.
    masked: frozenset[Path]
    # These look like credentials, but git holds them or a sandbox wrote them. Each has its time of change.
    ordinary: Mapping[Path, int]
    # Likewise the files that have a credential's usual name, such as .npmrc, and hold no secret.
    harmless: Mapping[Path, int]
    # Read-only. `own_code` is the part that is stockade's installation and cache.
    frozen: frozenset[Path]
    # The frozen paths that did not exist at the survey. Only the next one can say who has made one since.
    absent: frozenset[Path]
    own_code: frozenset[Path]
    # Each frozen, or hidden, path that leads through a link, and where to.
    links: Mapping[Path, Path]
    hidden_links: Mapping[Path, Path]
    git_folders: frozenset[Path]
    configs: frozenset[Path]
    # What could run by itself, whoever made it. See `tampering.py`.
    marks: Mapping[Path, object]
    complete: bool  # False if there were too many folders to look through.

    def hides(self, path: Path) -> bool:
        return is_kernel(path) or any(self.hides_entry(str(step)) for step in (path, *path.parents))

    def hides_entry(self, path: str) -> bool:
        """For a walk, which has already judged the folders above."""
        return path.casefold() in self._hidden or self.looks_secret(path)

    def looks_secret(self, path: str) -> bool:
        """Judges a file as it is now, since the survey may not have covered it, or may be a moment old."""
        if path in self._ordinary or any(folder in path for folder in _IN_DEPENDENCIES):
            return False
        return is_credential(self.credentials, path) and os.path.lexists(path)

    def freezes(self, path: Path) -> bool:
        """Whether a sandbox may not change this path."""
        return bool(self._frozen & _folded((path, *path.parents)))

    def runs_by_itself(self, path: Path) -> bool:
        """Whether a change to this path needs the user's word."""
        return self.freezes(path) or is_automatic(path) or any(path.is_relative_to(at) for at in self.marks)

    def is_hook(self, path: Path) -> bool:
        return path.parent.name == "hooks" and path.parent.parent in self.git_folders

    def belongs_to_git(self, path: Path) -> bool:
        """Whether it is in a git directory, or would make one. Only git needs to write there."""
        steps, name = (path, *path.parents), path.name.casefold()
        return (
            any(step.name.casefold() == ".git" for step in steps)
            or bool(_folded(self.git_folders) & _folded(steps))
            or path.name == "HEAD"
            or (name == "head" and any(os.path.isfile(path.with_name(other)) for other in _GIT_FILES))
            or (name in _GIT_FILES and os.path.isfile(path.with_name("HEAD")))
        )

    @cached_property
    def _ordinary(self) -> frozenset[str]:
        return frozenset(map(str, (*self.ordinary, *self.configs)))

    @cached_property
    def _hidden(self) -> frozenset[str]:
        return _folded(self.hidden)

    @cached_property
    def _frozen(self) -> frozenset[str]:
        return _folded(self.frozen)

"""The one definition of what is hidden and what is frozen. File tools and launches both obey it."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from stockade.boundary.files.credentials import Credentials

KERNEL_FOLDERS = (Path("/proc"), Path("/sys"), Path("/dev"))
PROJECT_FOLDER = ".stockade"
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


@dataclass(frozen=True, kw_only=True)
class Protection:
    """What one survey found. Paths are real, and some do not exist yet."""

    credentials: Credentials
    hidden: frozenset[Path]
    hidden_globs: tuple[str, ...]  # the user's own, as regular expressions for a whole path
    hidden_inodes: frozenset[Inode]
    frozen: frozenset[Path]
    trusted: frozenset[Path]  # the part of `frozen` that is git's or the project's, not stockade's own code
    # Each frozen, or hidden, path that leads through a link, and where to.
    links: Mapping[Path, Path]
    hidden_links: Mapping[Path, Path]
    git_folders: frozenset[Path]
    # Git's config files that are hidden for a token in them. Git will not run without them.
    secret_configs: frozenset[Path]
    complete: bool  # False if there were too many folders to look through

    def hides(self, path: Path) -> bool:
        return is_kernel(path) or any(self.hides_entry(str(step)) for step in (path, *path.parents))

    def hides_entry(self, path: str) -> bool:
        """For a walk, which has already judged the folders above."""
        return path.casefold() in self._hidden or self.credentials.match(path)

    def freezes(self, path: Path) -> bool:
        """Whether a grant to write must stop short of this path."""
        steps = (path, *path.parents)
        return any(step.name.casefold() == PROJECT_FOLDER for step in steps) or bool(
            self._frozen & _folded(steps)
        )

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
    def _hidden(self) -> frozenset[str]:
        return _folded(self.hidden)

    @cached_property
    def _frozen(self) -> frozenset[str]:
        return _folded(self.frozen)

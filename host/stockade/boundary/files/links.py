"""Finds the symlinks and hard links that give a protected file another name."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from stockade.boundary.files.descriptors import real
from stockade.boundary.files.protection import Inode
from stockade.boundary.files.scan import FolderListing

_MAX_MEMBERS = 500  # This many members of a protected folder are checked for links that lead out of it.


def through_links(targets: dict[Path, Path]) -> dict[Path, Path]:
    """Of these paths and their real paths, the ones that lead through a symlink."""
    return {path: target for path, target in targets.items() if os.path.normpath(path) != str(target)}


def with_members(paths: Iterable[Path], *, nested: bool = True) -> Iterator[Path]:
    """The paths, and the links among their nearest members, whose other ends need the same protection."""
    for path in paths:
        yield path
        folders, seen = [str(path)], 0
        while folders and seen < _MAX_MEMBERS:
            with suppress(OSError, ValueError), os.scandir(folders.pop(0)) as entries:
                for entry in islice(entries, _MAX_MEMBERS):
                    seen += 1
                    if entry.is_dir(follow_symlinks=False):
                        folders += [entry.path] * nested
                    elif entry.is_symlink():
                        # A link back up, as to the project from its own settings, would protect everything.
                        if not real(path).is_relative_to(real(Path(entry.path))):
                            yield Path(entry.path)
                    elif entry.stat().st_nlink > 1:
                        yield Path(entry.path)


def statuses(paths: Iterable[Path]) -> Iterator[os.stat_result]:
    """The status of each path that is a regular file."""
    for path in paths:
        with suppress(OSError, ValueError):
            if stat.S_ISREG((status := os.lstat(path)).st_mode):
                yield status


def shared_inodes(paths: Iterable[Path]) -> set[Inode]:
    return {(status.st_dev, status.st_ino) for status in statuses(paths) if status.st_nlink > 1}


def hard_links(inodes: set[Inode], listings: dict[str, FolderListing]) -> Iterator[Path]:
    if numbers := {number for _, number in inodes}:
        for folder, listing in listings.items():
            if not numbers.isdisjoint(listing.inodes):
                yield from (path for path, at in _files_in(folder) if (at.st_dev, at.st_ino) in inodes)


def _files_in(folder: str) -> list[tuple[Path, os.stat_result]]:
    found = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.is_file(follow_symlinks=False):
                    found.append((Path(entry.path), entry.stat(follow_symlinks=False)))
    return found

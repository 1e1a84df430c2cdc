"""Walks the files that are worth searching: not hidden, and not ignored by git."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from stockade.boundary.files import FileError
from stockade.boundary.files.descriptors import open_folder
from stockade.boundary.files.files import Entry, View
from stockade.boundary.files.protection import within
from stockade.tools.ignore_rules import is_ignored, rules_above, with_rules_of
from stockade.tools.patterns import Deadline, Globs

# A file's times come from a clock that moves in steps of up to this length.
_TICK_NS = 12_000_000

Omission = Literal["protected", "ignored by git", "unreadable", "link"]


def walk(view: View, top: Path, deadline: Deadline) -> Iterator[Entry]:
    """Depth first, by name, following no link. `top` itself is searched even if it is ignored."""
    stack = [(iter(view.entries(top)), with_rules_of(top, rules_above(top, view, deadline), view, deadline))]
    while stack:
        deadline.left()
        entries, rules = stack[-1]
        if (entry := next(entries, None)) is None:
            stack.pop()
            continue
        is_folder = entry.kind == "folder"
        if entry.path.name == ".git" or entry.hidden or is_ignored(str(entry.path) + "/" * is_folder, rules):
            continue
        yield entry
        if is_folder:
            with suppress(FileError):
                inner = view.entries(entry.path)
                stack.append((iter(inner), with_rules_of(entry.path, rules, view, deadline)))


@dataclass
class Folder:
    """The regular files to search in one folder, and what was left out. A folder's name ends in a slash."""

    path: str
    files: list[str]
    whole: bool  # whether `files` holds every regular file in it
    omitted: list[tuple[str, Omission]]


class FolderStamps:
    """Remembers when folders last changed, to tell later whether anything in them was renamed or replaced."""

    def __init__(self) -> None:
        self._stamps: dict[str, tuple[int, int] | None] = {}

    def note(self, path: str, status: os.stat_result) -> None:
        # A second change within the same step of the clock would leave the same time, so let that step pass.
        age = time.time_ns() - status.st_ctime_ns
        if 0 <= age < _TICK_NS:
            time.sleep((_TICK_NS - age) / 1e9)
        in_whole_seconds = status.st_ctime_ns % 1_000_000_000 == 0 and age < 2_000_000_000
        self._stamps[path] = None if in_whole_seconds else (status.st_ino, status.st_ctime_ns)

    def unchanged(self, paths: Iterable[str]) -> set[str]:
        """Those folders that are as they were noted, as is every noted folder above them."""
        verdicts: dict[str, bool] = {}

        def is_unchanged(path: str) -> bool:
            if path in self._stamps and path not in verdicts:
                verdicts[path] = False
                with suppress(OSError, RecursionError):
                    status, above = os.lstat(path), os.path.dirname(path)
                    same = (status.st_ino, status.st_ctime_ns) == self._stamps[path]
                    verdicts[path] = same and (above == path or is_unchanged(above))
            return verdicts.get(path, True)

        return set(filter(is_unchanged, paths))


def folders(
    view: View, top: Path, wanted: Globs, stamps: FolderStamps, deadline: Deadline
) -> Iterator[Folder]:
    """Covers what `walk` does, a folder at a time, and does almost no work for each file.

    It leaves out only the files that the survey found hidden, so judge a file again before reading it.
    """
    hidden: dict[str, set[str]] = defaultdict(set)
    for path in view.protection.hidden:
        hidden[str(path.parent)].add(path.name)
    for above in top.parents:
        if within(above, (*view.files.readable, *view.files.writable)):
            stamps.note(str(above), os.lstat(above))
    pending = [(str(top), rules_above(top, view, deadline))]
    while pending:
        deadline.left()
        place, rules = pending.pop()
        try:
            files, others = _list(place, stamps)
        except OSError:
            parent, name = os.path.split(place)
            yield Folder(parent, [], False, [(f"{name}/", "unreadable")])
            continue
        if ".gitignore" in files or ".git" in files or ".git/" in others:
            rules = with_rules_of(Path(place), rules, view, deadline)
        inside = os.path.join(place, "")
        left_out: dict[str, Omission] = {
            name: "ignored by git"
            for _, globs in rules
            for name in globs.possible(files)
            if is_ignored(inside + name, rules)
        }
        if place in hidden:
            left_out |= dict.fromkeys(hidden[place].intersection(files), "protected")
        kept = [name for name in files if name not in left_out] if left_out else files
        kept = wanted.possible(kept) if "".join(kept).isascii() else kept
        kept = [name for name in kept if name != ".git"] if ".git" in kept else kept
        for name in sorted(others.keys() - {".git", ".git/"}, key=by_name, reverse=True):
            entry = inside + name.rstrip("/")
            if entry in ("/proc", "/sys", "/dev") or view.protection.hides_entry(entry):
                left_out[name] = "protected"
            elif is_ignored(inside + name, rules):
                left_out[name] = "ignored by git"
            elif name.endswith("/"):
                pending.append((entry, rules))
            elif others[name]:
                left_out[name] = "link"
        omitted = sorted(left_out.items(), key=lambda item: by_name(item[0]))
        yield Folder(place, kept, len(kept) == len(files), omitted)


def by_name(name: str) -> tuple[str, str]:
    return name.rstrip("/").casefold(), name


def _list(place: str, stamps: FolderStamps) -> tuple[list[str], dict[str, bool]]:
    """The names of the regular files, and for each other entry whether it is a link."""
    with open_folder(Path(place)) as handle:
        listable = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=handle)
    try:
        stamps.note(place, os.fstat(listable))
        files, others = [], {}
        with os.scandir(listable) as entries:
            for entry in entries:
                if entry.is_file(follow_symlinks=False):
                    files.append(entry.name)
                else:
                    others[entry.name + "/" * entry.is_dir(follow_symlinks=False)] = entry.is_symlink()
        return files, others
    finally:
        os.close(listable)

"""Names the workspace's files."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from stockade.boundary.files.files import Entry, FileError, View
from stockade.tools.patterns import Deadline
from stockade.tools.walk import walk


def files_under(view: View, top: Path, deadline: Deadline, include_ignored: bool = False) -> Iterator[Path]:
    """The regular files that are not hidden, in a folder from `resolve`. Blocks, and raises TimeoutError."""
    entries = _all(view, top, deadline) if include_ignored else walk(view, top, deadline)
    return (entry.path for entry in entries if entry.kind == "file" and is_text(str(entry.path)))


def name_of(path: Path, root: Path) -> str:
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def is_text(name: str) -> bool:
    """The protocol cannot carry a name that is not UTF-8."""
    return os.fsencode(name).decode(errors="replace") == name


def _all(view: View, top: Path, deadline: Deadline) -> Iterator[Entry]:
    stack = view.entries(top)[::-1]
    while stack:
        deadline.left()
        entry = stack.pop()
        if not entry.hidden and entry.path.name != ".git":
            yield entry
            if entry.kind == "folder":
                with suppress(FileError):
                    stack += view.entries(entry.path)[::-1]

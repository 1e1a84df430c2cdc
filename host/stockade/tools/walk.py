"""Walks the files that are worth searching: not hidden, and not ignored by git."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from stockade.base.errors import Refused
from stockade.boundary.files import FileError
from stockade.boundary.files.files import Entry, View
from stockade.boundary.files.git import Repository
from stockade.tools.patterns import Deadline, Globs

_MAX_RULE_BYTES = 1 << 20

# Each file of rules, outermost first, with the folder that its paths start from.
Rules = tuple[tuple[str, Globs], ...]
Omission = Literal["protected", "ignored by git", "unreadable"]


def walk(
    view: View, top: Path, deadline: Deadline, skip: Callable[[Entry, Omission], None] = lambda *_: None
) -> Iterator[Entry]:
    """Depth first, by name, following no link. `top` itself is searched even if it is ignored.

    `skip` is told of each entry that is left out or cannot be listed, and why.
    """
    rules: Rules = ()
    outermost = next((repository.top for repository in Repository.around(top)), None) or view.files.root
    for folder in reversed(top.parents):
        if folder.is_relative_to(outermost):
            rules = _with_rules_of(folder, rules, view, deadline)
    if any(_ignored(f"{folder}/", rules) for folder in (top, *top.parents)):
        rules = ()
    stack = [(iter(view.entries(top)), _with_rules_of(top, rules, view, deadline))]
    while stack:
        deadline.left()
        entries, rules = stack[-1]
        if (entry := next(entries, None)) is None:
            stack.pop()
            continue
        is_folder = entry.kind == "folder"
        if entry.path.name == ".git":
            continue
        if entry.hidden or _ignored(str(entry.path) + "/" * is_folder, rules):
            skip(entry, "protected" if entry.hidden else "ignored by git")
            continue
        yield entry
        if is_folder:
            try:
                inner = view.entries(entry.path)
            except FileError:
                skip(entry, "unreadable")
                continue
            stack.append((iter(inner), _with_rules_of(entry.path, rules, view, deadline)))


def _with_rules_of(folder: Path, rules: Rules, view: View, deadline: Deadline) -> Rules:
    if os.path.lexists(folder / ".git"):
        rules = ()  # a repository does not inherit from the one around it
    for name in (".git/info/exclude", ".gitignore"):
        if os.path.lexists(folder / name):
            # The rules of a repository above the workspace count too. Like git, this follows no link.
            try:
                with view.open_real(folder / name) as file:
                    text = file.read(_MAX_RULE_BYTES).decode("utf-8-sig", "surrogateescape")
            except (OSError, Refused):
                continue
            rules += ((os.path.join(folder, ""), Globs(text.splitlines(), deadline)),)
    return rules


def _ignored(path: str, rules: Rules) -> bool:
    inside = ((path[len(base) :], globs) for base, globs in reversed(rules) if path.startswith(base))
    verdicts = (globs.verdict(relative) for relative, globs in inside if relative)
    return next((verdict for verdict in verdicts if verdict is not None), False)

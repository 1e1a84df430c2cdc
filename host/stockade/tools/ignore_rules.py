"""Reads the rules by which git ignores files."""

import os
from pathlib import Path

from stockade.base.errors import Refused
from stockade.boundary.files.files import View
from stockade.boundary.files.git import Repository
from stockade.tools.patterns import Deadline, Globs

_MAX_RULE_BYTES = 1 << 20

# Each file of rules, outermost first, with the folder that its paths start from.
Rules = tuple[tuple[str, Globs], ...]


def rules_above(top: Path, view: View, deadline: Deadline) -> Rules:
    rules: Rules = ()
    outermost = next((repository.top for repository in Repository.around(top)), None) or view.files.root
    for folder in reversed(top.parents):
        if folder.is_relative_to(outermost):
            rules = with_rules_of(folder, rules, view, deadline)
    return () if any(is_ignored(f"{folder}/", rules) for folder in (top, *top.parents)) else rules


def with_rules_of(folder: Path, rules: Rules, view: View, deadline: Deadline) -> Rules:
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


def is_ignored(path: str, rules: Rules) -> bool:
    inside = ((path[len(base) :], globs) for base, globs in reversed(rules) if path.startswith(base))
    verdicts = (globs.verdict(relative) for relative, globs in inside if relative)
    return next((verdict for verdict in verdicts if verdict is not None), False)

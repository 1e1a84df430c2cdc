"""Works out which path grant an extension lacked. To the extension, a hidden file only looks absent.

None of this looks at the user's files, since an offer would then tell the extension which of them exist.
"""

import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from stockade.base.text import one_line
from stockade.boundary.launch.attempts import Attempt, Attempts
from stockade.packages.manifest import Manifest

READ, WRITE = "workspace:read", "workspace:write"
_MISSING = re.compile(r"ENOENT|EACCES|no such file|permission denied|not a git repository", re.IGNORECASE)
_READ_ONLY = re.compile(r"EROFS|read-only file system", re.IGNORECASE)
_ABSOLUTE = re.compile(r"(?<![\w.])/\w")
# A server that takes its working folder for the project looks for one of these.
_PROJECT_MARKS = (
    ".git",
    "package.json",
    "pyproject.toml",
    "go.mod",
    "Cargo.toml",
    "pom.xml",
    "tsconfig.json",
)
_RESOLVED = ("node_modules", "package.json", "tsconfig.json", "jsconfig.json")
_SYSTEM = ("/etc", "/usr", "/var", "/root", "/home", "/Users", "/tmp", "/opt")
# An extension can flood its notes, and they are read on the event loop.
_NOTES_READ_BYTES = 64 << 10


class Lack(NamedTuple):
    capability: str
    what: str  # what was refused, as in "reading /work/a.txt"


def explain(
    failure: str | None,
    attempts: Attempts | None,
    mark: int,
    *,
    manifest: Manifest,
    workspace: Path,
    home: Path,
    reads_workspace: bool,
    arguments: str,
) -> list[Lack]:
    """The grants that some work lacked, going by the attempts since `mark` or else by how it failed."""
    if failure and is_explained(failure):
        return []
    lacks = []
    if attempts and attempts.mark() != mark:
        lacks = lacked(
            attempts.since(mark, _NOTES_READ_BYTES),
            workspace=workspace,
            home=home,
            works_at_home=manifest.runtime == "mcp" and not manifest.cwd and not reads_workspace,
            arguments=arguments,
            settings=[] if failure is None else [*manifest.command, *manifest.env.values()],
            failed=failure is not None,
        )
    if failure and not lacks and not (attempts and attempts.has_reads):
        return reported(failure, workspace)
    return lacks


def lacked(
    attempts: Iterable[Attempt],
    *,
    workspace: Path,
    home: Path,
    works_at_home: bool,
    arguments: str,
    settings: Sequence[str],
    failed: bool,
) -> list[Lack]:
    """The grants that would have let these attempts through, with at most one for the workspace.

    An attempt counts if the call's JSON `arguments` or the manifest's `settings` name its path, or if the
    work failed and the path is in the workspace. A server that `works_at_home` does so for want of the
    workspace, so a relative path that it does not find there was meant for the workspace.
    """
    asked = json.dumps([json.loads(arguments or "{}"), settings], ensure_ascii=False)
    found: dict[Path, Lack] = {}
    for kind, path in attempts:
        writes = kind == "write"
        if path.is_relative_to(home):
            relative = path.relative_to(home)
            meant = works_at_home and (
                _names(asked, relative) or (failed and str(relative) in _PROJECT_MARKS)
            )
            if not meant or _is_there(home, relative):
                continue
            path = workspace / relative
        elif home.is_relative_to(path) or (home.is_relative_to(path.parent) and path.name in _RESOLVED):
            # Programs look in each folder above their own, for packages.
            continue
        if path.is_relative_to(workspace):
            if "__pycache__" in path.parts or not (failed or _is_asked_for(asked, path, workspace)):
                continue
            place, capability = workspace, WRITE if writes else READ
        elif path.is_relative_to("/tmp") and not failed:
            continue  # The sandbox may have a /tmp of its own, where this worked.
        elif _names(asked, path) and _may_be_offered(path) and not workspace.is_relative_to(path):
            # A file is often saved by renaming another over it, which takes its folder.
            place = path.parent if writes and _may_be_offered(path.parent) else path
            capability = f"fs:{'write' if writes else 'read'}:{place}"
        else:
            continue
        if place not in found or (writes and found[place].what.startswith("reading")):
            found[place] = Lack(capability, f"{'changing' if writes else 'reading'} {one_line(str(path))}")
    return list(found.values())


def is_explained(failure: str) -> bool:
    """Whether the failure already names a missing grant, as an adapter's does."""
    return bool(re.search(r"workspace:(read|write)|lacks the capability", failure))


def reported(failure: str, workspace: Path) -> list[Lack]:
    """For attempts that the runner did not note: what the system error that the failure quotes shows."""
    in_workspace = _names(failure, workspace, or_below=True)
    if in_workspace and _READ_ONLY.search(failure):
        return [Lack(WRITE, "changing the project's files")]
    if _MISSING.search(failure) and (in_workspace or not _ABSOLUTE.search(failure)):
        return [Lack(READ, "reading the project's files")]
    return []


def _is_there(home: Path, relative: Path) -> bool:
    """Follows no link, since the extension could point one at a file of the user's."""
    steps = [home / step for step in (*reversed(relative.parents), relative)]
    return any(map(os.path.islink, steps)) or os.path.lexists(steps[-1])


def _is_asked_for(asked: str, path: Path, workspace: Path) -> bool:
    # A program looks at each folder on the way to a file, and stops at the first that is not there.
    return _names(asked, path, or_below=True) or _names(asked, path.relative_to(workspace))


def _names(text: str, path: Path, or_below: bool = False) -> bool:
    if str(path) not in text:
        return False
    end = r"(?![\w-]|\.\w)" if or_below else r"(?!/?[\w-]|\.\w)"
    start = "" if path.is_absolute() else r"(?:(?<=\")|(?<=\"\./))"
    return bool(re.search(rf"(?<![\w.-]){start}{re.escape(str(path))}{end}", text))


def _may_be_offered(path: Path) -> bool:
    """Not a wide or hidden folder, which the user should think about without being prompted."""
    wide = str(path) in _SYSTEM or Path.home().is_relative_to(path) or path.is_relative_to("/etc")
    return not wide and str(path).isprintable() and not any(part.startswith(".") for part in path.parts)

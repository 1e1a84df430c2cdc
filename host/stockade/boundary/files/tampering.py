"""Notices what no sandbox prevents: something that runs by itself appears, or changes."""

import os
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from stockade.base.text import one_line
from stockade.boundary.files.origins import Origins, blob_ids, content, files_below
from stockade.boundary.files.protection import Protection, outermost, within
from stockade.policy import git_config

_MAX_MEMBERS = 1000


def marks_of(
    trusted: Iterable[Path], configs: Mapping[Path, str], git_folders: Container[Path], origins: Origins
) -> Iterator[tuple[Path, object]]:
    """Each existing path that could run something, with a mark that changes when what it would run does.

    What an ordinary `git clone` or `git worktree add` makes runs nothing, and so has no mark.
    """
    for path in trusted:
        if path in configs and path.parent in git_folders:
            keys = origins.merge_config(path.parent, "", configs[path]).risky
            entries = (entry for entry in git_config.parse(configs[path]) if entry[0] in keys)
            if risky := {entry for entry in entries if not origins.facts.has("setting", path, *entry)}:
                yield path, risky
            continue
        is_folder = path.is_dir() and not path.is_symlink()
        members = list(islice(files_below(path), _MAX_MEMBERS)) if is_folder else [path]
        if len(members) == _MAX_MEMBERS or not (members or path.parent in git_folders):
            yield path, None
        for member in members:
            if (
                os.path.lexists(member)
                and member.suffix != ".sample"
                and member.name not in (".git", "gitdir")
            ):
                data = content(member) or b""
                plain_worktree = member.match("worktrees/*/commondir") and data == b"../..\n"
                if not plain_worktree and not origins.had_version(member, data):
                    yield member, blob_ids(data)[0]


def changed(before: Protection, after: Protection, writable: Sequence[Path]) -> tuple[Path, ...]:
    """What has appeared or changed between two surveys."""
    if before is after:
        return ()
    if before.complete and not after.complete:
        return tuple(writable)
    new = (path for path, mark in after.marks.items() if before.marks.get(path, ...) != mark)
    return outermost(path for path in new if within(path, writable))


def warning(paths: Iterable[Path], root: Path) -> str:
    return (
        "New or changed, and of a kind that git, an editor or an agent runs by itself: "
        f"{listed(paths, root)}. If this was not the user's own doing, it needs review before the folder is "
        "used outside the sandbox."
    )


def listed(paths: Iterable[Path], root: Path) -> str:
    names = sorted(one_line(os.path.relpath(path, root)) for path in paths)
    return ", ".join(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "")

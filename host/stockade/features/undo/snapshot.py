"""Knows what each file of the workspace holds, and finds what has changed since it last looked."""

import os
import stat
import time
from collections import deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from stockade.base.errors import Refused
from stockade.boundary.files.files import MAX_FILE_BYTES, View
from stockade.boundary.files.scan import DEPENDENCIES
from stockade.features.undo.store import ABSENT, FileChange, UndoStore, Version
from stockade.tools.ignore_rules import Rules, is_ignored, rules_above, with_rules_of
from stockade.tools.patterns import Deadline

MAX_ENTRIES, MAX_BYTES = 300_000, 1 << 30
# Why a path is not covered. Each completes "Not taken back, because ...".
IGNORED = "git ignores it or it is an installed dependency"
OF_GIT = "it is a repository's own folder"
SECRET = "it may hold a secret"
TOO_LARGE = "it is too large to keep"
UNREADABLE = "it cannot be read, or is no ordinary file"
# A file's times move in steps, so a second change in the same step would leave the same stamp.
_TICK_NS = 20_000_000
_ROWS_PER_TRANSACTION = 2000


class _Seen(NamedTuple):
    version: Version
    stamp: str = ""
    size: int = 0
    omitted: str = ""  # the reason, if the path is not covered


@dataclass
class Differences:
    """What one look at the workspace found."""

    changes: list[FileChange] = field(default_factory=list)
    # The paths that changed and are not covered, each with the reason.
    omitted: dict[str, str] = field(default_factory=dict)
    # Whether something that is not covered has gone, and so may have been moved to a covered path.
    uncovered_gone: bool = False
    # Whether a repository's own files may have changed.
    in_git: bool = False


class Snapshot:
    """The last known version of every covered path. The store has the content of each. Its methods block."""

    def __init__(self, root: Path, store: UndoStore) -> None:
        self._root, self._store = root, store
        self._seen: dict[str, _Seen] = {}
        self._names: dict[str, set[str]] = {}  # for each folder that has been listed
        self._stored: dict[str, tuple[str, str]] = {}
        self._bytes = self._moment = 0
        self._rules_changed = False

    def look_at_all(self, view: View, *, may_drop: bool) -> Differences:
        """Goes by the kernel's news where it can, so the time depends on the changes, not on the workspace.

        Which paths git ignores is decided again only with `may_drop`. Otherwise a command could edit
        .gitignore so that its changes escape, or so that the user's ignored files look like its own work.
        """
        changed, self._moment = view.files.surveyor.changed_since(self._moment)
        look, first = _Look(self._root, view, may_drop), "" not in self._names
        if first or changed is None or not view.protection.complete or (may_drop and self._rules_changed):
            self._stored = self._store.files() if first else {}
            self._rules_changed &= not may_drop
            look.found.in_git = look.found.uncovered_gone = True
            self._visit(look, self._list(""))
            with self._store.database.transaction():
                for path in self._stored.keys() - self._seen.keys():
                    self._store.forget_file(path)
            self._stored = {}
        else:
            look.found.in_git = any(".git" in path.parts for path in changed)
            inside = (str(path.relative_to(self._root)) for path in changed if self._root in path.parents)
            look.announced = set(inside)
            self._visit(look, sorted(look.announced, key=len))
            self._rules_changed |= any(path.endswith((".gitignore", "/exclude")) for path in look.announced)
        # At the first look every path is new, but nobody has just made it.
        return Differences() if first else look.found

    def look_at(self, view: View, path: str) -> Differences:
        """Looks at one file, even if git ignores it, and at the folders that writing it would make."""
        look = _Look(self._root, view, may_drop=False, announced={path})
        steps = [str(step) for step in reversed(Path(path).parents[:-1])]
        with self._store.database.transaction():
            for step in (*(step for step in steps if step not in self._seen), path):
                self._update(look, step, judge_ignored=False)
        return look.found

    def _visit(self, look: "_Look", paths: Iterable[str]) -> None:
        """Brings these paths, and all below them, up to date. Shallow files come first into a full store."""
        pending, done = deque(paths), set[str]()
        while pending:
            # Short transactions let another process use the store during a long first look.
            with self._store.database.transaction():
                for _ in range(min(len(pending), _ROWS_PER_TRANSACTION)):
                    if (path := pending.popleft()) in done:
                        continue
                    done.add(path)
                    if os.path.dirname(path) not in self._names:
                        self._note_uncovered(look, path)
                    elif self._update(look, path):
                        pending += self._list(path)

    def _list(self, folder: str) -> list[str]:
        """The paths that are in a folder now, or were."""
        names = self._names.setdefault(folder, set())
        with suppress(OSError):
            names.update(os.listdir(self._root / folder))
        return [f"{folder}/{name}" if folder else name for name in names]

    def _note_uncovered(self, look: "_Look", path: str) -> None:
        top = path
        while (above := os.path.dirname(top)) and above not in self._names:
            top = above
        if (seen := self._seen.get(top)) and seen.omitted and top != ".git":
            look.found.omitted[top] = seen.omitted
            look.found.uncovered_gone |= not os.path.lexists(self._root / path)

    def _update(self, look: "_Look", path: str, judge_ignored: bool = True) -> bool:
        """Records what is at one path now. Returns whether it is a covered folder."""
        look.deadline.left()
        old, new = self._seen.get(path), self._examine(look, path, judge_ignored)
        is_folder = bool(new and not new.omitted and stat.S_ISDIR(new.version.mode))
        if not is_folder and path in self._names:
            # What was in a folder that has gone is a change. What is in one that is no longer covered is not.
            self._drop_below(look.found if not (new and new.omitted) else Differences(), path)
        self._record(look.found, path, old, new)
        return is_folder

    def _drop_below(self, found: Differences, folder: str) -> None:
        pending = [folder]
        while pending:
            for name in self._names.pop(inside := pending.pop(), ()):
                self._record(found, path := f"{inside}/{name}", self._seen.get(path), None)
                pending.append(path)

    def _record(self, found: Differences, path: str, old: _Seen | None, new: _Seen | None) -> None:
        folder, _, name = path.rpartition("/")
        siblings = self._names.get(folder, set())
        self._bytes += (new.size if new else 0) - (old.size if old else 0)
        if new:
            self._seen[path] = new
            siblings.add(name)
        else:
            self._seen.pop(path, None)
            siblings.discard(name)
        if old and old.version.digest and not (new and new.version.digest):
            self._store.forget_file(path)
        if omitted := (new and new.omitted) or (old and old.omitted):
            if old != new and not (path == ".git" and old and new):
                found.omitted[path] = omitted
                found.uncovered_gone |= bool(old and old.omitted and not new)
        elif (before := old.version if old else ABSENT) != (after := new.version if new else ABSENT):
            found.changes.append(FileChange(path, before, after))

    def _examine(self, look: "_Look", path: str, judge_ignored: bool) -> _Seen | None:
        old, whole = self._seen.get(path), f"{self._root}/{path}"
        try:
            status = os.lstat(whole)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return _Seen(ABSENT, omitted=UNREADABLE)
        mode, name = status.st_mode, path.rpartition("/")[2]
        stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"

        def omitted(reason: str) -> _Seen:
            return _Seen(ABSENT, stamp, omitted=reason)

        if name == ".git":
            return omitted(OF_GIT)
        if judge_ignored:
            ignored = old.omitted == IGNORED if old and not look.may_drop else look.ignores(path, mode)
            if ignored or name in DEPENDENCIES:
                return omitted(IGNORED)
        if whole in look.hidden:
            return omitted(SECRET)
        if not old and len(self._seen) >= MAX_ENTRIES:
            return omitted(TOO_LARGE)
        if stat.S_ISDIR(mode):
            return _Seen(Version(mode)) if os.access(whole, os.R_OK | os.X_OK) else omitted(UNREADABLE)
        if path not in look.announced:
            if old and old.stamp == stamp and not old.omitted:
                return old
            if (stored := self._stored.get(path)) and stored[0] == stamp:
                return _Seen(Version(mode, stored[1]), stamp, status.st_size)
        if status.st_size > min(MAX_FILE_BYTES, MAX_BYTES - self._bytes + (old.size if old else 0)):
            return omitted(TOO_LARGE)
        try:
            data = read_entry(look.view, Path(whole), mode)
        except Refused:
            return omitted(SECRET)
        except OSError:
            return omitted(UNREADABLE)
        digest, stamp = self._store.keep(data), stamp * (time.time_ns() - status.st_ctime_ns > _TICK_NS)
        self._store.note_file(path, stamp, digest)
        return _Seen(Version(mode, digest), stamp, len(data))


def read_entry(view: View, path: Path, mode: int) -> bytes:
    """A file's bytes or a link's text. Raises Refused if it is one of the user's secrets, and OSError."""
    if stat.S_ISLNK(mode):
        return os.fsencode(os.readlink(path))
    with view.open_real(path) as file:
        if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
            raise OSError(TOO_LARGE)
        data = file.read()
    # This is judged after the read, so that a secret which was saved in between is not taken.
    if view.protection.hides_entry(str(path)):
        raise Refused(SECRET)
    return data


@dataclass
class _Look:
    """The state of one look at the workspace."""

    root: Path
    view: View
    may_drop: bool
    # These are read again whatever their stamps say.
    announced: Collection[str] = ()
    found: Differences = field(default_factory=Differences)
    deadline: Deadline = field(default_factory=lambda: Deadline(600))
    _rules: dict[str, Rules] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.hidden = set(map(str, self.view.protection.hidden))

    def ignores(self, path: str, mode: int) -> bool:
        rules = self._rules_in(os.path.dirname(path))
        return bool(rules) and is_ignored(f"{self.root}/{path}" + "/" * stat.S_ISDIR(mode), rules)

    def _rules_in(self, folder: str) -> Rules:
        if folder not in self._rules:
            view, deadline = self.view, self.deadline
            above = (
                self._rules_in(os.path.dirname(folder)) if folder else rules_above(self.root, view, deadline)
            )
            self._rules[folder] = with_rules_of(self.root / folder, above, view, deadline)
        return self._rules[folder]

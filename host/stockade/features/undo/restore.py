"""Plays recorded changes onto the workspace: all of them, or none."""

import errno
import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from stockade.base.errors import Refused, StockadeError
from stockade.base.text import one_line
from stockade.boundary.files import replacing
from stockade.boundary.files.descriptors import open_folder
from stockade.boundary.files.files import View
from stockade.config.paths import private_folder
from stockade.features.undo.merge import NOTHING, Content, carry_over
from stockade.features.undo.snapshot import read_entry
from stockade.features.undo.store import ContentUnavailable, FileChange, UndoStore, Version

_MAX_NAMED = 30
_CHANGED_SINCE = "has been changed in the same place since"


class UndoConflict(StockadeError):
    """Nothing was changed, because these files are in the way."""

    def __init__(self, problems: Mapping[str, str]) -> None:
        named = [f"  {one_line(path, 300)} {why}." for path, why in sorted(problems.items())]
        more = [f"  And {len(named) - _MAX_NAMED} more."] * (len(named) > _MAX_NAMED)
        advice = "Set those changes aside and try again, or edit the files yourself."
        super().__init__("\n".join(["Nothing was changed, because:", *named[:_MAX_NAMED], *more, advice]))
        self.paths = sorted(problems)


def play(view: View, store: UndoStore, changes: Sequence[FileChange]) -> list[FileChange]:
    """Makes each change in turn to the files as they are now, and gives what that came to.

    What it replaces is stored first, so playing the result backwards brings back every byte.
    """
    steps = _plan(view, store, changes)
    done: list[FileChange] = []
    try:
        for step in steps:
            _make(view, store, step)
            done.append(step)
    except BaseException as error:
        for path, old, new in reversed(done):
            with suppress(OSError, StockadeError):
                _make(view, store, FileChange(path, new, old))
        if isinstance(error, OSError):
            raise UndoConflict({step.path: f"could not be written ({error.strerror})"}) from None
        raise
    return steps


def backwards(changes: Sequence[FileChange]) -> list[FileChange]:
    return [FileChange(path, new, old) for path, old, new in reversed(changes)]


def by_path(changes: Sequence[FileChange]) -> dict[str, list[FileChange]]:
    """Each path's changes. Those with nobody else's change between them are joined into one."""
    found: dict[str, list[FileChange]] = {}
    for change in changes:
        own = found.setdefault(change.path, [])
        if own and own[-1].new == change.old:
            change = change._replace(old=own.pop().old)
        own += [change] * (change.old != change.new)
    return {path: own for path, own in sorted(found.items()) if own}


def load(store: UndoStore, version: Version) -> Content:
    return Content(version.mode, store.content(version.digest))


def _plan(view: View, store: UndoStore, changes: Sequence[FileChange]) -> list[FileChange]:
    """The steps in an order in which they can be made: removals from the inside out, then the rest."""
    root, problems, planned = view.files.root, {}, {}
    with store.database.transaction():
        for path, own in by_path(changes).items():
            try:
                now = _current(view, root / path)
                result: Content | None = now
                for _, old, new in own:
                    result = result and carry_over(load(store, old), load(store, new), result)
            except ContentUnavailable as error:
                problems[path] = str(error)
            except Refused:
                problems[path] = "now holds one of your secrets"
            except OSError as error:
                problems[path] = f"cannot be read ({error.strerror or error})"
            else:
                if result is None:
                    problems[path] = _CHANGED_SINCE
                elif result != now:
                    planned[path] = FileChange(path, _kept(store, now), _kept(store, result))
    for path in sorted(planned, reverse=True):
        # A folder that holds something else, such as the user's new file or build output, stays.
        if stat.S_ISDIR(planned[path].old.mode) and not stat.S_ISDIR(planned[path].new.mode):
            inside = (planned.get(f"{path}/{name}") for name in os.listdir(root / path))
            if any(each is None or each.new.mode for each in inside) and planned.pop(path).new.mode:
                problems[path] = "is now a folder with other files in it"
    for path, step in planned.items():
        if step.new.mode and (blocker := _not_a_folder_above(root, path, planned)):
            problems[blocker] = "is no longer a folder"
    if problems:
        raise UndoConflict(problems)
    removals, rest = [], []
    for path, old, new in sorted(planned.values()):
        if old.mode and (stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode) or stat.S_ISLNK(old.mode)):
            removals.append(FileChange(path, old, old := Version(0)))
        rest += [FileChange(path, old, new)] * bool(new.mode)
    return [*reversed(removals), *rest]


def _not_a_folder_above(root: Path, path: str, planned: Mapping[str, FileChange]) -> str | None:
    for above in map(str, reversed(Path(path).parents[:-1])):
        if above in planned:
            return None if stat.S_ISDIR(planned[above].new.mode) else above
        if os.path.lexists(root / above) and not stat.S_ISDIR(os.lstat(root / above).st_mode):
            return above
    return None


def _kept(store: UndoStore, content: Content) -> Version:
    has_data = content.mode and not stat.S_ISDIR(content.mode)
    return Version(content.mode, store.keep(content.data) if has_data else "")


def _current(view: View, path: Path) -> Content:
    """What is at the path, which is nothing if the way to it leads through a link."""
    try:
        with open_folder(path.parent) as folder:
            mode = os.lstat(path.name, dir_fd=folder).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return NOTHING
    return Content(mode) if stat.S_ISDIR(mode) else Content(mode, read_entry(view, path, mode))


def _make(view: View, store: UndoStore, step: FileChange) -> None:
    """Makes one step, unless somebody has changed the path since it was planned."""
    path, old, new = view.files.root / step.path, load(store, step.old), load(store, step.new)
    checked = partial(_if_unchanged, view, path, old, new.data)
    checked()
    with open_folder(path.parent, create=bool(new.mode)) as folder:
        if not new.mode:
            (os.rmdir if stat.S_ISDIR(old.mode) else os.unlink)(path.name, dir_fd=folder)
        elif stat.S_ISLNK(new.mode):
            os.symlink(new.data, path.name, dir_fd=folder)
        else:
            if stat.S_ISDIR(new.mode):
                if not old.mode:
                    os.mkdir(path.name, dir_fd=folder)
            elif not old.mode or old.data != new.data:
                if old.mode and not old.mode & stat.S_IWUSR:
                    _set_mode(folder, path.name, writable := old.mode | stat.S_IWUSR)
                    checked = partial(_if_unchanged, view, path, old._replace(mode=writable), new.data)
                replacing.update(
                    path, checked, [private_folder(view.files.staging), view.files.root / ".git"]
                )
            _set_mode(folder, path.name, new.mode)


def _if_unchanged(view: View, path: Path, expected: Content, data: bytes) -> bytes:
    with suppress(Refused):
        if _current(view, path) == expected:
            return data
    raise OSError(errno.EBUSY, "another program is changing it")


def _set_mode(folder: int, name: str, mode: int) -> None:
    file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        if os.fstat(file).st_mode != mode:
            # A file does not get the set-user-ID and set-group-ID bits back, as after any write.
            os.fchmod(file, mode & (0o7777 if stat.S_ISDIR(mode) else 0o1777))
    finally:
        os.close(file)

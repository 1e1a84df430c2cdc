"""Reads and writes files for somebody who may reach only certain folders."""

import os
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, Literal, TypeVar
from weakref import WeakValueDictionary

import anyio

from stockade.base.errors import Refused, StockadeError
from stockade.base.text import did_you_mean
from stockade.boundary.files import descriptors, replacing
from stockade.boundary.files.automatic import is_automatic
from stockade.boundary.files.descriptors import real
from stockade.boundary.files.origins import blob_ids
from stockade.boundary.files.protection import Protection, within
from stockade.boundary.files.spelling import as_stored
from stockade.boundary.files.survey import Surveyor
from stockade.boundary.files.view import FileView
from stockade.config.paths import private_folder
from stockade.policy import source_secrets

T = TypeVar("T")
MAX_FILE_BYTES = 32 << 20


class FileError(StockadeError):
    """The file is within reach, but could not be read or written."""


class FileMissing(FileError):
    pass


@dataclass(frozen=True)
class Entry:
    path: Path
    kind: Literal["file", "folder", "link", "other"]
    hidden: bool


@dataclass(frozen=True, kw_only=True)
class Files:
    """Relative paths start at `root`. Raises Refused for what is out of reach or protected, and FileError."""

    root: Path
    readable: tuple[Path, ...]
    writable: tuple[Path, ...]
    # Folders in the host's state whose files may be read by name, but not listed.
    exempt: tuple[Path, ...] = ()
    # The built-in tools have this. It adds the sandbox's own folders and the toolchains.
    view: Callable[[], FileView] | None = None
    surveyor: Surveyor
    staging: Path
    queues: WeakValueDictionary[Path, anyio.Lock]

    def limited_to(self, read: Sequence[Path], write: Sequence[Path]) -> "Files":
        """The same files and queues for a caller with other grants."""
        return replace(
            self, readable=tuple(map(real, read)), writable=tuple(map(real, write)), exempt=(), view=None
        )

    async def use(self, work: Callable[["View"], T], *, abandon_on_cancel: bool = False) -> T:
        """Does blocking work in a thread, under the protection that holds now."""

        def run() -> T:
            return work(View(self, self.surveyor.survey([*self.readable, *self.writable])))

        return await anyio.to_thread.run_sync(run, abandon_on_cancel=abandon_on_cancel)

    async def read(self, path: str | Path) -> bytes:
        return await self.use(lambda view: view.read(path))

    async def write(self, path: str | Path, data: bytes) -> None:
        """For data that does not depend on what the file holds. Otherwise, use `View.update`."""
        await self.use(lambda view: view.update(path, lambda: data))

    @asynccontextmanager
    async def mutation(self, path: str | Path) -> AsyncIterator[None]:
        """Takes turns, in order of arrival, with all in this host who change the file. Not re-entrant."""
        async with self.queues.setdefault(real(self.absolute(path)), anyio.Lock()):
            yield

    def absolute(self, path: str | Path) -> Path:
        """The path from the top, spelt as it is stored. Links in it are not resolved."""
        try:
            usable = b"\0" not in (encoded := os.fsencode(path)) and len(encoded) <= 4096
        except UnicodeError:
            usable = False
        if not usable:
            raise FileError(f"{str(path)[:200]!r} cannot be the name of a file.")
        return as_stored(self.root / path)


@dataclass(frozen=True)
class View:
    """Blocking access. A path is resolved, judged, and then opened by a walk that follows no link."""

    files: Files
    protection: Protection

    def resolve(self, path: str | Path) -> Path:
        """The real path, if it may be read."""
        named, target, view = self._locate(path)
        if (target.parent in self.files.exempt and target.suffix) or (view and within(target, view.own)):
            return target
        if not within(
            target, (*self.files.readable, *self.files.writable, *(view.installed if view else ()))
        ):
            raise Refused(f"{path} is outside the workspace. The setting sandbox.read opens other folders.")
        if not view or target not in self.protection.stand_ins:
            self._refuse_hidden(path, named, target)
        return target

    def resolve_to_write(self, path: str | Path) -> Path:
        """The real path, if it may be written. `needs_approval` says whether the user must agree first."""
        named, target, view = self._locate(path)
        if view and within(target, view.own):
            return target
        if not within(target, self.files.writable):
            raise Refused(f"{path} is outside the workspace. The setting sandbox.write opens other folders.")
        if not view or target not in self.protection.masked:
            self._refuse_hidden(path, named, target)
        protection = self.protection
        # An extension's own sandbox cannot make a file with a credential's name either.
        if not view and protection.credentials.by_name(str(target)):
            raise _hidden(path)
        of_git = protection.belongs_to_git(target) and not protection.is_hook(target)
        if of_git or within(target, protection.own_code) or (not view and protection.runs_by_itself(target)):
            raise Refused(
                f"{path} is protected: git, an editor or an agent would run or trust it. "
                "Ask the user to change it."
            )
        return target

    def needs_approval(self, path: str | Path) -> bool:
        """Whether the file runs by itself, so that the user must see each change to it."""
        named, target, view = self._locate(path)
        if view and within(target, view.own):
            return False
        return self.protection.runs_by_itself(target) or is_automatic(named)

    def _locate(self, path: str | Path) -> tuple[Path, Path, FileView | None]:
        """The path as it was named, its real path, and the view if that was needed to find it."""
        named = self.files.absolute(path)
        view = self.files.view() if self.files.view else None
        if view is None:
            return named, real(named), None
        return named, real(view.stored(real(view.stored(named)))), view

    def _refuse_hidden(self, path: str | Path, named: Path, target: Path) -> None:
        if self.protection.hides(target) or (named != target and self._is_secret_link(named)):
            raise _hidden(path)

    def _is_secret_link(self, named: Path) -> bool:
        return self.protection.looks_secret(str(real(named.parent) / named.name))

    @contextmanager
    def open(self, path: str | Path) -> Iterator[BinaryIO]:
        with _explained("read", path), self.open_real(self.resolve(path)) as file:
            yield file

    def open_real(self, target: Path) -> BinaryIO:
        """For a path from `resolve`, or an entry that is not hidden. Raises OSError."""
        if (stand_in := self.protection.stand_ins.get(target)) is not None:
            shown = tempfile.TemporaryFile()  # noqa: SIM115
            shown.write(os.fsencode(stand_in))
            shown.seek(0)
            return shown
        file = descriptors.open_regular(target)
        status = os.fstat(file.fileno())
        if (status.st_dev, status.st_ino) in self.protection.hidden_inodes:
            file.close()
            raise _hidden(target)
        return file

    def read(self, path: str | Path) -> bytes:
        with self.open(path) as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise FileError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MB. Use bash to work on it.")
        return data

    def read_to_change(self, path: str | Path) -> bytes:
        """Like `read`, but gives a source file with its keys. The caller must show it only scrubbed."""
        if (target := self.resolve_to_write(path)) not in self.protection.masked:
            return self.read(path)
        with _explained("read", path), descriptors.open_regular(target) as file:
            return file.read(MAX_FILE_BYTES)

    def update(self, path: str | Path, change: Callable[[], bytes], *, approved: bool = False) -> None:
        """Writes what `change` returns, whole or not at all, and makes missing folders.

        No other stockade process changes the file between the call of `change` and the write. If another
        program does, `change` is called again. `approved` says that the user has agreed to this change.
        """
        target = self.resolve_to_write(path)
        guarded, data, surveyor = self.needs_approval(path), b"", self.files.surveyor
        if guarded and not approved:
            raise Refused(
                f"{path} is protected: it runs by itself, so the user must approve each change to it."
            )

        # Running commands would see a new file until it was hidden, so this one is written in place.
        masked = target in self.protection.masked

        def remembered() -> bytes:
            nonlocal data
            data = change()
            if masked:
                self._refuse_to_expose(path, target, data)
            return data

        staging = [private_folder(self.files.staging), self.files.root / ".git"]
        with _explained("write", path):
            replacing.update(target, remembered, staging, in_place=guarded or masked)
        with surveyor.lock:
            if guarded:
                surveyor.origins.note_version(target, blob_ids(data)[0])
            if not masked and (guarded or self.protection.credentials.match(str(target))):
                surveyor.origins.note_written(target, data)
                surveyor.forget()

    def _refuse_to_expose(self, path: str | Path, target: Path, data: bytes) -> None:
        before, after = (each.decode(errors="surrogateescape") for each in (self.read_to_change(path), data))
        if source_secrets.would_expose(target.name, before, after):
            raise Refused(
                f"{path} holds a secret of the user's, which this change would leave unrecognised and so "
                "unprotected. Keep it in quotes under a name such as API_KEY, or remove it."
            )

    def near_name(self, path: str | Path) -> str:
        """For a file that is missing: a sentence that offers the nearest name in its folder, or nothing."""
        try:
            target = self.resolve(path)
            entries = self.entries(self.resolve(target.parent))
        except (Refused, FileError):
            return ""
        names = [entry.path.name for entry in entries if not entry.hidden]
        same_letters = [name for name in names if name.casefold() == target.name.casefold()]
        return f" Did you mean {same_letters[0]}?" if same_letters else did_you_mean(target.name, names)

    def entries(self, folder: Path) -> list[Entry]:
        """What is in a folder from `resolve`, or in an entry that is not hidden, sorted by name."""
        shared = within(folder, (self.files.root,)) or not self.files.view
        own = not shared and self.files.view is not None and within(folder, self.files.view().own)
        with _explained("list", folder), descriptors.open_folder(folder) as handle:
            listable = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=handle)
            try:
                with os.scandir(listable) as found:
                    entries = [self._entry(folder, entry, own) for entry in found]
            finally:
                os.close(listable)
        return sorted(entries, key=lambda entry: (entry.path.name.casefold(), entry.path.name))

    def _entry(self, folder: Path, entry: os.DirEntry[str], own: bool) -> Entry:
        path = folder / entry.name
        hidden = not own and self.protection.hides_entry(str(path))
        if entry.is_symlink():
            return Entry(path, "link", hidden)
        if entry.is_dir(follow_symlinks=False):
            return Entry(path, "folder", hidden or str(path) in ("/proc", "/sys", "/dev"))
        return Entry(path, "file" if entry.is_file(follow_symlinks=False) else "other", hidden)


def _hidden(path: str | Path) -> Refused:
    return Refused(
        f"{path} is protected: it may hold the user's credentials, or is not a regular file. Ask the user, "
        "who can reveal a secret file with /secrets."
    )


@contextmanager
def _explained(verb: str, path: str | Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise FileMissing(f"Cannot {verb} {path}: it does not exist.") from None
    except OSError as error:
        raise FileError(f"Cannot {verb} {path}: {error.strerror}.") from None

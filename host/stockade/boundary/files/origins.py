"""Tells where a file's content came from: from git, from a sandbox, or from the user.

Only the user's files are protected, so each answer other than "the user's" is an opening. A sandbox can forge
both kinds of evidence, git's index and the journal of its own writes. Three rules keep that harmless:

- The index counts only if it holds the hash of the file's content, which takes knowing that content.
- An entry in the journal counts only for a change within a second of it, and only until its command ends.
- A file that was found to be the user's stays so. A sandbox cannot have changed it since, and so cannot test
  guesses at its content either.
"""

import hashlib
import math
import os
import re
import stat
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from stockade.boundary.files.descriptors import open_regular, real
from stockade.boundary.files.git import Repository
from stockade.config.paths import private_folder
from stockade.policy import git_config

_CLAIM_NS = 1_000_000_000
_MAX_BYTES = 16 << 20
_MAX_MEMBERS = 1000
_MAX_FACTS = 50_000
_RECORD = re.compile(rb"(\d{1,20}) (\w+) (/[^\0]*)\0")


def blob_ids(data: bytes) -> tuple[str, ...]:
    """The names that git could give this content: by either hash, and with or without CRLF line ends."""
    texts = dict.fromkeys((data, data.replace(b"\r\n", b"\n")))
    blobs = [b"blob %d\0%s" % (len(text), text) for text in texts]
    return tuple(hashlib.new(name, blob).hexdigest() for blob in blobs for name in ("sha1", "sha256"))


def content(path: Path) -> bytes | None:
    """What git would store for a real path: a file's bytes or a link's text. None if that cannot be read."""
    with suppress(OSError, ValueError):
        if path.is_symlink():
            return os.fsencode(os.readlink(path))
        with open_regular(path) as file:
            return data if len(data := file.read(_MAX_BYTES + 1)) <= _MAX_BYTES else None
    return None


class StoredFacts:
    """A set of facts about one project that outlasts the session. Only their hashes are stored."""

    def __init__(self, file: Path) -> None:
        self._file, self._known = file, set[str]()
        with suppress(OSError):
            lines = file.read_text("ascii", "replace").split()
            if len(lines) > 2 * _MAX_FACTS:
                file.write_text("".join(f"{line}\n" for line in lines[-_MAX_FACTS:]))
            self._known.update(lines)

    def has(self, *fact: object) -> bool:
        return _key(fact) in self._known

    def add(self, *fact: object) -> None:
        if (key := _key(fact)) not in self._known:
            self._known.add(key)
            # A fact that cannot be stored only leaves a file protected in the next session.
            with suppress(OSError), (private_folder(self._file.parent) / self._file.name).open("a") as file:
                file.write(f"{key}\n")


def _key(fact: Iterable[object]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(map(str, fact)))).hexdigest()[:32]


class Origins:
    """Knows which of a project's files are not the user's own. Its callers hold the surveyor's lock."""

    def __init__(self, top: Path, file: Path) -> None:
        """Only the repositories in `top` are in a sandbox's reach. `file` keeps facts for later sessions."""
        self._top, self.facts = top, StoredFacts(file)
        # For each path that a sandbox set out to write, and each that it renamed something to: the latest
        # time of change that is still that sandbox's doing.
        self._writes: dict[str, float] = {}
        self._renames: dict[str, float] = {}
        # How much of each journal has been read, and how much of it there was at the last survey.
        self._journals: dict[Path, int] = {}
        self._surveyed: dict[Path, int] = {}
        self._opening = threading.Lock()
        # Each of these sets is given the paths that sandboxes set out to write, for as long as it is here.
        self.witnesses: dict[object, set[str]] = {}
        # The user's paths, as secrets and as what runs by itself. A secret has
        # what its file and git's index were when that was decided.
        self._users: dict[tuple[Path, bool], object] = {}
        # What git has held in this session, and so is no secret even after it leaves the index.
        self._held: set[tuple[Path, str]] = set()
        self._users_indexes: dict[Path | None, int] = {}
        self._indexes: dict[Path, bytes] = {}
        self._consulted: set[Path | None] = set()
        self._started = time.time_ns()
        # Whether a verdict rests on an entry in the journal, and so must be reached again when that expires.
        self._provisional = False

    def follow(self, journal: Path) -> None:
        with self._opening:
            self._journals[journal] = 0

    def read_journals(self) -> None:
        with self._opening:
            for journal, start in self._journals.items():
                with suppress(OSError), journal.open("rb") as file:
                    file.seek(start)
                    data = file.read()
                    self._journals[journal] += data.rfind(b"\0") + 1
                    for when, kind, name in _RECORD.findall(data):
                        claims = self._renames if kind == b"rename" else self._writes
                        claims[os.fsdecode(name)] = min(int(when), time.time_ns()) + _CLAIM_NS
                        for witness in tuple(self.witnesses.values()):
                            witness.add(os.fsdecode(name))

    def mark_journals(self) -> None:
        """Notes that a survey is about to see the writes that have been announced so far."""
        self.read_journals()
        with self._opening:
            self._surveyed = dict(self._journals)

    def changed(self, path: str) -> None:
        """Keeps the sandbox's claim alive while it goes on writing a file, or has yet to begin."""
        if path in self._writes:
            try:
                status = os.lstat(path)
            except OSError:
                self._writes[path] = min(self._writes[path], time.time_ns() + _CLAIM_NS)
                return
            if status.st_ctime_ns <= self._writes[path]:
                waiting = stat.S_ISREG(status.st_mode) and not status.st_size
                self._writes[path] = math.inf if waiting else status.st_ctime_ns + _CLAIM_NS
        if os.path.basename(path) == "index":
            with suppress(OSError):
                if not self._claimed(Path(path), status := os.lstat(path)):
                    self._users_indexes[Path(path)] = status.st_ctime_ns

    def is_users_index(self, path: str) -> bool:
        """Whether this is an index that a verdict rests on, and the last change to it was not a sandbox's."""
        with suppress(OSError):
            index = Path(path) if path.endswith("/index") else None
            return index in self._consulted and self._users_indexes.get(index) == os.lstat(path).st_ctime_ns
        return False

    def end_claims(self) -> bool:
        """Returns whether any verdict rested on the claims."""
        self.read_journals()
        self._writes.clear()
        self._renames.clear()
        # No survey has seen what a job wrote after the last one, so those entries are read again.
        with self._opening:
            self._journals = {journal: self._surveyed.get(journal, 0) for journal in self._journals}
        provisional, self._provisional = self._provisional, False
        return provisional

    def note_written(self, path: Path, data: bytes) -> None:
        """Records that this content came from a sandbox or the model, and so is no secret from them."""
        with suppress(OSError):
            self.facts.add("made", os.lstat(path).st_ino, blob_ids(data)[0])
        # A survey may have come between the write and this note.
        self._users.pop((path, False), None)

    def note_version(self, path: Path, blob: str, *, committed: bool = False) -> None:
        """Records that the user has had, or has approved, this content in a file that runs by itself."""
        self.facts.add("version", path, blob)
        if committed:
            for step in (path, *path.parents):
                self.facts.add("committed", step)

    def had_version(self, path: Path, data: bytes) -> bool:
        return any(self.facts.has("version", path, blob) for blob in blob_ids(data))

    def merge_config(
        self, git_folder: Path, real_text: str, changed: str, inherited: Sequence[tuple[str, str]] = ()
    ) -> git_config.Merge:
        """Judges a change to the config of one of this project's repositories."""

        def inside(value: str) -> bool:
            return real(git_folder / value.partition("\0")[0]).is_relative_to(self._top)

        is_submodule = bool(re.search(r"\.git/(.*/)?modules/", str(git_folder)))
        return git_config.merge(real_text, changed, inside, inherited, is_submodule=is_submodule)

    def begin_survey(self) -> None:
        self._indexes = {}
        self._users = {key: mark for key, mark in self._users.items() if os.path.lexists(key[0])}

    @property
    def indexes_read(self) -> Iterable[Path]:
        return self._indexes.keys()

    def is_users(self, path: Path, *, runs: bool = False) -> bool:
        """Whether a real path holds something of the user's. A folder does if any file in it does.

        With `runs` it is something that runs by itself. That stays the user's even if git holds it.
        """
        try:
            status = os.lstat(path)
        except OSError:
            return False
        if runs and (path, runs) in self._users:
            return True
        if not stat.S_ISDIR(status.st_mode):
            return self._is_users_file(path, status, runs)
        members = list(islice(files_below(path), _MAX_MEMBERS + 1))
        users = len(members) > _MAX_MEMBERS or any(self.is_users(each, runs=runs) for each in members)
        if not members:
            # A folder is empty for a moment while a sandbox makes or removes it.
            old = status.st_ctime_ns < self._started or (path, runs) in self._users
            users = old and not self.facts.has("folder", status.st_ino)
        if users:
            self._users[path, runs] = None
        else:
            self.facts.add("folder", status.st_ino)
        return users

    def _is_users_file(self, path: Path, status: os.stat_result, runs: bool) -> bool:
        data, known = content(path), (path, runs) in self._users
        # The journal is read after every look at the file, so it has the entry for whatever they found.
        exists = data is not None or os.path.lexists(path)
        if not known and self._claimed(path, status):
            self._provisional = True
            if data is not None:
                self.note_written(path, data)
            return False
        if data is None:
            return exists
        if not known and self.facts.has("made", status.st_ino, blob_ids(data)[0]):
            # A sandbox that checks out one of the user's commits writes what is still the user's.
            return runs and self.had_version(path, data)
        mark = self._users.get((path, runs))
        if not runs:
            index = self._index_of(path)
            now = blob_ids(data)[0], index and self._users_indexes.get(index[0])
            if (path, now[0]) in self._held or (now != mark and self.git_holds(path, data)):
                self._held.add((path, now[0]))
                self._users.pop((path, runs), None)
                return False
            mark = now
        self._users[path, runs] = mark
        return True

    def git_holds(self, path: Path, data: bytes) -> bool:
        """Whether the index has this content under this path. It is searched, which spares parsing it."""
        if not (index := self._index_of(path)):
            return False
        entries, name = self._indexes[index[0]], os.fsencode(path.relative_to(index[1]))
        for blob in map(bytes.fromhex, blob_ids(data)):
            for found in re.finditer(re.escape(blob) + rb"(?=([^\0]*\0){1,5})", entries):
                # The hash is followed by two or four bytes of flags, and the name. Version 4 leaves out the
                # start of a name that the entry before shares, and puts a count in its place.
                rest = entries[found.end() + 2 : found.end() + len(name) + 8]
                rest = rest[2:] if entries[found.end()] & 0x40 else rest
                if entries[7] == 4:
                    if name.endswith(rest[2 if rest[0] & 0x80 else 1 :].partition(b"\0")[0]):
                        return True
                elif rest.startswith(name + b"\0"):
                    return True
        return False

    def _index_of(self, path: Path) -> tuple[Path, Path] | None:
        """The index and the working tree of the nearest repository, unless that is out of reach."""
        for repository in Repository.around(path.parent)[:1]:
            if repository.top and repository.top.is_relative_to(self._top):
                if (index := repository.folder / "index") not in self._indexes:
                    self._indexes[index] = b""
                    self._consulted.add(index)
                    for file in (index, *islice(repository.folder.glob("sharedindex.*"), 8)):
                        with suppress(OSError, ValueError), open_regular(file) as opened:
                            self._indexes[index] += opened.read(256 << 20) + bytes(8)
                return index, repository.top
        return None

    def _claimed(self, path: Path, status: os.stat_result) -> bool:
        # A keeper writes to the journal before the call goes on, so this finds the entry for any change that
        # `status` shows.
        self.read_journals()
        own = (claims.get(str(path), 0) for claims in (self._writes, self._renames))
        # Renaming a folder does not change the files in it, so it accounts only for those that were there.
        moved = (self._renames.get(str(folder), 0) - _CLAIM_NS for folder in path.parents)
        return status.st_ctime_ns <= max(*own, *moved)


def files_below(folder: Path) -> Iterator[Path]:
    """The files and links at any depth, and the folders that cannot be listed. Links are not followed."""
    pending = [str(folder)]
    while pending:
        try:
            with os.scandir(inner := pending.pop()) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
                    else:
                        yield Path(entry.path)
        except PermissionError:
            yield Path(inner, "?")
        except OSError:
            continue

"""Keeps one project's file contents and the changes of its prompts, in a database that no sandbox reaches."""

import fcntl
import hashlib
import json
import os
import shutil
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from stockade.base.errors import StockadeError
from stockade.base.text import well_formed
from stockade.boundary.secrets import Secrets
from stockade.config.paths import Paths, private_folder
from stockade.sessions.database import Database

KEEP_DAYS = 30
MAX_HISTORY_BYTES = 1 << 30
_MAX_OMISSIONS = 200
_DIGESTS_IN_CHANGES = "SELECT old_digest FROM changes UNION SELECT new_digest FROM changes"


class Version(NamedTuple):
    """What was at a path: its st_mode and, for a file or a link, the hash of its content."""

    mode: int
    digest: str = ""


ABSENT = Version(0)


class FileChange(NamedTuple):
    path: str  # from the workspace's root
    old: Version
    new: Version


@dataclass(frozen=True)
class PromptRecord:
    id: str
    updated: float = 0
    undone_in: str = ""
    rewound_from: str = ""
    told: bool = False
    expired: bool = False


class ContentUnavailable(StockadeError):
    """The store cannot give back this content. The message completes a sentence about the file."""


class StoreBusy(StockadeError):
    pass


class UndoStore:
    """Its methods block. Several processes may share the store, but only one thread may use this object."""

    def __init__(self, paths: Paths, root: Path, secrets: Secrets) -> None:
        project = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
        self._folder, self._secrets = private_folder(paths.state / "undo" / project), secrets
        (self._folder / "lock").touch()
        self.database = Database(self._folder / "store.db", Path(__file__).with_name("migrations"))
        # Rows arrive in no order of their keys, so the first look at a large workspace needs a larger cache.
        self.database.query("PRAGMA cache_size = -32000")

    def keep(self, data: bytes) -> str:
        """Stores content, less any known secret in it, and gives its hash."""
        digest = hashlib.sha256(data).hexdigest()
        if not self.database.query("SELECT 1 FROM contents WHERE digest = ?", digest):
            rest, gaps = self._secrets.scrubber.cut(data)
            row = digest, zlib.compress(rest, 1), json.dumps(gaps)
            self.database.query("INSERT OR IGNORE INTO contents VALUES (?, ?, ?)", *row)
        return digest

    def content(self, digest: str) -> bytes:
        if not digest:
            return b""
        for row in self.database.query("SELECT data, gaps FROM contents WHERE digest = ?", digest):
            with suppress(zlib.error):
                data = self._secrets.scrubber.mend(zlib.decompress(row["data"]), json.loads(row["gaps"]))
                if data is None:
                    raise ContentUnavailable(
                        "held a secret that is no longer set, and secrets are not stored"
                    )
                if hashlib.sha256(data).hexdigest() == digest:
                    return data
        raise ContentUnavailable("is missing or damaged in the store")

    def files(self) -> dict[str, tuple[str, str]]:
        """The stamp and the content's hash of each file, as it was last read."""
        return {os.fsdecode(row[0]): (row[1], row[2]) for row in self.database.query("SELECT * FROM files")}

    def note_file(self, path: str, stamp: str, digest: str) -> None:
        self.database.query("REPLACE INTO files VALUES (?, ?, ?)", os.fsencode(path), stamp, digest)

    def forget_file(self, path: str) -> None:
        self.database.query("DELETE FROM files WHERE path = ?", os.fsencode(path))

    def prompt(self, prompt_id: str) -> PromptRecord:
        rows = self.database.query("SELECT * FROM prompts WHERE id = ?", prompt_id)
        return PromptRecord(**rows[0]) if rows else PromptRecord(prompt_id)

    def save(self, prompt: PromptRecord) -> None:
        row = prompt.id, time.time(), prompt.undone_in, prompt.rewound_from, prompt.told, prompt.expired
        self.database.query("REPLACE INTO prompts VALUES (?, ?, ?, ?, ?, ?)", *row)

    def last_undone(self, session_id: str) -> PromptRecord | None:
        sql = "SELECT * FROM prompts WHERE undone_in = ? ORDER BY updated DESC LIMIT 1"
        return next((PromptRecord(**row) for row in self.database.query(sql, session_id)), None)

    def untold(self) -> list[PromptRecord]:
        """The prompts that were undone or redone since the model last heard of them."""
        sql = "SELECT * FROM prompts WHERE told != (undone_in != '') ORDER BY updated"
        return [PromptRecord(**row) for row in self.database.query(sql)]

    def note_told(self, prompt: PromptRecord) -> None:
        self.database.query("UPDATE prompts SET told = ? WHERE id = ?", bool(prompt.undone_in), prompt.id)

    def changes(self, prompt_id: str) -> list[FileChange]:
        """In the order in which they were made."""
        rows = self.database.query("SELECT * FROM changes WHERE prompt = ? ORDER BY number", prompt_id)
        return [FileChange(os.fsdecode(row[2]), Version(*row[3:5]), Version(*row[5:7])) for row in rows]

    def add_changes(self, prompt_id: str, changes: Iterable[FileChange], *, replace: bool = False) -> None:
        if replace:
            self.database.query("DELETE FROM changes WHERE prompt = ?", prompt_id)
        for path, old, new in changes:
            row = prompt_id, os.fsencode(path), *old, *new
            self.database.query("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?)", *row)

    def omissions(self, prompt_id: str) -> dict[str, list[str]]:
        """For each reason, what cannot be taken back because of it."""
        found: dict[str, list[str]] = {}
        for row in self.database.query("SELECT * FROM omissions WHERE prompt = ? ORDER BY 2, 3", prompt_id):
            found.setdefault(row["reason"], []).append(row["subject"])
        return found

    def add_omissions(self, prompt_id: str, omissions: Iterable[tuple[str, str]]) -> None:
        for reason, subject in sorted(omissions)[:_MAX_OMISSIONS]:
            row = prompt_id, reason, self._secrets.scrub(well_formed(subject))
            self.database.query("INSERT OR IGNORE INTO omissions VALUES (?, ?, ?)", *row)

    def remove_omission(self, prompt_id: str, reason: str, subject: str) -> None:
        sql = "DELETE FROM omissions WHERE prompt = ? AND reason = ? AND subject = ?"
        self.database.query(sql, prompt_id, reason, subject)

    def in_use(self) -> AbstractContextManager[None]:
        """Held while a call is recorded. No process then expires content or plays changes back."""
        return self._locked(fcntl.LOCK_SH)

    def alone(self) -> AbstractContextManager[None]:
        """Raises StoreBusy while any call is recorded, which would take the changes for its own."""
        return self._locked(fcntl.LOCK_EX | fcntl.LOCK_NB)

    @contextmanager
    def _locked(self, how: int) -> Iterator[None]:
        with (self._folder / "lock").open("ab") as lock:
            try:
                fcntl.flock(lock, how)
            except BlockingIOError:
                raise StoreBusy("A tool is running in this folder. Try again when it has ended.") from None
            try:
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)

    def expire(self) -> None:
        """Drops old prompts, the oldest while the history is too large, and the stores of idle projects."""
        oldest = time.time() - KEEP_DAYS * 86400
        (self._folder / "lock").touch()
        for lock in self._folder.parent.glob("*/lock"):
            with suppress(OSError):
                if lock.parent != self._folder and lock.stat().st_mtime < oldest:
                    shutil.rmtree(lock.parent)
        with suppress(StoreBusy), self.alone(), self.database.transaction():
            # The last prompt that changed anything stays whatever its size, unless it is old.
            sql = "SELECT id, updated FROM prompts WHERE NOT expired ORDER BY updated"
            prompts = self.database.query(sql)
            for row in prompts:
                if row["updated"] >= oldest and (row is prompts[-1] or self._bytes() <= MAX_HISTORY_BYTES):
                    break
                self.database.query("UPDATE prompts SET expired = 1 WHERE id = ?", row["id"])
                for table in ("changes", "omissions"):
                    self.database.query(f"DELETE FROM {table} WHERE prompt = ?", row["id"])
            used = f"{_DIGESTS_IN_CHANGES} UNION SELECT digest FROM files"
            unused = f"SELECT digest FROM contents EXCEPT SELECT * FROM ({used})"
            self.database.query(f"DELETE FROM contents WHERE digest IN ({unused})")

    def _bytes(self) -> float:
        sql = f"SELECT total(length(data)) FROM contents WHERE digest IN ({_DIGESTS_IN_CHANGES})"
        return float(self.database.query(sql)[0][0])

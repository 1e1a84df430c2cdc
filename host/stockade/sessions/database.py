"""The SQLite database, which several processes may share."""

import errno
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import anyio

from stockade.base.errors import NewerFormat, StockadeError, write_remedy
from stockade.base.text import one_line
from stockade.config.paths import private_folder

# The format's version is the number of these that have been applied. A released one never changes.
_MIGRATIONS = Path(__file__).with_name("migrations")
_BUSY_SECONDS = 30
_NEARLY_FULL_BYTES = 64 << 10
_UNWRITABLE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)


class Database:
    def __init__(self, path: Path, migrations: Path = _MIGRATIONS) -> None:
        """Any thread may use it, but only one at a time."""
        self._path, self._migrations = path, migrations
        self.claims = path.with_name("open-sessions")  # holds a lock file for each session in use
        with self._explained():
            private_folder(path.parent)
            if not path.exists():
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
            self._connection = sqlite3.connect(
                path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._enter_wal_mode()
            # In WAL mode every commit survives the death of the process. `sync` covers a power cut.
            self._connection.execute("PRAGMA synchronous = NORMAL")
            self._connection.execute("PRAGMA foreign_keys = ON")
        self._migrate()

    def close(self) -> None:
        self._connection.close()

    async def sync(self) -> None:
        """Waits until every commit so far is on the disk. It runs in a thread, so hooks are not held up."""

        def sync_log() -> None:
            # Commits go to the write-ahead log. SQLite syncs the main file itself when it moves them.
            with self._explained(), open(f"{self._path}-wal", "rb") as log:
                os.fsync(log.fileno())

        await anyio.to_thread.run_sync(sync_log)

    def query(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        """Runs one statement, which commits by itself unless a transaction is open."""
        with self._explained():
            cursor = self._connection.cursor()
            cursor.row_factory = sqlite3.Row
            return cursor.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Never await inside one: every task shares the connection."""
        if self._connection.in_transaction:
            yield
            return
        self.query("BEGIN IMMEDIATE")
        try:
            yield
            self.query("COMMIT")
        finally:
            self._connection.rollback()

    def _enter_wal_mode(self) -> None:
        # SQLite does not apply its busy time-out to this switch.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _migrate(self) -> None:
        scripts = sorted(self._migrations.glob("*.sql"))
        if self._version() == len(scripts):
            return
        with self.transaction():
            version = self._version()
            if version > len(scripts):
                raise NewerFormat(self._path)
            for script in scripts[version:]:
                statement = ""
                for line in script.read_text(encoding="utf-8").splitlines(keepends=True):
                    statement += line
                    if sqlite3.complete_statement(statement):
                        self.query(statement)
                        statement = ""
            self.query(f"PRAGMA user_version = {len(scripts)}")

    def _version(self) -> int:
        return int(self.query("PRAGMA user_version")[0][0])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            raise StockadeError(f"Cannot use {self._path}: {self._diagnosis(error)}") from error

    def _diagnosis(self, error: Exception) -> str:
        code = getattr(error, "sqlite_errorcode", 0)
        if code == sqlite3.SQLITE_CONSTRAINT_FOREIGNKEY:
            return "the session has been deleted. Start a new one."
        if code & 0xFF == sqlite3.SQLITE_BUSY:
            return f"another program has held it for {_BUSY_SECONDS} s. Close that program."
        if isinstance(error, OSError):
            return f"{error.strerror}. {write_remedy(error)}"
        if code & 0xFF in _UNWRITABLE:
            # A full disk is often reported as no more than an I/O error.
            full = code == sqlite3.SQLITE_FULL
            with suppress(OSError):
                full |= shutil.disk_usage(self._path.parent).free < _NEARLY_FULL_BYTES
            cause = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) if full else OSError(0, str(error))
            return f"{cause.strerror}. {write_remedy(cause)}"
        # Damage to a table's definition or to stored text has no code of its own.
        if code & 0xFF not in (0, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return f"{error}."
        return (
            f"it is damaged ({one_line(str(error))}). Move it aside, with any -wal and -shm file, to start "
            "afresh; sqlite3's .recover command can save what it holds."
        )

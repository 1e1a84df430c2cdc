"""What the host stores for one extension. It is keyed by source, so a namesake cannot read it."""

from typing import Literal

from stockade.base.errors import Refused
from stockade.sessions.database import Database

# `host` holds what the host knows about the extension, which the extension cannot reach.
Space = Literal["storage", "config", "host"]


class Storage:
    """One extension's keys and values in the database, up to `max_mb`."""

    def __init__(self, database: Database, source: str, max_mb: int) -> None:
        self._database, self._source, self._max_mb = database, source, max_mb

    def get(self, space: Space, key: str) -> str | None:
        rows = self._database.query(
            "SELECT value FROM extension_storage WHERE source = ? AND space = ? AND key = ?",
            *(self._source, space, key),
        )
        return str(rows[0]["value"]) if rows else None

    def keys(self, space: Space, prefix: str = "") -> list[str]:
        rows = self._database.query(
            "SELECT key FROM extension_storage WHERE source = ? AND space = ? ORDER BY key",
            self._source,
            space,
        )
        return [row["key"] for row in rows if row["key"].startswith(prefix)]

    def set(self, space: Space, key: str, value: str | None) -> None:
        """Stores the value, or deletes the key if the value is None."""
        with self._database.transaction():
            old = self.get(space, key)
            if space != "host":
                self.charge(_size(key, value) - _size(key, old))
            self._database.query(
                "DELETE FROM extension_storage WHERE source = ? AND space = ? AND key = ?",
                self._source,
                space,
                key,
            )
            if value is not None:
                self._database.query(
                    "INSERT INTO extension_storage VALUES (?, ?, ?, ?)", self._source, space, key, value
                )

    def charge(self, size: int) -> None:
        """Counts bytes that are stored for the extension, here or in a session, against its limit."""
        used = int(self.get("host", "bytes") or 0) + size
        if size > 0 and used > self._max_mb << 20:
            raise Refused(
                f"Its storage is full, at {self._max_mb} MB. Delete some, or raise limits.storage_mb."
            )
        self.set("host", "bytes", str(used))


def _size(key: str, value: str | None) -> int:
    # A row costs something even when it is empty.
    return 0 if value is None else len(key.encode()) + len(value.encode()) + 64

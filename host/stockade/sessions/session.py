"""One session: a tree of entries, and the branch that is in use."""

import secrets
import time

from stockade.errors import UsageError
from stockade.sessions import conversation
from stockade.sessions.database import Database
from stockade_protocol import pb


class Session:
    """Every change is committed before it is seen here. Readers must not change what they read."""

    def __init__(self, database: Database, info: pb.SessionInfo) -> None:
        self._database = database
        self.info = info
        rows = database.query("SELECT body FROM entries WHERE session_id = ? ORDER BY position", info.id)
        self.entries = {entry.id: entry for entry in (pb.Entry.FromString(row["body"]) for row in rows)}
        self._read_branch()

    @property
    def id(self) -> str:
        return self.info.id

    def append(self, entry: pb.Entry) -> pb.Entry:
        """Stores the entry after the leaf, and gives it its id."""
        entry.id, entry.parent_id, entry.created = secrets.token_hex(6), self.info.leaf_id, time.time()
        if entry.HasField("message"):
            entry.message.id = entry.id
        with self._database.transaction():
            self._database.query(
                "INSERT INTO entries (session_id, id, body) VALUES (?, ?, ?)",
                *(self.id, entry.id, entry.SerializeToString()),
            )
            self._save_leaf(entry.id)
        self.entries[entry.id] = entry
        self._follow(entry)
        return entry

    def entry(self, entry_id: str) -> pb.Entry:
        if entry_id not in self.entries:
            raise UsageError(f"Session {self.id} has no entry {entry_id!r}.")
        return self.entries[entry_id]

    def path_to(self, entry_id: str) -> list[pb.Entry]:
        """The entries from the root to this one; none for an empty id."""
        path = []
        while entry_id:
            path.append(self.entry(entry_id))
            entry_id = path[-1].parent_id
        return path[::-1]

    def move_leaf(self, entry_id: str) -> None:
        self.path_to(entry_id)
        self._save_leaf(entry_id)
        self._read_branch()

    def set_label(self, entry_id: str, label: str) -> None:
        entry = self.entry(entry_id)
        entry.label = label
        self._database.query(
            "UPDATE entries SET body = ? WHERE session_id = ? AND id = ?",
            *(entry.SerializeToString(), self.id, entry_id),
        )

    def describe(self, name: str, archived: bool) -> None:
        self._database.query(
            "UPDATE sessions SET name = ?, archived = ? WHERE id = ?", name, archived, self.id
        )
        self.info.name, self.info.archived = name, archived

    def _save_leaf(self, entry_id: str) -> None:
        now = time.time()
        self._database.query(
            "UPDATE sessions SET leaf_id = ?, updated = ? WHERE id = ?", entry_id, now, self.id
        )
        self.info.leaf_id, self.info.updated = entry_id, now

    def _read_branch(self) -> None:
        self.branch: list[pb.Entry] = []
        self.messages: list[pb.Message] = []
        self.selection = pb.Selection()
        for entry in self.path_to(self.info.leaf_id):
            self._follow(entry)

    def _follow(self, entry: pb.Entry) -> None:
        self.branch.append(entry)
        self.selection.MergeFrom(entry.selection)
        conversation.apply(self.messages, entry)

"""One session: a tree of entries, and the branch that is in use."""

import secrets
import time
from collections.abc import Iterable

from google.protobuf.message import DecodeError

from stockade.base.content import text_of
from stockade.base.errors import StockadeError, UsageError
from stockade.base.text import one_line
from stockade.sessions import conversation
from stockade.sessions.database import Database
from stockade_protocol import pb

_OPENING_CHARACTERS = 120


def opening_of(entries: Iterable[pb.Entry]) -> str:
    """What a session with no name is known by."""
    first = next((entry.message for entry in entries if entry.HasField("message")), None)
    return "" if first is None else one_line(text_of(first.content), _OPENING_CHARACTERS) or "(no text)"


class Session:
    """Every change is committed before it is seen here. Readers must not change what they read."""

    def __init__(self, database: Database, info: pb.SessionInfo) -> None:
        self._database = database
        self.info = info
        rows = database.query("SELECT body FROM entries WHERE session_id = ? ORDER BY position", info.id)
        try:
            self.entries = {entry.id: entry for entry in (pb.Entry.FromString(row["body"]) for row in rows)}
            self._read_branch()
        except (DecodeError, TypeError, UsageError):
            raise StockadeError(f"Session {info.id} is damaged. Start a new one, or open another.") from None

    @property
    def id(self) -> str:
        return self.info.id

    def append(self, *entries: pb.Entry, source: str = "", charged: int = 0) -> None:
        """Stores all of them after the leaf, or none, and gives each its id.

        `source` owns them, and gets `charged` bytes of its storage back when each is deleted.
        """
        leaf_id, opening, now = self.info.leaf_id, self.info.opening or opening_of(entries), time.time()
        with self._database.transaction():
            for entry in entries:
                entry.id, entry.parent_id, entry.created = secrets.token_hex(6), leaf_id, now
                leaf_id = entry.id
                if entry.HasField("message"):
                    entry.message.id = entry.id
                self._database.query(
                    "INSERT INTO entries (session_id, id, body, source, charged) VALUES (?, ?, ?, ?, ?)",
                    *(self.id, entry.id, entry.SerializeToString(), source, charged),
                )
            self._database.query(
                "UPDATE sessions SET leaf_id = ?, opening = ?, updated = ? WHERE id = ?",
                *(leaf_id, opening, now, self.id),
            )
        self.info.leaf_id, self.info.opening, self.info.updated = leaf_id, opening, now
        for entry in entries:
            self.entries[entry.id] = entry
            self._follow(entry)

    def owned_by(self, source: str) -> list[pb.Entry]:
        """Those on the branch."""
        rows = self._database.query(
            "SELECT id FROM entries WHERE session_id = ? AND source = ?", self.id, source
        )
        owned = {row["id"] for row in rows}
        return [entry for entry in self.branch if entry.id in owned]

    def entry(self, entry_id: str) -> pb.Entry:
        if entry_id not in self.entries:
            raise UsageError(f"Session {self.id} has no entry {one_line(entry_id, 40)!r}.")
        return self.entries[entry_id]

    def children(self) -> dict[str, list[pb.Entry]]:
        """The entries, by their parent's id. The roots are under an empty one."""
        found: dict[str, list[pb.Entry]] = {}
        for entry in self.entries.values():
            found.setdefault(entry.parent_id, []).append(entry)
        return found

    def path_to(self, entry_id: str) -> list[pb.Entry]:
        """The entries from the root to this one; none for an empty id."""
        path = []
        while entry_id:
            path.append(self.entry(entry_id))
            entry_id = path[-1].parent_id
        return path[::-1]

    def move_leaf(self, entry_id: str) -> None:
        self.path_to(entry_id)
        now = time.time()
        self._database.query(
            "UPDATE sessions SET leaf_id = ?, updated = ? WHERE id = ?", entry_id, now, self.id
        )
        self.info.leaf_id, self.info.updated = entry_id, now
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

    def _read_branch(self) -> None:
        self.branch: list[pb.Entry] = []
        self.messages: list[pb.Message] = []
        self.selection = pb.Selection()
        # For each field of the selection, the entry that last set it.
        self.choices: dict[str, pb.Entry] = {}
        for entry in self.path_to(self.info.leaf_id):
            self._follow(entry)

    def _follow(self, entry: pb.Entry) -> None:
        self.branch.append(entry)
        self.selection.MergeFrom(entry.selection)
        self.choices.update((field.name, entry) for field, _ in entry.selection.ListFields())
        conversation.apply(self.messages, entry)

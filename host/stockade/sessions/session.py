"""One session: a tree of entries, and the branch that is in use."""

import json
import secrets
import time
from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError

from stockade.base.content import text_of, tool_calls
from stockade.base.errors import StockadeError, UsageError
from stockade.base.text import one_line
from stockade.sessions import conversation
from stockade.sessions.claim import SessionClaim
from stockade.sessions.database import Database
from stockade_protocol import pb

_OPENING_CHARACTERS = 120


def opening_of(entries: Iterable[pb.Entry]) -> str:
    """What a session with no name is known by."""
    first = next((entry.message for entry in entries if entry.HasField("message")), None)
    return "" if first is None else one_line(text_of(first.content), _OPENING_CHARACTERS) or "(no text)"


class Session:
    """A stored conversation.

    Each change is committed before it shows here, and readers must change nothing.
    """

    def __init__(self, database: Database, info: pb.SessionInfo) -> None:
        self._database, self._claim = database, SessionClaim(database.claims / info.id)
        self.info = info
        self.entries: dict[str, pb.Entry] = {}
        self.unstarted_calls: list[str] = []  # the ids of the latest calls that have not begun to run
        self._read()

    @property
    def id(self) -> str:
        return self.info.id

    def claim(self) -> bool:
        """Makes this the only writer of the session. Gives False if it is open for writing elsewhere."""
        if self._claim.held:
            return True
        if not self._claim.take():
            return False
        # The previous writer may have gone on since the session was read.
        rows = self._database.query("SELECT leaf_id, opening FROM sessions WHERE id = ?", self.id)
        if rows and rows[0]["leaf_id"] != self.info.leaf_id:
            self.info.leaf_id, self.info.opening = rows[0]
            self._read()
        return True

    def release(self) -> None:
        self._claim.release()

    async def sync(self) -> None:
        await self._database.sync()

    def append(self, *entries: pb.Entry, source: str = "", charged: int = 0, dequeued: str = "") -> None:
        """Stores all of them after the leaf, or none, and gives each its id.

        `source` owns them, and gets `charged` bytes of its storage back when each is deleted.
        `dequeued` is the id of the queued message that they replace.
        """
        self._require_claim()
        unstarted = self.unstarted_calls
        leaf_id, opening, now = self.info.leaf_id, self.info.opening or opening_of(entries), time.time()
        with self._database.transaction():
            for entry in entries:
                entry.id, entry.parent_id, entry.created = secrets.token_hex(6), leaf_id, now
                leaf_id = entry.id
                if entry.HasField("message"):
                    entry.message.id = entry.id
                if entry.message.role == pb.ROLE_ASSISTANT:
                    unstarted = [each.id for each in tool_calls(entry.message) if not each.provider_executed]
                self._database.query(
                    "INSERT INTO entries (session_id, id, body, source, charged) VALUES (?, ?, ?, ?, ?)",
                    *(self.id, entry.id, entry.SerializeToString(), source, charged),
                )
            self._database.query(
                "UPDATE sessions SET leaf_id = ?, opening = ?, updated = ?, unstarted_calls = ? WHERE id = ?",
                *(leaf_id, opening, now, json.dumps(unstarted), self.id),
            )
            if dequeued:
                self.remove_queued(dequeued)
        self.unstarted_calls = unstarted
        self.info.leaf_id, self.info.opening, self.info.updated = leaf_id, opening, now
        for entry in entries:
            self.entries[entry.id] = entry
            self._follow(entry)

    def mark_started(self, call_id: str) -> None:
        """Records that a call is about to run, so that after a crash the others are known not to have."""
        if call_id in self.unstarted_calls:
            rest = [each for each in self.unstarted_calls if each != call_id]
            self._database.query(
                "UPDATE sessions SET unstarted_calls = ? WHERE id = ?", json.dumps(rest), self.id
            )
            self.unstarted_calls = rest

    def store_queued(self, prompt_id: str, message: pb.Message) -> None:
        self._require_claim()
        # A session with no opening is neither listed nor continued, and this message would be out of reach.
        opening = self.info.opening or opening_of([pb.Entry(message=message)])
        with self._database.transaction():
            self._database.query(
                "INSERT INTO queued_messages (session_id, id, body) VALUES (?, ?, ?)",
                *(self.id, prompt_id, message.SerializeToString()),
            )
            self._database.query("UPDATE sessions SET opening = ? WHERE id = ?", opening, self.id)

    def remove_queued(self, prompt_id: str) -> None:
        self._database.query(
            "DELETE FROM queued_messages WHERE session_id = ? AND id = ?", self.id, prompt_id
        )

    def queued(self) -> dict[str, pb.Message]:
        """The stored queue, oldest first, by each prompt's id."""
        query = "SELECT id, body FROM queued_messages WHERE session_id = ? ORDER BY position"
        return {row["id"]: pb.Message.FromString(row["body"]) for row in self._database.query(query, self.id)}

    def prefix_part(self, name: str) -> Any:
        """What `keep_prefix_part` stored under this name, or None."""
        rows = self._database.query(
            "SELECT body FROM prefix_parts WHERE session_id = ? AND name = ?", self.id, name
        )
        return json.loads(rows[0]["body"]) if rows else None

    def keep_prefix_part(self, name: str, value: object) -> None:
        """Stores something that the model is sent beside the messages, and that must stay the same."""
        self._database.query(
            "INSERT OR REPLACE INTO prefix_parts VALUES (?, ?, ?)", self.id, name, json.dumps(value)
        )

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
        self._require_claim()
        self.path_to(entry_id)
        now = time.time()
        self._database.query(
            "UPDATE sessions SET leaf_id = ?, updated = ?, unstarted_calls = '[]' WHERE id = ?",
            entry_id,
            now,
            self.id,
        )
        self.info.leaf_id, self.info.updated, self.unstarted_calls = entry_id, now, []
        self._read_branch()

    def set_label(self, entry_id: str, label: str) -> None:
        entry = self.entry(entry_id)
        entry.label = label
        self._database.query(
            "UPDATE entries SET body = ? WHERE session_id = ? AND id = ?",
            *(entry.SerializeToString(), self.id, entry_id),
        )

    def rewrite(self, entry_id: str, *content: pb.Content) -> None:
        """Replaces the content of a message that is stored while it is still growing."""
        entry = self.entry(entry_id)
        del entry.message.content[:]
        entry.message.content.extend(content)
        self.set_label(entry_id, entry.label)

    def describe(self, name: str, archived: bool) -> None:
        self._database.query(
            "UPDATE sessions SET name = ?, archived = ? WHERE id = ?", name, archived, self.id
        )
        self.info.name, self.info.archived = name, archived

    def _require_claim(self) -> None:
        if not self.claim():
            raise UsageError(
                f"Session {self.id} is open in another stockade. Close that one, or fork the session."
            )

    def _read(self) -> None:
        query = self._database.query
        rows = query("SELECT body FROM entries WHERE session_id = ? ORDER BY position", self.id)
        unstarted = query("SELECT unstarted_calls FROM sessions WHERE id = ?", self.id)
        try:
            self.unstarted_calls = json.loads(unstarted[0][0]) if unstarted else []
            self.entries = {entry.id: entry for entry in (pb.Entry.FromString(row["body"]) for row in rows)}
            self._read_branch()
        except (DecodeError, TypeError, ValueError, UsageError):
            raise StockadeError(f"Session {self.id} is damaged. Start a new one, or open another.") from None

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

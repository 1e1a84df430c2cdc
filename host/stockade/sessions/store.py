"""The sessions of one workspace."""

import os
import re
import secrets
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from google.protobuf.message import DecodeError

from stockade.base.content import text_of
from stockade.base.errors import UsageError
from stockade.base.text import well_formed
from stockade.sessions.claim import SessionClaim
from stockade.sessions.database import Database
from stockade.sessions.session import Session, opening_of
from stockade_protocol import pb

_COLUMNS = "id, name, parent_id, subagent, archived, created, updated, leaf_id, opening"
_AROUND = 20


def titles(sessions: Sequence[pb.SessionInfo]) -> dict[str, str]:
    """What each session is listed as, by id. A fork starts as its original does, so it gets a number."""
    seen, found = Counter[str](), {}
    for each in sorted(sessions, key=lambda info: info.created):
        title = each.name or each.opening
        if not each.name and title and each.parent_id:
            seen[title] += 1
            title = f"Fork {seen[title]}: {title}"
        found[each.id] = title
    return found


class SessionStore:
    def __init__(self, database: Database, workspace: Path) -> None:
        self._database = database
        self._workspace = os.fsencode(workspace)

    def create(self, *, name: str = "", parent_id: str = "", subagent: bool = False) -> Session:
        return self.open(self._insert(pb.SessionInfo(name=name, parent_id=parent_id, subagent=subagent)))

    def copy(self, original: Session, entries: Sequence[pb.Entry], leaf_id: str) -> Session:
        """A new session that holds these entries of another, with their ids and owners."""
        info = pb.SessionInfo(parent_id=original.id, leaf_id=leaf_id, opening=opening_of(entries))
        with self._database.transaction():
            session_id = self._insert(info)
            for entry in entries:
                self._database.query(
                    "INSERT INTO entries (session_id, id, body, source) "
                    "SELECT ?, id, body, source FROM entries WHERE session_id = ? AND id = ?",
                    *(session_id, original.id, entry.id),
                )
        return self.open(session_id)

    def claim_or_fork(self, session: Session) -> Session:
        """Gives the session to write to: this one or, if another stockade has it open, a copy of it."""
        if not session.claim():
            session = self.copy(session, list(session.entries.values()), session.info.leaf_id)
            session.claim()
        return session

    def info(self, session_id: str) -> pb.SessionInfo:
        found = self._select("id = ?", well_formed(session_id))
        if not found:
            recent = ", ".join(info.id for info in self.all()[:5]) or "none"
            raise UsageError(f"This workspace has no session {session_id!r}. Its latest: {recent}.")
        return found[0]

    def open(self, session_id: str) -> Session:
        return Session(self._database, self.info(session_id))

    def all(self) -> list[pb.SessionInfo]:
        """The latest first."""
        return self._select("1")

    def search(self, session_id: str, wanted: re.Pattern[str], scrub: Callable[[str], str]) -> str | None:
        """The text round the first match in what the user and the model said, on any branch."""
        for row in self._database.query(
            "SELECT body FROM entries WHERE session_id = ? ORDER BY position", session_id
        ):
            with suppress(DecodeError):  # opening the session reports the damage
                message = pb.Entry.FromString(row["body"]).message
                text = "" if message.role == pb.ROLE_TOOL else text_of(message.content)
                # It is scrubbed before it is cut, because half of a secret would not be recognised.
                if wanted.search(text) and (found := wanted.search(text := scrub(text))):
                    return text[max(found.start() - _AROUND, 0) : found.end() + 4 * _AROUND]
        return None

    def latest(self, besides: Collection[str] = ()) -> Session | None:
        """The last one that the user worked in."""
        found = self._select("NOT subagent AND NOT archived AND opening != ''")
        return next((Session(self._database, info) for info in found if info.id not in besides), None)

    def delete(self, session_id: str) -> None:
        claim = SessionClaim(self._database.claims / self.info(session_id).id)
        if not claim.take():
            raise UsageError(f"Session {session_id} is open in another stockade. Close that one first.")
        self._database.query("DELETE FROM sessions WHERE id = ?", session_id)
        claim.release()

    def forget_if_unused(self, session_id: str) -> None:
        used = "EXISTS (SELECT 1 FROM {} WHERE session_id = sessions.id)".format
        unused = f"name = '' AND NOT {used('entries')} AND NOT {used('queued_messages')}"
        self._database.query(f"DELETE FROM sessions WHERE id = ? AND {unused}", session_id)

    def _insert(self, info: pb.SessionInfo) -> str:
        session_id, now = secrets.token_hex(8), time.time()
        self._database.query(
            f"INSERT INTO sessions (workspace, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, 0, ?, ?, ?, ?)",
            *(self._workspace, session_id, info.name, info.parent_id, info.subagent),
            *(now, now, info.leaf_id, info.opening),
        )
        return session_id

    def _select(self, condition: str, *parameters: object) -> list[pb.SessionInfo]:
        rows = self._database.query(
            f"SELECT {_COLUMNS} FROM sessions WHERE workspace = ? AND {condition} ORDER BY updated DESC",
            *(self._workspace, *parameters),
        )
        return [pb.SessionInfo(**row) for row in rows]

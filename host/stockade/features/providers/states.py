"""A provider's state for a conversation, which lasts only while the history that it saw does."""

import hashlib
from collections.abc import Iterable, Sequence

from stockade.sessions.database import Database
from stockade_protocol import pb


def fingerprint(message: pb.Message) -> bytes:
    """Of what a model reads. A message gets its id later, when it is stored."""
    read = pb.Message(
        role=message.role,
        content=message.content,
        tool_call_id=message.tool_call_id,
        is_error=message.is_error,
    )
    return hashlib.sha256(read.SerializeToString(deterministic=True)).digest()


class State:
    def __init__(self, database: Database, session_id: str, source: str, model: str) -> None:
        self._database, self._session_id, self._owner = database, session_id, (source, model)

    def take(self, messages: Sequence[pb.Message]) -> tuple[pb.Json | None, int]:
        """The state, and how many messages it covers. A reply that fails leaves none behind."""
        rows = self._database.query("SELECT * FROM provider_states WHERE session_id = ?", self._session_id)
        if not rows:
            return None, 0
        self._database.query("DELETE FROM provider_states WHERE session_id = ?", self._session_id)
        row, seen = rows[0], rows[0]["seen"]
        if (
            (row["source"], row["model"]) != self._owner
            or row["digest"] != _digest(map(fingerprint, messages[:seen]))
            or any(message.role == pb.ROLE_ASSISTANT for message in messages[seen:])
        ):
            return None, 0
        return pb.Json(text=row["state"]), seen

    def put(self, state: pb.Json, seen: Sequence[bytes]) -> None:
        self._database.query(
            "INSERT OR REPLACE INTO provider_states VALUES (?, ?, ?, ?, ?, ?)",
            *(self._session_id, *self._owner, len(seen), _digest(seen), state.text),
        )


def _digest(fingerprints: Iterable[bytes]) -> bytes:
    return hashlib.sha256(b"".join(fingerprints)).digest()

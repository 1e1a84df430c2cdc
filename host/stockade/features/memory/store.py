"""The memories that one workspace can reach: its own, the user's and those of profiles."""

import os
import re
import secrets
import time
from pathlib import Path

from stockade.base.errors import UsageError
from stockade.base.text import one_line
from stockade.sessions.database import Database
from stockade_protocol import pb

_MAX_CHARACTERS = 4000
_MAX_MEMORIES = 10_000
_COLUMNS = "id, content, type, scope, session_id, created"
_IN_REACH = "workspace IN (?, x'')"


class MemoryStore:
    def __init__(self, database: Database, workspace: Path) -> None:
        self._database, self._workspace = database, os.fsencode(workspace)

    def add(self, content: str, kind: int, scope: str, session_id: str) -> str:
        scope = _scope(scope or "project")
        _check(content)
        if kind not in pb.MemoryType.values():
            raise UsageError("A memory's type is task, user_preference or code_pattern.")
        with self._database.transaction():
            if same := self._select("scope = ? AND content = ?", scope, content):
                return same[0].id
            count = self._database.query(f"SELECT count(*) FROM memories WHERE {_IN_REACH}", self._workspace)
            if count[0][0] >= _MAX_MEMORIES:
                raise UsageError(f"There are already {_MAX_MEMORIES:,} memories. Delete some first.")
            memory_id = secrets.token_hex(6)
            self._database.query(
                f"INSERT INTO memories (workspace, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)",
                self._workspace if scope == "project" else b"",
                *(memory_id, content, kind or pb.MEMORY_TYPE_TASK, scope, session_id, time.time()),
            )
        return memory_id

    def get(self, memory_id: str) -> pb.Memory | None:
        return next(iter(self._select("id = ?", memory_id)), None)

    def all(self, scope: str = "") -> list[pb.Memory]:
        """The oldest first. With no scope, of every scope."""
        return self._select("scope = ?", _scope(scope)) if scope else self._select("1")

    def update(self, memory_id: str, content: str) -> bool:
        _check(content)
        if found := self.get(memory_id):
            query = "UPDATE memories SET content = ?, vector = NULL, vector_model = NULL WHERE id = ?"
            self._database.query(query, content, memory_id)
        return found is not None

    def delete(self, memory_id: str) -> bool:
        if found := self.get(memory_id):
            self._database.query("DELETE FROM memories WHERE id = ?", memory_id)
        return found is not None

    def vectors(self, model: str) -> dict[str, bytes]:
        query = f"SELECT id, vector FROM memories WHERE {_IN_REACH} AND vector_model = ?"
        return {row[0]: row[1] for row in self._database.query(query, self._workspace, model)}

    def save_vector(self, memory: pb.Memory, model: str, vector: bytes) -> None:
        """Unless its text has changed meanwhile."""
        query = "UPDATE memories SET vector = ?, vector_model = ? WHERE id = ? AND content = ?"
        self._database.query(query, vector, model, memory.id, memory.content)

    def _select(self, condition: str, *parameters: object) -> list[pb.Memory]:
        query = f"SELECT {_COLUMNS} FROM memories WHERE {_IN_REACH} AND {condition} ORDER BY rowid"
        return [pb.Memory(**row) for row in self._database.query(query, self._workspace, *parameters)]


def _scope(scope: str) -> str:
    if not re.fullmatch(r"project|user|profile:\S{1,100}", scope):
        raise UsageError(f"There is no scope {one_line(scope)}. Use project, user or profile:NAME.")
    return scope


def _check(content: str) -> None:
    if not content.strip() or len(content) > _MAX_CHARACTERS:
        raise UsageError(f"A memory is a text of 1 to {_MAX_CHARACTERS:,} characters.")

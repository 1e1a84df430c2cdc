"""What the user has typed in a workspace."""

import os
from collections.abc import Callable
from pathlib import Path

from stockade.base.text import well_formed
from stockade.sessions.database import Database

_KEPT = 1000
_MAX_CHARACTERS = 32_000


class History:
    def __init__(self, database: Database, workspace: Path, scrub: Callable[[str], str]) -> None:
        self._database, self._workspace, self._scrub = database, os.fsencode(workspace), scrub

    def add(self, text: str) -> None:
        # Extensions can read the history, and a `!!` command is the user's alone.
        if not text.strip() or len(text) > _MAX_CHARACTERS or text.startswith("!!"):
            return
        row, query = (self._workspace, self._scrub(well_formed(text))), self._database.query
        with self._database.transaction():
            query("DELETE FROM input_history WHERE workspace = ? AND text = ?", *row)
            query("INSERT INTO input_history (workspace, text) VALUES (?, ?)", *row)
            query(
                "DELETE FROM input_history WHERE position IN (SELECT position FROM input_history "
                "WHERE workspace = ? ORDER BY position DESC LIMIT -1 OFFSET ?)",
                *(self._workspace, _KEPT),
            )

    def recent(self) -> list[str]:
        """The latest first, each once."""
        rows = self._database.query(
            "SELECT text FROM input_history WHERE workspace = ? ORDER BY position DESC", self._workspace
        )
        return [row["text"] for row in rows if not row["text"].startswith("!!")]

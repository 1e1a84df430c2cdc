"""An extension that stores things in a home, and ways to read them back."""

import sqlite3
from contextlib import closing

from stockade.boundary.audit.log import read_records, verify
from stockade_protocol import pb

KEEPER = """
    @ext.tool
    async def keep(word: str, ctx: Context, count: int = 1):
        for number in range(count):
            await ctx.session.append_entry("note", f"{word} {number}")
            await ctx.storage.set(f"{word} {number}", number)
        return f"kept {word}"
"""


def rows(home, sql):
    with closing(sqlite3.connect(home / "stockade.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return [value for (value,) in database.execute(sql)]


def notes(home):
    entries = map(pb.Entry.FromString, rows(home, "SELECT body FROM entries ORDER BY position"))
    return [entry.custom.data.text.strip('"') for entry in entries if entry.HasField("custom")]


def audited_words(home):
    """Those of the calls that were allowed, from a log that verifies."""
    verify(home / "audit.jsonl")
    records = read_records(home / "audit.jsonl", lambda place: None)
    allowed = (each for each in records if (each["action"], each["decision"]) == ("tool", "allow"))
    return [each["detail"]["input"].get("word") for each in allowed]

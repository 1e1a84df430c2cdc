"""The request of the audit log's view."""

import json
from collections import deque
from pathlib import Path
from typing import Annotated

import anyio
from pydantic import Field

from stockade.base.errors import StockadeError
from stockade.base.text import inert
from stockade.boundary.audit import log
from stockade.boundary.audit.reading import changed_files, mentions, what_ran
from stockade.frontends.json_shapes import Record
from stockade.frontends.web.requests import request


class AuditRequests:
    """The page asks again and again, and each answer reads the whole log, so the last one is kept."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._found: tuple[object, Record] = None, {}
        self._verified: tuple[object, Record] = None, {}

    @request
    async def audit(self, wanted: str = "", rows: Annotated[int, Field(ge=1, le=100_000)] = 200) -> Record:
        """The newest records that mention `wanted`, and how many do in the whole log."""
        path = self._path
        files = path.parent.glob(f"{path.stem}*{path.suffix}")
        stamp = sorted((each, each.stat().st_ctime_ns, each.stat().st_size) for each in files)
        if (found := self._found)[0] != (asked := (stamp, wanted, rows)):
            found = self._found = asked, await anyio.to_thread.run_sync(_search, path, wanted, rows)
        if self._verified[0] != stamp:
            self._verified = stamp, await anyio.to_thread.run_sync(_verify, path)
        return found[1] | self._verified[1]


def _search(path: Path, wanted: str, rows: int) -> Record:
    every = log.read_records(path, lambda _place: None)
    latest = deque(enumerate((each for each in every if mentions(each, wanted)), 1), maxlen=rows)
    return {"rows": [_row(each) for _, each in reversed(latest)], "matches": latest[-1][0] if latest else 0}


def _verify(path: Path) -> Record:
    try:
        return {"verified": log.verify(path).records}
    except StockadeError as error:
        return {"problem": inert(str(error))}


def _row(record: Record) -> Record:
    row = {key: record.get(key, "") for key in ("seq", "time", "decision", "action", "actor", "subject")}
    row["reason"] = ", ".join(str(record[key]) for key in ("approver", "rule") if record.get(key))
    row["input"] = what_ran(record) or "\n".join(changed_files(record))
    row["record"] = json.dumps(record, indent=2, ensure_ascii=False)
    return {key: inert(str(value)) for key, value in row.items()}

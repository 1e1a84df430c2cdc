"""The requests of the extensions page and of the audit log."""

from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Literal

import anyio

from stockade.base.errors import StockadeError, UsageError
from stockade.base.text import inert, one_line
from stockade.boundary.audit import log as audit
from stockade.extensions.extension import Extension
from stockade.frontends.activity import gist
from stockade.frontends.json_shapes import Record
from stockade.frontends.web.requests import request
from stockade.host import Workbench
from stockade.policy.capabilities import Capability, Grants

_LOG_LINES = 200
_AUDIT_RECORDS = 500


class Inspection:
    def __init__(self, workbench: Workbench) -> None:
        self._workbench = workbench
        self._audited: tuple[object, Record] = None, {}

    @request
    async def extensions(self) -> list[Record]:
        loaded = {each.name: _loaded(each) for each in self._workbench.extensions.all}
        left_out = (self._left_out(name) for name in self._workbench.loader.failed if name not in loaded)
        return [*loaded.values(), *left_out]

    @request
    async def grant(self, extension: str, capabilities: list[str]) -> None:
        await self._workbench.loader.ask_grant(extension, Grants(capabilities))

    @request
    async def revoke(self, extension: str, capability: str) -> None:
        await self._workbench.loader.revoke(extension, [capability])

    @request
    async def switch_extension(self, extension: str, to: Literal["restart", "disable", "enable"]) -> None:
        getattr(self._workbench.loader, to)(extension)

    @request
    async def audit(self) -> Record:
        """The page asks again and again, and verifying reads the whole log."""
        path = self._workbench.paths.audit
        stamp = sorted(
            (each, each.stat().st_ctime_ns) for each in path.parent.glob(f"{path.stem}*{path.suffix}")
        )
        if stamp != self._audited[0]:
            self._audited = stamp, await anyio.to_thread.run_sync(_read_audit, path)
        return self._audited[1]

    def _left_out(self, name: str) -> Record:
        needs: list[Record] = []
        with suppress(UsageError):  # its manifest could not be read
            needs = [
                _capability(each)
                for each in Grants(self._workbench.loader.source_of(name).manifest.capabilities)
            ]
        problem = inert(str(self._workbench.loader.failed[name]))
        blank: Record = {"facts": [], "holds": [], "log": []}
        return blank | {"name": inert(name), "state": "left out", "problem": problem, "lacks": needs}


def _loaded(extension: Extension) -> Record:
    manifest = extension.source.manifest
    wanted = [*manifest.capabilities, *manifest.optional]
    for refusal in extension.refusals:
        with suppress(StockadeError):  # it may have asked for nonsense
            wanted.append(Capability.parse(refusal.capability))
    return {
        "name": extension.name,
        "state": extension.state,
        "facts": [inert(each) for each in (manifest.runtime, extension.runner, extension.source.id) if each],
        "problem": inert(str(extension.error or "")),
        "holds": [_capability(each) for each in extension.grants],
        "lacks": [_capability(each) for each in Grants(wanted) if not extension.grants.allows(each)],
        "log": [inert(line) for line in list(extension.log.recent)[-_LOG_LINES:]],
    }


def _capability(capability: Capability) -> Record:
    return {"name": str(capability), "words": inert(capability.describe()), "sensitive": capability.sensitive}


def _read_audit(path: Path) -> Record:
    latest = deque(audit.read_records(path, lambda _place: None), maxlen=_AUDIT_RECORDS)
    rows = [_row(each) for each in reversed(latest)]
    try:
        return {"rows": rows, "verified": audit.verify(path).records}
    except StockadeError as error:
        return {"rows": rows, "problem": inert(str(error))}


def _row(record: Record) -> Record:
    row = {key: record.get(key, "") for key in ("time", "decision", "action", "actor", "subject")}
    row["reason"] = ", ".join(str(record[key]) for key in ("approver", "rule") if record.get(key))
    detail = record.get("detail")
    row["input"] = one_line(gist(detail.get("input")), 300) if isinstance(detail, dict) else ""
    return {key: inert(str(value)) for key, value in row.items()}

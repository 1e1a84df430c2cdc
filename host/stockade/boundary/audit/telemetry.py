"""Exports over OpenTelemetry: audit records as log events, and runs and tool calls as spans.

Only what is named here leaves the machine: no prompt, argument, result, path or error text.
"""

import os
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Protocol, cast

import anyio
import anyio.to_thread

from stockade.base.errors import UsageError
from stockade.base.events import Event, EventStream
from stockade.base.lazy import lazy_module
from stockade.boundary.audit.log import AuditLog
from stockade.policy.endpoints import Endpoint
from stockade.policy.team import Layer

_otlp = lazy_module("stockade.boundary.audit.otlp")

VARIABLE = "STOCKADE_OTEL_ENDPOINT"

_FIELDS = ("seq", "action", "decision", "actor", "approver", "session", "prev", "hash")
_WHERE = ("login", "machine", "repository")
# The actions whose subject is a name or a host, never a path or somebody's words.
_NAMED = ("tool", "call", "grant", "revoke", "net", "request", "host", "secret", "autonomy")
# A rule may go on to quote a command, and a refusal stands in for one, so only its origin is taken.
_ORIGIN = re.compile(
    r"(policy(\.[\w.-]+)?|approval\.[\w.-]+|default|autonomy|mode|answer|--allow|--grant|remembered|basic"
    r"|question|grants\.toml|tools:approve:[\w.-]+|extension [\w-]+|ext \w+|not (offered|granted)"
    r"|unprotected workspace|result (supplied|rewritten))( = \w+)?(?= |$)",
    re.ASCII,
)


def attributes_of(record: Mapping[str, Any]) -> dict[str, str | int]:
    found = {key: record.get(key) for key in (*_FIELDS, *_WHERE)}
    if record.get("action") in _NAMED:
        subject = str(record.get("subject"))
        found["subject"] = re.sub(r"(?s)^(fs:\w+):.*", r"\1", subject).partition("/")[0]
    if origin := _ORIGIN.match(str(record.get("rule"))):
        found["rule"] = origin[0]
    if isinstance(detail := record.get("detail"), dict):
        found |= {key: detail.get(key) for key in ("extension", "digest", "call")}
    return {
        f"stockade.{key}": value for key, value in found.items() if value and isinstance(value, str | int)
    }


def collectors(layers: Sequence[Layer]) -> list[str]:
    """The team's and the user's. OpenTelemetry's own variables never switch export on."""
    found = [str(layer.policy.otel_endpoint) for layer in layers if layer.policy.otel_endpoint]
    if given := os.environ.get(VARIABLE):
        found.append(address(given, VARIABLE))
    return list(dict.fromkeys(found))


def address(text: str, where: str) -> str:
    try:
        return str(Endpoint.parse(text))
    except ValueError:
        raise UsageError(f"{where} must be a collector's address, such as http://localhost:4318.") from None


class RecordExporter(Protocol):
    def record(self, record: Mapping[str, Any], body: Mapping[str, Any] | None = None) -> None: ...
    def event(self, event: Event, session: str) -> None: ...
    def flush(self) -> bool: ...
    def close(self) -> bool: ...


def open_exporter(endpoints: Sequence[str], scrub: Callable[[str], str] = str) -> RecordExporter:
    return cast(RecordExporter, _otlp.Exporter(endpoints, scrub))


@asynccontextmanager
async def exporting(
    layers: Sequence[Layer],
    audit: AuditLog,
    events: EventStream,
    scrub: Callable[[str], str],
    warn: Callable[[str], None],
) -> AsyncIterator[None]:
    """Does nothing, and imports nothing, unless a collector is configured."""
    if not (endpoints := collectors(layers)):
        yield
        return
    exporter = open_exporter(endpoints, scrub)
    audit.listeners.append(exporter.record)
    try:
        with events.listening(exporter.event):
            yield
    finally:
        audit.listeners.remove(exporter.record)
        with anyio.CancelScope(shield=True):
            if not await anyio.to_thread.run_sync(exporter.close):
                warn(
                    f"Not everything reached {', '.join(endpoints)}. `stockade audit export` sends it again."
                )

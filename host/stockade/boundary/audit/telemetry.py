"""Exports over OpenTelemetry: audit records as log events, and runs and tool calls as spans.

Only what is named here leaves the machine: no prompt, argument, result, path or error text.
"""

import logging
import os
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import anyio
import anyio.to_thread

from stockade.base.errors import Refused, UsageError
from stockade.base.events import Event, EventStream, RunResult
from stockade.boundary.audit.log import AuditLog
from stockade.policy.endpoints import Endpoint
from stockade.policy.team import Layer
from stockade_protocol import pb

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span

VARIABLE = "STOCKADE_OTEL_ENDPOINT"

_PATIENCE_SECONDS = 3
_FIELDS = ("seq", "action", "decision", "actor", "approver", "session", "prev", "hash")
# The actions whose subject is a name or a host, never a path or somebody's words.
_NAMED = ("tool", "call", "grant", "revoke", "net", "host", "secret", "autonomy")
# A rule may go on to quote a command, and a refusal stands in for one, so only its origin is taken.
_ORIGIN = re.compile(
    r"(policy(\.[\w.-]+)?|approval\.[\w.-]+|default|autonomy|mode|answer|--allow|--grant|remembered|basic"
    r"|question|grants\.toml|tools:approve:[\w.-]+|extension [\w-]+|ext \w+|not (offered|granted)"
    r"|unprotected workspace|result (supplied|rewritten))( = \w+)?(?= |$)",
    re.ASCII,
)


def attributes_of(record: Mapping[str, Any]) -> dict[str, str | int]:
    found = {key: record.get(key) for key in _FIELDS}
    if record.get("action") in _NAMED:
        subject = str(record.get("subject"))
        found["subject"] = re.sub(r"(?s)^(fs:\w+):.*", r"\1", subject)
    if origin := _ORIGIN.match(str(record.get("rule"))):
        found["rule"] = origin[0]
    if isinstance(detail := record.get("detail"), dict):
        found |= {key: detail.get(key) for key in ("extension", "digest")}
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


class _Watched:
    """One of the SDK's exporters, whose failures its batching would swallow."""

    def __init__(self, exporter: Any) -> None:
        self._exporter, self.failed = exporter, False

    def export(self, batch: Any) -> Any:
        result = None
        try:
            result = self._exporter.export(batch)
        finally:
            self.failed |= result is None or result.name != "SUCCESS"
        return result

    def __getattr__(self, name: str) -> Any:
        return getattr(self._exporter, name)


class Exporter:
    def __init__(self, endpoints: Sequence[str], scrub: Callable[[str], str] = str) -> None:
        try:
            from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.logs import LoggerProvider
            from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider, sampling
            from opentelemetry.sdk.trace.export import BatchSpanProcessor
        except ImportError:
            raise UsageError("Export over OpenTelemetry needs the extra: install stockade[otel].") from None
        if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
            raise Refused("OTEL_SDK_DISABLED would switch off the export that is configured. Unset it.")
        self._scrub = scrub
        self._watched: list[_Watched] = []
        # With no handler, the SDK's complaints would scribble over the terminal.
        if not (log := logging.getLogger("opentelemetry")).handlers:
            log.addHandler(logging.NullHandler())
        resource = Resource.create({"service.name": "stockade", "service.version": version("stockade")})
        self._traces = TracerProvider(sampling.ALWAYS_ON, resource, shutdown_on_exit=False)
        self._logs = LoggerProvider(resource, shutdown_on_exit=False)
        for each in endpoints:
            spans: Any = _Watched(OTLPSpanExporter(f"{each}/v1/traces", timeout=_PATIENCE_SECONDS))
            logs: Any = _Watched(OTLPLogExporter(f"{each}/v1/logs", timeout=_PATIENCE_SECONDS))
            self._watched += [spans, logs]
            self._traces.add_span_processor(BatchSpanProcessor(spans))
            self._logs.add_log_record_processor(BatchLogRecordProcessor(logs))
        self._tracer, self._logger = self._traces.get_tracer("stockade"), self._logs.get_logger("stockade")
        self._open: dict[tuple[str, str | None], Span] = {}  # by session and call; a run has no call

    def record(self, record: Mapping[str, Any]) -> None:
        detail, time = record.get("detail"), None
        with suppress(ValueError):
            time = round(datetime.fromisoformat(str(record.get("time"))).timestamp() * 1000) * 1_000_000
        call = str(detail.get("call")) if isinstance(detail, dict) else None
        self._logger.emit(
            timestamp=time,
            context=self._within(str(record.get("session")), call),
            event_name="stockade.audit",
            body=f"{record.get('action')} {record.get('decision')}",
            attributes=attributes_of(record),
        )

    def event(self, event: Event, session: str) -> None:
        if isinstance(event, pb.AgentStartEvent):
            self._start(session, None, "invoke_agent", {"gen_ai.conversation.id": session})
        elif isinstance(event, pb.ToolExecutionStartEvent):
            # The model may write anything in place of a name.
            name = self._scrub(event.tool_name)
            name = name if re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII) else "unknown"
            self._start(session, event.tool_call_id, "execute_tool", {"gen_ai.tool.name": name}, name)
        elif isinstance(event, pb.ToolExecutionEndEvent):
            self._end((session, event.tool_call_id), event.result.is_error, {})
        elif isinstance(event, RunResult):
            counts = {f"gen_ai.usage.{field.name}": value for field, value in event.usage.ListFields()}
            reason = pb.StopReason.Name(event.stop_reason).removeprefix("STOP_REASON_").lower()
            self._end((session, None), bool(event.error), {"stockade.stop_reason": reason, **counts})

    def flush(self) -> bool:
        """Sends the records that wait. False once anything has been lost."""
        self._logs.force_flush()
        return not any(each.failed for each in self._watched)

    def close(self) -> bool:
        """Sends all that waits. False if anything was lost."""
        for key in list(self._open):
            self._end(key, True, {})
        self._logs.shutdown()
        self._traces.shutdown()
        return not any(each.failed for each in self._watched)

    def _within(self, session: str, call: str | None) -> "Context":
        from opentelemetry.context import Context
        from opentelemetry.trace import set_span_in_context

        span = self._open.get((session, call)) or self._open.get((session, None))
        return set_span_in_context(span, Context()) if span else Context()

    def _start(
        self, session: str, call: str | None, operation: str, attributes: dict[str, str], name: str = ""
    ) -> None:
        self._end((session, call), True, {})
        self._open[session, call] = self._tracer.start_span(
            f"{operation} {name}".strip(),
            self._within(session, None),
            attributes={"gen_ai.operation.name": operation, **attributes},
        )

    def _end(self, key: tuple[str, str | None], failed: bool, attributes: dict[str, Any]) -> None:
        from opentelemetry.trace import StatusCode

        if span := self._open.pop(key, None):
            span.set_attributes(attributes)
            span.set_status(StatusCode.ERROR if failed else StatusCode.UNSET)
            span.end()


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
    exporter = Exporter(endpoints, scrub)
    audit.listener = exporter.record
    try:
        with events.listening(exporter.event):
            yield
    finally:
        audit.listener = None
        with anyio.CancelScope(shield=True):
            if not await anyio.to_thread.run_sync(exporter.close):
                warn(
                    f"Not everything reached {', '.join(endpoints)}. `stockade audit export` sends it again."
                )

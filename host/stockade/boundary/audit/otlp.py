"""Sends audit records and spans to OpenTelemetry collectors."""

import logging
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from importlib.metadata import version
from typing import Any

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, StatusCode, set_span_in_context

from stockade.base.errors import Refused
from stockade.base.events import Event, RunResult
from stockade.boundary.audit.telemetry import attributes_of
from stockade_protocol import pb

_PATIENCE_SECONDS = 3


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

    def record(self, record: Mapping[str, Any], body: Mapping[str, Any] | None = None) -> None:
        detail, time = record.get("detail"), None
        with suppress(ValueError):
            time = round(datetime.fromisoformat(str(record.get("time"))).timestamp() * 1000) * 1_000_000
        call = str(detail.get("call")) if isinstance(detail, dict) else None
        self._logger.emit(
            timestamp=time,
            context=self._within(str(record.get("session")), call),
            event_name="stockade.audit",
            body=body or f"{record.get('action')} {record.get('decision')}",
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

    def _within(self, session: str, call: str | None) -> Context:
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
        if span := self._open.pop(key, None):
            span.set_attributes(attributes)
            span.set_status(StatusCode.ERROR if failed else StatusCode.UNSET)
            span.end()

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from stockade.base.errors import StockadeError, UsageError
from stockade.base.text import one_line

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
# Far below what the exporter queues before it starts to drop records.
_BATCH = 500


def _moment(ctx: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    """In the log's own form, which sorts as text."""
    if text is None:
        return None
    try:
        if ago := re.fullmatch(r"(\d+)([smhdw])", text):
            moment = datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        else:
            moment = datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter(
            "write an age such as 30m, 2h or 7d, or a time such as 2026-01-31T09:00."
        ) from None
    return moment.isoformat(timespec="milliseconds")


@click.group("audit", invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
@click.option("--extension", metavar="NAME", help="Only what this extension did, approved or provided.")
@click.option("--session", metavar="ID", help="Only this session; the start of its id will do.")
@click.option("--decision", metavar="DECISION", help="Only this decision, such as allow or deny.")
@click.option(
    "--since", metavar="TIME", callback=_moment, help="An age (2h, 7d) or an ISO time, local by default."
)
@click.option("--until", metavar="TIME", callback=_moment, help="Likewise.")
@click.pass_context
def command(
    ctx: click.Context,
    as_json: bool,
    extension: str | None,
    session: str | None,
    decision: str | None,
    since: str | None,
    until: str | None,
) -> None:
    """Show the audit log, oldest first."""
    from stockade.boundary.audit.log import read_records
    from stockade.config.paths import Paths

    def wanted(record: dict[str, Any]) -> bool:
        detail, time = record.get("detail"), str(record.get("time"))
        provider = detail.get("extension") if isinstance(detail, dict) else None
        return (
            extension in (None, record.get("actor"), record.get("approver"), provider)
            and str(record.get("session")).startswith(session or "")
            and decision in (None, record.get("decision"))
            and (since or time) <= time <= (until or time)
        )

    def unreadable(place: str) -> None:
        click.echo(
            f"stockade: {one_line(place, 1000)} is not a record. Run `stockade audit verify`.", err=True
        )

    ctx.obj = records = filter(wanted, read_records(Paths.locate().audit, unreadable))
    if ctx.invoked_subcommand:
        return
    shown = False
    for record in records:
        click.echo(json.dumps(record) if as_json else _line(record))
        shown = True
    if not shown and not as_json:
        click.echo("No records.", err=True)


def _line(record: dict[str, Any]) -> str:
    def part(key: str) -> str:
        return one_line(str(record.get(key, "")), 2000)

    grounds = "; ".join(filter(None, (part("rule"), part("approver") and f"by {part('approver')}")))
    line = f"{part('time')[:19]}Z  {part('decision'):5}  {part('actor')}  {part('action')}  {part('subject')}"
    return f"{line}  [{grounds}]" if grounds else line


@command.command("verify")
def verify_command() -> None:
    """Check that no record was edited, removed or reordered."""
    from stockade.boundary.audit.log import verify
    from stockade.config.paths import Paths

    result = verify(Paths.locate().audit)
    click.echo(f"The audit log verifies. Records: {result.records}. Last hash: {result.last_hash}")


@command.command("export")
@click.option("--endpoint", metavar="URL", help="An OTLP/HTTP collector, if not the one that is configured.")
@click.pass_obj
def export_command(records: Iterator[dict[str, Any]], endpoint: str | None) -> None:
    """Send stored records over OpenTelemetry. Filters go first: audit --since 1d export."""
    from stockade.boundary.audit import telemetry
    from stockade.config import team

    layers = team.layers()
    endpoints = [telemetry.address(endpoint, "--endpoint")] if endpoint else telemetry.collectors(layers)
    if not endpoints:
        raise UsageError(f"There is no collector to send to. Give --endpoint, or set {telemetry.VARIABLE}.")
    exporter, count = telemetry.open_exporter(endpoints), 0
    try:
        for count, record in enumerate(records, 1):
            exporter.record(record)
            if count % _BATCH == 0 and not exporter.flush():
                break
    finally:
        complete = exporter.close()
    if not complete:
        raise StockadeError(f"Not every record reached {', '.join(endpoints)}. Check that it is running.")
    click.echo(f"Records sent: {count}.")

"""`stockade audit`: show, explain, verify and export the audit log."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import IO, TYPE_CHECKING, Any

import click

from stockade.base.errors import StockadeError, UsageError
from stockade.base.text import inert, one_line

if TYPE_CHECKING:
    from stockade.boundary.audit.reading import CallStory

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
@click.option("--search", metavar="TEXT", help="Only records that hold this text anywhere.")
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
    search: str | None,
    since: str | None,
    until: str | None,
) -> None:
    """Show the audit log, oldest first."""
    from stockade.boundary.audit.log import read_records
    from stockade.boundary.audit.reading import detail_of, mentions
    from stockade.config.paths import Paths

    def wanted(record: dict[str, Any]) -> bool:
        provider, time = detail_of(record).get("extension"), str(record.get("time"))
        return (
            extension in (None, record.get("actor"), record.get("approver"), provider)
            and str(record.get("session")).startswith(session or "")
            and decision in (None, record.get("decision"))
            and (since or time) <= time <= (until or time)
            and (not search or mentions(record, search))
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
    from stockade.boundary.audit.reading import changed_files, what_ran

    def part(key: str) -> str:
        return one_line(str(record.get(key, "")), 2000)

    grounds = "; ".join(filter(None, (part("rule"), part("approver") and f"by {part('approver')}")))
    what = one_line(what_ran(record) or ", ".join(changed_files(record)), 300)
    parts = (part("actor"), part("action"), part("subject"), what, grounds and f"[{grounds}]")
    return f"#{part('seq')}  {part('time')[:19]}Z  {part('decision'):5}  {'  '.join(filter(None, parts))}"


@command.command("explain")
@click.argument("call")
@click.pass_obj
def explain_command(records: Iterator[dict[str, Any]], call: str) -> None:
    """Say who approved a tool call, and what it contacted and changed.

    CALL is a record's number, a call's id, or a piece of the command or path.
    """
    from stockade.boundary.audit.reading import stories

    if not (found := stories(records, call)):
        raise StockadeError(f"No tool call matches '{one_line(call)}'. `stockade audit` lists the records.")
    click.echo("\n\n".join(map(_story, found)))


def _story(story: "CallStory") -> str:
    from stockade.boundary.audit.reading import changed_files, detail_of, what_ran

    call = {key: str(value or "") for key, value in story.decided.items()}
    rule, approver = call.get("rule", ""), call.get("approver")
    rows: dict[str, list[str]] = {
        "Ran" if call.get("decision") == "allow" else "Asked for": inert(
            what_ran(story.decided)
        ).splitlines(),
        "Asked by": [call.get("actor", "")],
        "Approved" if call.get("decision") == "allow" else "Refused": [
            f"by {approver} ({rule})" if approver else f"by the rule: {rule}"
        ],
        "Account": ["@".join(filter(None, (call.get("login"), call.get("machine"))))],
        "Project": [call.get("repository", ""), call.get("project", "")],
        "Session": [call.get("session", "")],
        "Contacted": [],
        "Changed": [],
        "Also": [],
    }
    for effect in story.effects:
        action, allowed = effect.get("action"), effect.get("decision") == "allow"
        if action == "change":
            files, count = changed_files(effect), detail_of(effect).get("count")
            more = count - len(files) if isinstance(count, int) else 0
            rows["Changed"] += [*files, f"and {more} more, which `stockade diff` shows" * bool(more)]
        elif allowed and action in ("net", "request", "secret"):
            rows["Contacted"].append("with the secret " * (action == "secret") + str(effect.get("subject")))
        else:
            rows["Also"].append(_line(effect))
    for label in ("Contacted", "Changed"):
        rows[label] = list(dict.fromkeys(rows[label])) or ["nothing on record"]
    lines = [one_line(f"#{call.get('seq')} {call.get('subject')} at {call.get('time', '')[:19]}Z", 300)]
    for label, values in rows.items():
        for number, value in enumerate(filter(None, values)):
            shown = value if label in ("Ran", "Asked for") else one_line(value, 2000)
            lines.append(f"  {'' if number else label:10} {shown}")
    return "\n".join(lines)


@command.command("verify")
def verify_command() -> None:
    """Check that no record was edited, removed or reordered."""
    from stockade.boundary.audit.log import verify
    from stockade.config.paths import Paths

    result = verify(Paths.locate().audit)
    click.echo(f"The audit log verifies. Records: {result.records}. Last hash: {result.last_hash}")


@command.command("export")
@click.option(
    "--format",
    "form",
    type=click.Choice(["otel", "ocsf"]),
    help="otel holds no command or path. ocsf holds all of a record, and is the default with --output.",
)
@click.option("--output", "-o", metavar="FILE", help="Add JSON Lines to this file; - is standard output.")
@click.option("--endpoint", metavar="URL", help="An OTLP/HTTP collector, if not the one that is configured.")
@click.pass_obj
def export_command(
    records: Iterator[dict[str, Any]], form: str | None, output: str | None, endpoint: str | None
) -> None:
    """Write records as OCSF, or send them to a collector. Filters go first: audit --since 1d export."""
    if output and (endpoint or form == "otel"):
        raise UsageError("--output writes OCSF to a file. Leave out --endpoint and --format otel with it.")
    if endpoint or not (output or form == "ocsf"):
        _send(_as_ocsf(records) if form == "ocsf" else ((record, None) for record in records), endpoint)
        return
    try:
        with _opened(output or "-") as file:
            file.writelines(f"{json.dumps(event)}\n" for _, event in _as_ocsf(records))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"Cannot write {one_line(output or '-', 1000)}: {error.strerror}.") from None


def _opened(output: str) -> AbstractContextManager[IO[str]]:
    """A new file is for its owner alone, as the log is."""
    if output == "-":
        return nullcontext(sys.stdout)
    return open(output, "a", opener=partial(os.open, mode=0o600))


def _as_ocsf(records: Iterator[dict[str, Any]]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    from importlib.metadata import version

    from stockade.boundary.audit.ocsf import events_of

    ours = version("stockade")
    for record in records:
        try:
            yield from ((record, event) for event in events_of(record, ours))
        except ValueError:
            number = one_line(str(record.get("seq")))
            raise StockadeError(f"Record {number} is damaged. Run `stockade audit verify`.") from None


def _send(records: Iterator[tuple[dict[str, Any], dict[str, Any] | None]], endpoint: str | None) -> None:
    from stockade.boundary.audit import telemetry
    from stockade.config import team

    layers = team.layers()
    endpoints = [telemetry.address(endpoint, "--endpoint")] if endpoint else telemetry.collectors(layers)
    if not endpoints:
        raise UsageError(
            f"There is no collector to send to. Give --endpoint or --output, or set {telemetry.VARIABLE}."
        )
    exporter, count = telemetry.open_exporter(endpoints), 0
    try:
        for count, (record, body) in enumerate(records, 1):
            exporter.record(record, body)
            if count % _BATCH == 0 and not exporter.flush():
                break
    finally:
        complete = exporter.close()
    if not complete:
        raise StockadeError(f"Not every record reached {', '.join(endpoints)}. Check that it is running.")
    click.echo(f"Records sent: {count}.")

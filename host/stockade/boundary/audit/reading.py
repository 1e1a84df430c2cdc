"""Answers questions about audit records: which match, what was refused, and what came of one tool call."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from stockade.base.text import one_line
from stockade.boundary.audit.log import Record

# These are the actions that something attempts. The others are settings, answers and reports.
_ATTEMPTS = ("tool", "net", "request", "call", "capability", "file")
_MOST_REFUSALS = 100


def detail_of(record: Record) -> Record:
    """Records are read unverified, so nothing here relies on a field's type."""
    detail = record.get("detail")
    return detail if isinstance(detail, dict) else {}


def what_ran(record: Record) -> str:
    """The command, or the path or other arguments, of a tool call's record. Empty for any other record."""
    given = detail_of(record).get("input")
    if not isinstance(given, dict) or not given:
        return str(detail_of(record).get("truncated", ""))
    if record.get("subject") in ("bash", "!", "read", "write", "edit", "ls"):
        return str(given.get("command") or given.get("path") or "")
    return json.dumps(given, ensure_ascii=False)


def changed_files(record: Record) -> list[str]:
    files = detail_of(record).get("files")
    return list(map(str, files)) if isinstance(files, list) else []


def mentions(value: object, text: str) -> bool:
    """Whether any value in a record, but for the chain's hashes, holds the text. Case is ignored."""
    if isinstance(value, dict):
        return any(mentions(inner, text) for key, inner in value.items() if key not in ("prev", "hash"))
    if isinstance(value, list):
        return any(mentions(inner, text) for inner in value)
    return isinstance(value, str) and text.casefold() in value.casefold()


@dataclass(frozen=True)
class AuditedRefusal:
    """Something that the model, a command or an extension tried and was not allowed."""

    action: str
    actor: str
    subject: str
    input: str
    reason: str

    def __str__(self) -> str:
        what = self.subject if self.action == "tool" else f"{self.actor}: {self.action} {self.subject}"
        what += f" `{one_line(self.input, 200)}`" * bool(self.input)
        return ": ".join(filter(None, (one_line(what, 500), one_line(self.reason, 500))))


class Refusals:
    """Collects the refusals among the records that it is given, each once."""

    def __init__(self) -> None:
        self._found: dict[AuditedRefusal, None] = {}

    def note(self, record: Record) -> None:
        if (
            record["decision"] == "deny"
            and record["action"] in _ATTEMPTS
            and len(self._found) < _MOST_REFUSALS
        ):
            reason = detail_of(record).get("reason") or record["rule"]
            who = record["action"], record["actor"], record["subject"]
            self._found[AuditedRefusal(*who, what_ran(record), reason)] = None

    def take(self) -> list[AuditedRefusal]:
        found, self._found = self._found, {}
        return list(found)


@dataclass
class CallStory:
    """The decision about one tool call, and the later records that name that call."""

    decided: Record
    effects: list[Record] = field(default_factory=list)


def stories(records: Iterable[Record], wanted: str) -> list[CallStory]:
    """Finds calls by a record's number, by their id, or by a piece of what they ran."""
    found: list[CallStory] = []
    followed: dict[tuple[str, str], CallStory] = {}
    for record in records:
        session, calls = str(record.get("session")), str(detail_of(record).get("call", ""))
        story = followed.get((session, calls))
        if record.get("action") != "tool" or (story and _continues(story.decided, record)):
            # An extension's connection names every call that the extension was serving at the time.
            for call in calls.split():
                if story := followed.get((session, call)):
                    story.effects.append(record)
        elif wanted in (f"#{record.get('seq')}", str(record.get("seq")), calls) or (
            not wanted.lstrip("#").isdecimal() and mentions([record.get("subject"), what_ran(record)], wanted)
        ):
            followed[session, calls] = CallStory(record)
            found.append(followed[session, calls])
        else:
            followed.pop((session, calls), None)
    return found


def _continues(first: Record, record: Record) -> bool:
    """Some models use a call's id again, so the id alone does not show that this is the same call."""
    afterwards = record.get("decision") == "deny" or record.get("rule") == "result rewritten"
    return first.get("decision") == "allow" and afterwards and what_ran(first) == what_ran(record)

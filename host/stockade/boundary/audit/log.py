"""The audit log: JSON Lines, in which each record holds the hash of the one before it.

A small head file beside the log is the writers' lock, and notes where the chain starts and ends. That
spares each writer a read of the log, and shows when records were cut from either end.
"""

import hashlib
import json
import math
import os
import pwd
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from stockade.base.errors import NewerFormat, StockadeError, write_remedy
from stockade.config.lock import locked

VERSION = 1
MAX_RECORD_BYTES = 64 << 10
# What callers write for the person at the keyboard. The log holds `login@machine` in its place.
_USER = "user"
# The field that marks the first record written after the head file was lost.
_HEAD_LOST = "head_was_missing"
_ORIGIN = "0" * 64
_SEAL_BYTES = len(f',"hash":"{_ORIGIN}"}}')
_encode = json.JSONEncoder(separators=(",", ":")).encode


Record = dict[str, Any]


@cache
def login_and_machine() -> tuple[str, str]:
    """The account is taken from the system, since anybody can set the variable USER."""
    try:
        login = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # A container may run under a number that has no name.
        login = str(os.getuid())
    return login, os.uname().nodename


class _Head(NamedTuple):
    seq: int = 0
    hash: str = _ORIGIN
    size: int = -1  # of the current file, once that record was written
    first: int = 1  # the oldest record that rotation has kept

    @classmethod
    def read(cls, descriptor: int, log: Path) -> "_Head":
        try:
            version, *fields = os.pread(descriptor, 160, 0).decode("ascii").split()
            if int(version) > VERSION:
                raise NewerFormat(log)
            seq, digest, size, first = fields
            return cls(int(seq), digest, int(size), int(first))
        except ValueError:
            return cls()

    def write(self, descriptor: int) -> None:
        text = f"{VERSION} {self.seq} {self.hash} {self.size} {self.first}"
        os.pwrite(descriptor, f"{text:159}\n".encode(), 0)


class AuditLog:
    """Appends scrubbed records to the log. Threads and processes can share it, and it keeps no file open."""

    def __init__(
        self, path: Path, scrub: Callable[[str], str], *, rotate_bytes: int = 16 << 20, keep: int = 16
    ) -> None:
        self.path, self._head_path = path, _head_path(path)
        self._scrub, self._rotate_bytes, self._keep = scrub, rotate_bytes, keep
        # Each is given every record once it is kept, in the writer's thread. It must not block.
        self.listeners: list[Callable[[Record], None]] = []
        self._project = self._repository = ""
        self._lead_session: Callable[[], str] = str

    def for_workbench(self, project: Path, repository: str, lead_session: Callable[[], str]) -> "AuditLog":
        """The same log, whose records name this project, and its lead session unless they name another."""
        own = copy(self)
        own.listeners, own._lead_session = [self._tell], lead_session
        own._project, own._repository = self._text(str(project), 300), self._text(repository, 300)
        return own

    def record(
        self,
        action: str,
        decision: str,
        *,
        actor: str,
        subject: str = "",
        rule: str = "",
        approver: str = "",
        session: str = "",
        **detail: object,
    ) -> None:
        """Appends one record, and raises StockadeError if it cannot. `decision` is usually allow or deny."""
        login, machine = login_and_machine()
        actor, approver = (f"{login}@{machine}" if who == _USER else who for who in (actor, approver))
        fields = {
            "action": self._text(action, 100),
            "decision": self._text(decision, 100),
            "actor": self._text(actor, 200),
            "subject": self._text(subject, 2000),
            "rule": self._text(rule, 500),
            "approver": self._text(approver, 200),
            "session": self._text(session or self._lead_session(), 100),
            "login": login,
            "machine": machine,
            "repository": self._repository,
            "project": self._project,
            "detail": self._value(detail, 4),
        }
        if detail and len(whole := _encode(fields["detail"])) > 12_000:
            # The short fields stay, because they tie the record to its call and say who changed that.
            short = {key: value for key, value in fields["detail"].items() if len(_encode(value)) <= 300}
            fields["detail"] = {**short, "truncated": whole[:4000]}
        try:
            with locked(self._head_path) as lock:
                record = self._append(lock, fields)
        except OSError as error:
            raise StockadeError(
                f"Cannot write the audit log {self.path}: {error.strerror}. {write_remedy(error)}"
            ) from None
        self._tell(record)

    def _tell(self, record: Record) -> None:
        for listener in self.listeners:
            listener(record)

    def _text(self, text: str, limit: int) -> str:
        # Scrubbed before it is cut, because half of a secret would not be recognised.
        text = self._scrub(text) if text else text
        return text if len(text) <= limit else f"{text[: limit * 3 // 4]}…{text[-(limit // 4) :]}"

    def _value(self, value: object, depth: int, limit: int = 1000) -> Any:
        if isinstance(value, str):
            return self._text(value, limit)
        if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            return value
        if isinstance(value, Mapping | list | tuple | set | frozenset):
            if not depth:
                return "…"
            if isinstance(value, Mapping):
                # A command is what an auditor reads, so more of it is kept than of a file's content.
                return {
                    self._text(str(key), 100): self._value(
                        inner, depth - 1, 8000 if key == "command" else 1000
                    )
                    for key, inner in islice(value.items(), 32)
                }
            return [self._value(item, depth - 1) for item in islice(value, 32)]
        return self._text(value.decode(errors="replace") if isinstance(value, bytes) else str(value), limit)

    def _append(self, lock: int, fields: Record) -> Record:
        head = _Head.read(lock, self.path)
        if head.size < 0 and self.path.exists():
            # The new head would vouch for a log whose end may have been cut, so the chain notes the loss.
            fields = {**fields, _HEAD_LOST: True}
        elif head.size < 0:
            head._replace(size=0).write(lock)  # So that a kill cannot leave a log with no head.
        log = os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            if (size := os.fstat(log).st_size) != head.size:
                head = _recover(log, size, head)
            time = datetime.now(UTC).isoformat(timespec="milliseconds")
            record = {"v": VERSION, "seq": head.seq + 1, "time": time, **fields, "prev": head.hash}
            body = _encode(record).encode()
            digest = record["hash"] = hashlib.sha256(body).hexdigest()
            line = rest = b'%s,"hash":"%s"}\n' % (body[:-1], digest.encode())
            while rest:
                rest = rest[os.write(log, rest) :]
        finally:
            os.close(log)
        head = _Head(head.seq + 1, digest, head.size + len(line), head.first)
        head.write(lock)
        if head.size >= self._rotate_bytes:
            self.path.rename(self.path.with_stem(f"{self.path.stem}.{head.seq:012}"))
            if expired := _rotated(self.path)[: -self._keep]:
                head._replace(first=int(expired[-1].stem[-12:]) + 1).write(lock)
                for file in expired:
                    file.unlink()
        return record


def _recover(log: int, size: int, head: _Head) -> _Head:
    """Finds the real end of a log that differs from its head, after a rotation, an edit or a kill."""
    window = min(size, 2 * MAX_RECORD_BYTES)
    *lines, unfinished = os.pread(log, window, size - window).split(b"\n")
    if unfinished and _is_torn(unfinished):
        size -= len(unfinished)
        os.ftruncate(log, size)
    elif unfinished:
        size += os.write(log, b"\n")
        lines.append(unfinished)
    last = _unseal(lines[-1]) if lines else None
    # The head never moves backwards, so that a gap left by removed records stays visible.
    if last and last["seq"] > head.seq:
        head = head._replace(seq=last["seq"], hash=last["hash"])
    return head._replace(size=size)


def _is_torn(line: bytes) -> bool:
    """Whether this is the start of a record whose writer was killed."""
    cut_short = not line.endswith(b"\n") and len(line) < MAX_RECORD_BYTES
    return cut_short and b'{"v":'.startswith(line[:5]) and _unseal(line) is None


def _unseal(line: bytes) -> dict[str, Any] | None:
    """Parses a line, and gives the record only if it still matches its own hash."""
    line = line.rstrip(b"\r\n")
    digest = hashlib.sha256(line[:-_SEAL_BYTES] + b"}").hexdigest()
    record = _parse(line) if line.endswith(f',"hash":"{digest}"}}'.encode()) else None
    return record if record and isinstance(record.get("seq"), int) else None


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _head_path(path: Path) -> Path:
    return path.with_suffix(".head")


def _rotated(path: Path) -> list[Path]:
    return sorted(path.parent.glob(f"{path.stem}.{'[0-9]' * 12}{path.suffix}"))


@contextmanager
def _view(path: Path) -> Iterator[tuple[_Head, Iterator[tuple[str, bytes]]]]:
    """The head, and each line with its place, as they were at one moment. Writers do not wait for it."""
    with ExitStack() as stack:
        try:
            with locked(_head_path(path), reading=True) as lock:
                head = _Head.read(lock, path)
                files = [
                    stack.enter_context(open(file, "rb")) for file in [*_rotated(path), path] if file.exists()
                ]
                sizes = [os.fstat(file.fileno()).st_size for file in files]
        except OSError as error:
            raise StockadeError(
                f"Cannot read the audit log {path}: {error.strerror}. Check its permissions."
            ) from None

        def lines() -> Iterator[tuple[str, bytes]]:
            for file, size in zip(files, sizes, strict=True):
                number = 0
                while line := file.readline(min(size - file.tell(), MAX_RECORD_BYTES)):
                    number += 1
                    if not (file.tell() == size and _is_torn(line)):
                        yield f"{file.name}, line {number}", line

        yield head, lines()


def read_records(path: Path, unreadable: Callable[[str], None]) -> Iterator[dict[str, Any]]:
    """Oldest first, unverified. `unreadable` is given the place of each line that is no record."""
    with _view(path) as (_, lines):
        for place, line in lines:
            if record := _parse(line):
                yield record
            else:
                unreadable(place)


@dataclass(frozen=True)
class Verified:
    records: int
    last_hash: str


def verify(path: Path) -> Verified:
    """Raises StockadeError at the first record that was edited, removed or reordered."""

    def broken(place: object, problem: str) -> StockadeError:
        return StockadeError(f"The audit log does not verify. {place}: {problem}.")

    count, seq, digest = 0, 0, _ORIGIN
    lost = f"{_head_path(path).name} was deleted or damaged"
    # This is noted before the head is read, because the first writer may create both in between.
    existed = os.path.exists(path)
    with _view(path) as (head, lines):
        for place, line in lines:
            record = _unseal(line)
            if record is None:
                raise broken(place, "the record was edited")
            if record.get("v") != VERSION:
                raise broken(place, "the record is in another version's format; upgrade stockade")
            if record.get(_HEAD_LOST):
                raise broken(place, f"{lost} before this record, so records before it may have been removed")
            if not count and 1 < record["seq"] <= head.first:
                seq, digest = record["seq"] - 1, record.get("prev", "")
            if record["seq"] != seq + 1:
                problem = f"record {record['seq']} is where {max(seq + 1, head.first)} should be"
                raise broken(place, f"{problem}, so records were removed or reordered")
            if record.get("prev") != digest:
                raise broken(place, "the record before this one was edited or replaced")
            count, seq, digest = count + 1, record["seq"], record["hash"]
            if seq == head.seq and digest != head.hash:
                raise broken(place, "the record was edited or replaced")
    if (count or existed) and head.size < 0:
        raise broken(path, f"{lost}, so the last records may have been removed")
    if seq < head.seq:
        raise broken(path, f"it ends at record {seq} of {head.seq}, so the last were removed")
    return Verified(count, digest)

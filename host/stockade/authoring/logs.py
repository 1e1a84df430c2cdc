"""Finds and reads the log of an extension that need be neither running nor installed."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import watchfiles

from stockade.base.errors import UsageError
from stockade.base.text import did_you_mean, one_line
from stockade.boundary.audit.log import read_records
from stockade.config.paths import private_folder
from stockade.extensions.extension import folder_for
from stockade.installing.catalogue import Catalogue
from stockade.packages.source import source_id


def find(text: str, known: Catalogue) -> dict[str, Path]:
    """The log of each source that the text may mean: what is installed, that source, then the last to run."""
    # Only the audit log remembers the name of an extension that was loaded for one run.
    names: dict[str, str] = {}
    for record in read_records(known.paths.audit, unreadable=lambda place: None):
        match record:
            case {"action": "grant", "actor": str(name), "detail": {"source": str(source)}}:
                names.pop(source, None)
                names[source] = name
    installed = [each.spec.id for each in [known.find(text)] if each]
    literal = source_id(text)
    ran = [source for source in reversed(names) if text == names[source] or source == literal]
    logs = {each: folder_for(known.paths, each) / "log.txt" for each in [*installed, literal, *ran]}
    if written := {source: log for source, log in logs.items() if log.exists() or _older(log).exists()}:
        return written
    for source in [*installed, *[literal] * os.path.exists(text), *ran]:
        return {source: logs[source]}
    hint = did_you_mean(text, {*names.values(), *map(known.name_of, known.listed())})
    raise UsageError(f"No extension named {one_line(text)} has run.{hint or ' Give its name or its source.'}")


def read(log: Path, follow: bool) -> Iterator[str]:
    """Oldest first."""
    for path in (_older(log),) if follow else (_older(log), log):
        with suppress(FileNotFoundError), path.open("rb") as file:
            yield from map(_decoded, file)
    if follow:
        # The time-out catches what was written before the watch began. Polling needs no system watch.
        changes = watchfiles.watch(
            private_folder(log.parent),
            recursive=False,
            force_polling=True,
            debounce=200,
            rust_timeout=500,
            yield_on_timeout=True,
        )
        while True:
            with log.open("a+b") as file:
                file.seek(0)
                yield from _until_renamed(file, log, changes)


def _until_renamed(file: BinaryIO, log: Path, changes: Iterator[object]) -> Iterator[str]:
    """A full log is renamed, and by then its last line is written."""
    unfinished = b""
    while True:
        renamed = not _is_at(file, log)
        *lines, unfinished = (unfinished + file.read()).split(b"\n")
        yield from map(_decoded, lines)
        if renamed:
            return
        next(changes)


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _decoded(line: bytes) -> str:
    return line.decode(errors="replace").rstrip("\r\n")


def _older(log: Path) -> Path:
    return log.with_suffix(".old")

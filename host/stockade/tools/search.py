"""The grep, find and ls tools. They run no program that the workspace could choose."""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import defaultdict
from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from pydantic import BaseModel, Field

from stockade.base.errors import Refused
from stockade.base.tool import Call, Tool, ToolError
from stockade.boundary.files.files import MAX_FILE_BYTES, Files, View
from stockade.boundary.files.spelling import as_typed
from stockade.tools import ripgrep
from stockade.tools.native import PathArgument, declare
from stockade.tools.patterns import Deadline, compile_search, file_filter, sieve_for
from stockade.tools.read import is_binary
from stockade.tools.walk import FolderStamps, by_name, folders, walk

if TYPE_CHECKING:
    import regex

A = TypeVar("A")
SEARCH_SECONDS = 30.0
_MAX_RESULTS = 10_000
_MAX_CHARACTERS = 8 << 20
_LINE_CHARACTERS = 500
_NAMES_SHOWN = 10
_NO_MATCHES = "No matches."
_LINK = "a link (give it as path to search it)"


class GrepArguments(BaseModel):
    pattern: str = Field(description="A regular expression, matched against each line.")
    path: PathArgument = Field(".", description="The folder or file to search. Default: the workspace.")
    glob: str | None = Field(None, description="Only files like this, such as '*.py' or 'src/**/*.{js,ts}'.")
    ignoreCase: bool = Field(False, description="Ignore letter case.")
    literal: bool = Field(False, description="Take the pattern as plain text.")
    context: int = Field(0, ge=0, description="Lines to show before and after each match.")
    limit: int = Field(100, ge=1, description="The most matches to show. Default: 100.")


class FindArguments(BaseModel):
    pattern: str = Field(description="A glob, such as '*.py', 'test_*' or 'src/**/*.{js,ts}'.")
    path: PathArgument = Field(".", description="The folder to search. Default: the workspace.")
    limit: int = Field(1000, ge=1, description="The most paths to show. Default: 1000.")


class LsArguments(BaseModel):
    path: PathArgument = Field(".", description="The folder to list. Default: the workspace.")
    limit: int = Field(500, ge=1, description="The most entries to show. Default: 500.")


def search_tools(files: Files) -> list[Tool]:
    def threaded(work: Callable[[View, A], str]) -> Callable[[A, Call], Awaitable[str]]:
        return lambda arguments, call: files.use(lambda view: work(view, arguments), abandon_on_cancel=True)

    return [
        declare(
            "grep",
            GrepArguments,
            threaded(_grep),
            description=(
                "Search the content of files, giving path:line: text for each match. Skips binary files and "
                f"what .gitignore lists, unless path names it. Lines show {_LINE_CHARACTERS} characters."
            ),
            snippet="Search the content of files",
            guidelines=["Explore with grep, find and ls rather than bash: they need no approval."],
            approval="always",
        ),
        declare(
            "find",
            FindArguments,
            threaded(_find),
            description=(
                "Find files and folders by a glob, at any depth. Skips what .gitignore lists, unless path "
                "names it. Results are relative to the workspace."
            ),
            snippet="Find files by name",
            approval="always",
        ),
        declare(
            "ls",
            LsArguments,
            threaded(_ls),
            description="List a folder by name, dotfiles included. Folders end in a slash.",
            snippet="List a folder",
            approval="always",
        ),
    ]


def _collect(results: Iterator[str], limit: int, nothing: str) -> str:
    shown: list[str] = []
    limit, size, note = min(limit, _MAX_RESULTS), 0, ""
    try:
        for result in results:
            if len(shown) == limit or size > _MAX_CHARACTERS:
                note = f"\n\n[Stopped at {len(shown)} results. Narrow the search, or raise limit.]"
                break
            shown.append(result)
            size += len(result)
    except (TimeoutError, MemoryError):
        note = (
            f"The search was stopped within {SEARCH_SECONDS:g} s. Use a simpler pattern or a narrower path."
        )
        if not shown:
            raise ToolError(note) from None
        note = f"\n\n[{note}]"
    return ("\n".join(shown) or nothing) + note


def _name(view: View, path: Path | str) -> str:
    return str(path).removeprefix(f"{view.files.root}/")


def _below(top: Path, path: Path | str) -> str:
    return str(path).removeprefix(str(top)).lstrip("/")


class _Omissions:
    """What a search passed over and why, so that "No matches" does not mislead."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.names: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, path: str, reason: str) -> None:
        self.names[reason].append(_name(self._view, path))

    def note(self) -> str:
        lines = []
        for reason, names in self.names.items():
            more = f" and {len(names) - _NAMES_SHOWN:,} more" * (len(names) > _NAMES_SHOWN)
            lines.append(f"\n[Not searched, being {reason}: {', '.join(names[:_NAMES_SHOWN])}{more}]")
        return "\n" * bool(lines) + "".join(lines)


def _grep(view: View, arguments: GrepArguments) -> str:
    pattern = compile_search(arguments.pattern, literal=arguments.literal, ignore_case=arguments.ignoreCase)
    top, deadline = view.resolve(arguments.path), Deadline(SEARCH_SECONDS)
    wanted, omitted = file_filter(as_typed(arguments.glob or "*"), deadline), _Omissions(view)

    def is_wanted(path: str) -> bool:
        return bool(wanted.verdict(as_typed(_below(top, path))))

    def contents() -> Generator[tuple[str, bytes]]:
        if not top.is_dir():
            yield str(top), view.read(arguments.path)
            return
        stamps = FolderStamps()
        listed = folders(view, top, wanted, stamps, deadline)
        with closing(ripgrep.candidates(view, top, listed, stamps, sieve_for(pattern), deadline)) as sieved:
            for folder, names in sieved:
                for name, reason in folder.omitted:
                    if is_wanted(path := os.path.join(folder.path, name)) or os.path.isdir(path):
                        omitted.add(path, _LINK if reason == "link" else reason)
                for name in sorted(names, key=by_name):
                    # A file that became a secret after the survey is passed over in silence. To name it would
                    # tell that it got through the sieve.
                    path = os.path.join(folder.path, name)
                    if is_wanted(path) and not view.protection.hides_entry(path):
                        yield from _content(view, path, omitted)

    def matches(files: Iterator[tuple[str, bytes]]) -> Iterator[str]:
        for path, data in files:
            if reason := _why_unsearchable(data):
                omitted.add(path, reason)
                continue
            if not arguments.pattern.isascii() and data.decode(errors="ignore").encode() != data:
                omitted.add(path, "not UTF-8 (only ASCII can match)")
            yield from _matches(_name(view, path), data, pattern, arguments.context, deadline)

    with closing(contents()) as files:
        found = _collect(matches(files), arguments.limit, _NO_MATCHES)
    if found != _NO_MATCHES:
        # The tool's description gives these two, and nearly every project has them.
        omitted.names.pop("binary", None)
        omitted.names.pop("ignored by git", None)
    return found + omitted.note()


def _content(view: View, path: str, omitted: _Omissions) -> Iterator[tuple[str, bytes]]:
    try:
        with view.open_real(Path(path)) as file:
            data = file.read(8192)
            data += b"" if is_binary(data) else file.read(MAX_FILE_BYTES)
    except (OSError, Refused) as error:
        omitted.add(path, "protected" if isinstance(error, Refused) else "unreadable")
    else:
        yield path, data


def _why_unsearchable(data: bytes) -> str | None:
    if is_binary(data):
        # In UTF-16, each ASCII character comes with a zero byte.
        wide = data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or re.match(rb"\0?(?:[\t-~]\0){8}", data)
        return "UTF-16 or UTF-32 (convert it with iconv)" if wide else "binary"
    return f"over {MAX_FILE_BYTES >> 20} MB" if len(data) > MAX_FILE_BYTES else None


def _matches(
    name: str, data: bytes, pattern: regex.Pattern[str], context: int, deadline: Deadline
) -> Iterator[str]:
    """Each match, with those lines around it that no other match shows."""
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    lines = text.removesuffix("\n").split("\n") if text else []
    # One search of the whole rules out most files, unless the pattern means something else there.
    per_line_only = any(mark in pattern.pattern for mark in ("[^", "(?", "\\A", "\\Z", "\\z"))
    if not per_line_only and not deadline.search(pattern, text):
        return
    hits = {at: found.start() for at, line in enumerate(lines) if (found := deadline.search(pattern, line))}
    shown = 0
    for hit, column in hits.items():
        block = [f"{name}-{at + 1}- {_clip(lines[at])}" for at in range(max(hit - context, shown), hit)]
        block.append(f"{name}:{hit + 1}: {_clip(lines[hit], column)}")
        shown = hit + 1
        while shown <= min(hit + context, len(lines) - 1) and shown not in hits:
            block.append(f"{name}-{shown + 1}- {_clip(lines[shown])}")
            shown += 1
        yield "\n".join(block)


def _clip(line: str, around: int = 0) -> str:
    start = max(min(around - _LINE_CHARACTERS // 5, len(line) - _LINE_CHARACTERS), 0)
    end = start + _LINE_CHARACTERS
    return "…" * (start > 0) + line[start:end] + "…" * (end < len(line))


def _find(view: View, arguments: FindArguments) -> str:
    top, deadline = view.resolve(arguments.path), Deadline(SEARCH_SECONDS)

    def names() -> Iterator[str]:
        wanted = file_filter(as_typed(arguments.pattern.removeprefix(str(top))) or "*", deadline)
        for entry in walk(view, top, deadline):
            slash = "/" * (entry.kind == "folder")
            if wanted.verdict(as_typed(_below(top, entry.path)) + slash):
                yield _name(view, entry.path) + slash

    return _collect(names(), arguments.limit, "No files match.")


def _ls(view: View, arguments: LsArguments) -> str:
    names = (
        entry.path.name + "/" * (entry.kind == "folder") + "  (protected)" * entry.hidden
        for entry in view.entries(view.resolve(arguments.path))
    )
    return _collect(names, arguments.limit, "[The folder is empty.]")

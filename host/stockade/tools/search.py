"""The grep, find and ls tools. They run no outside program, since the workspace could choose it."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import regex
from pydantic import BaseModel, Field

from stockade.base.errors import Refused
from stockade.base.tool import Call, Tool, ToolError
from stockade.boundary.files.files import MAX_FILE_BYTES, Files, View
from stockade.tools.native import PathArgument, declare
from stockade.tools.patterns import Deadline, compile_search, file_filter
from stockade.tools.read import is_binary
from stockade.tools.walk import walk

A = TypeVar("A")
SEARCH_SECONDS = 30.0
_MAX_RESULTS = 10_000
_MAX_CHARACTERS = 8 << 20
_LINE_CHARACTERS = 500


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


def _name(view: View, path: Path) -> str:
    return str(path).removeprefix(f"{view.files.root}/")


def _below(top: Path, path: Path) -> str:
    return str(path).removeprefix(str(top)).lstrip("/")


def _grep(view: View, arguments: GrepArguments) -> str:
    pattern = compile_search(arguments.pattern, literal=arguments.literal, ignore_case=arguments.ignoreCase)
    top, deadline = view.resolve(arguments.path), Deadline(SEARCH_SECONDS)
    too_large = []

    def texts() -> Iterator[tuple[Path, bytes]]:
        if not top.is_dir():
            yield top, view.read(arguments.path)
            return
        wanted = file_filter(arguments.glob or "*", deadline)
        for entry in walk(view, top, deadline):
            if entry.kind != "file" or not wanted.verdict(_below(top, entry.path)):
                continue
            data = b""
            with suppress(OSError, Refused), view.open_real(entry.path) as file:
                data = file.read(8192)
                data = b"" if is_binary(data) else data + file.read(MAX_FILE_BYTES)
            if len(data) > MAX_FILE_BYTES:
                too_large.append(_name(view, entry.path))
            elif data:
                yield entry.path, data

    matches = (
        match
        for path, data in texts()
        if not is_binary(data)
        for match in _matches(_name(view, path), data, pattern, arguments.context, deadline)
    )
    found = _collect(matches, arguments.limit, "No matches.")
    if too_large:
        found += f"\n\n[Not searched, being over {MAX_FILE_BYTES >> 20} MB: {', '.join(too_large[:20])}]"
    return found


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
        wanted = file_filter(arguments.pattern.removeprefix(str(top)) or "*", deadline)
        for entry in walk(view, top, deadline):
            slash = "/" * (entry.kind == "folder")
            if wanted.verdict(_below(top, entry.path) + slash):
                yield _name(view, entry.path) + slash

    return _collect(names(), arguments.limit, "No files match.")


def _ls(view: View, arguments: LsArguments) -> str:
    names = (
        entry.path.name + "/" * (entry.kind == "folder") + "  (protected)" * entry.hidden
        for entry in view.entries(view.resolve(arguments.path))
    )
    return _collect(names, arguments.limit, "[The folder is empty.]")

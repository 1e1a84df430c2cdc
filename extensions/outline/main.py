"""Offers `outline`, which shows the shape of code for a fraction of the tokens that reading it takes."""

import os
from collections.abc import Iterator
from pathlib import Path

from outline_languages import SUFFIXES, definitions

from stockade_sdk import Context, Extension, ToolError

_LARGEST_FILE = 2_000_000
_MOST_LINES = 900
_NOT_SOURCE = frozenset({"node_modules", "__pycache__", "build", "dist", "target", "vendor", "venv"})

ext = Extension()


@ext.tool(prompt_snippet="List the classes and functions of a file or folder, with line numbers")
def outline(ctx: Context, path: str = ".") -> str:
    """List the classes, functions and types in source code, with their signatures and line numbers.

    Use it to find your way round a long file or a folder before reading only the lines that you need.

    Args:
        path: A file or a folder in the workspace.
    """
    workspace = ctx.workspace.resolve()
    target = Path(os.path.realpath(workspace / path.removeprefix("@")))
    if not target.is_relative_to(workspace):
        raise ToolError(f"{path} is outside the workspace.")
    if not target.is_dir():
        return "\n".join(_file(target, path)) or f"{path} has no definitions."
    lines: list[str] = []
    for file in _sources(target):
        if ctx.cancelled or len(lines) > _MOST_LINES:
            lines.append("[There is more. Outline a smaller folder to see it.]")
            break
        name = file.relative_to(workspace).as_posix()
        try:
            if found := _file(file, name):
                lines += [name, *(f"  {line}" for line in found)]
        except ToolError as error:
            lines.append(f"[{error}]")
    return "\n".join(lines) or f"There are no definitions in {path}."


def _sources(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name not in _NOT_SOURCE and not name.startswith("."))
        files = (Path(parent, name) for name in sorted(names))
        yield from (file for file in files if file.suffix.lower() in SUFFIXES and not file.is_symlink())


def _file(file: Path, name: str) -> list[str]:
    try:
        if file.stat().st_size > _LARGEST_FILE:
            raise ToolError(f"{name} is over 2 MB. Search it with grep.")
        if file.suffix.lower() not in SUFFIXES or not file.is_file():
            raise ToolError(f"{name} cannot be outlined. These can: {' '.join(sorted(SUFFIXES))}")
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise ToolError(f"{name} cannot be read: {error.strerror}.") from None
    return [
        f"{'  ' * depth}{lines}: {title}" for depth, lines, title in definitions(text, file.suffix.lower())
    ]

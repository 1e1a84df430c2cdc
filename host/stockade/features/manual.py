"""Lets the agent read stockade's manual, and load an extension that it has written for its user."""

import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, Field

from stockade.agent.agent import Agent
from stockade.agent.environment import Environment, Feature
from stockade.base.errors import Refused, UsageError
from stockade.base.events import Notice
from stockade.base.text import did_you_mean, one_line
from stockade.base.tool import Call, Tool
from stockade.boundary.files.files import View
from stockade.config.paths import Paths, bundled
from stockade.extensions.loading import Loader
from stockade.packages.source import Source, open_source
from stockade.tools.native import PathArgument, declare
from stockade.tools.overflow import MAX_BYTES, MAX_LINES

# A part stays well below the size at which a tool's result is cut.
_PART_CHARACTERS, _PART_LINES = MAX_BYTES * 3 // 4, MAX_LINES * 3 // 4


class ManualArguments(BaseModel):
    page: str = Field("", description="Such as extensions or settings. Omit it for the list of pages.")
    part: int = Field(1, ge=1, description="For a page that comes in parts.")


class LoadArguments(BaseModel):
    path: PathArgument = Field(description="The extension's file or folder, in the workspace.")


class Manual(Feature):
    """Offers the `manual` tool and, where somebody can answer its question, `load_extension`."""

    def __init__(self, env: Environment, loader: Loader, paths: Paths) -> None:
        self._env, self._loader, self._paths = env, loader, paths
        self._read = declare(
            "manual",
            ManualArguments,
            _read_manual,
            description="Read stockade's own manual, to answer a question about it or write it an extension.",
            snippet="",
            approval="always",
        )
        # The loader always asks, whatever the autonomy, so the call itself needs no second question.
        self._load = declare(
            "load_extension",
            LoadArguments,
            self._load_extension,
            description="Ask the user to load a stockade extension that you wrote, or its changed code.",
            snippet="",
            approval="always",
        )

    def tools(self, agent: Agent) -> Sequence[Tool]:
        return [self._read, self._load] if self._env.asker.interactive and not agent.parent else [self._read]

    async def _load_extension(self, arguments: LoadArguments, call: Call) -> str:
        source = await self._env.workspace.files.use(lambda view: self._snapshot(view, arguments.path))
        name = source.manifest.name
        await self._loader.add(source)
        keep = f"`stockade ext install {one_line(source.id, 400)}` keeps it."
        self._env.events.publish(Notice(f"{name} is loaded until stockade exits. {keep}"))
        return f"{name} is loaded, and its tools and commands work from now on. {keep}"

    def _snapshot(self, view: View, path: str) -> Source:
        """An extension can read its own code, so that code may hold only what the agent can read."""
        source = open_source(str(view.resolve(path)), self._paths)
        place = Path(source.id)
        for copy in source.code.rglob("*"):
            original = place if source.file else place / copy.relative_to(source.code)
            if not copy.is_symlink() and copy.is_file() and view.read(original) != copy.read_bytes():
                raise Refused(f"{original} is protected, or has just changed. Load a folder without it.")
        return source


async def _read_manual(arguments: ManualArguments, call: Call) -> str:
    pages = {file.stem: file for file in sorted(bundled("docs").glob("*.md"))}
    if not arguments.page:
        return "\n".join(f"{name}: {_title(file)}" for name, file in pages.items())
    # The pages link to each other as `api.md#events`.
    name = os.path.basename(arguments.page).partition("#")[0].removesuffix(".md")
    if name not in pages:
        hint = did_you_mean(name[:80], pages) or f" There are: {', '.join(pages)}."
        raise UsageError(f"The manual has no page {one_line(name, 80)}.{hint}")
    parts = [""]
    for line in pages[name].read_text("utf-8").splitlines(keepends=True):
        parts += [""] * (len(parts[-1]) > _PART_CHARACTERS or parts[-1].count("\n") > _PART_LINES)
        parts[-1] += line
    if arguments.part > len(parts):
        raise UsageError(f"The last part of {name} is {len(parts)}.")
    more = f"\n[Continue with part={arguments.part + 1}.]" * (arguments.part < len(parts))
    return parts[arguments.part - 1] + more


def _title(page: Path) -> str:
    headings = (line for line in page.read_text("utf-8").splitlines() if line.startswith("# "))
    return next(headings, "").removeprefix("# ")

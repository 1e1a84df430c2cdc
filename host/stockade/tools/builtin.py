"""The seven built-in tools."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

from stockade.base.questions import Asker
from stockade.base.settings import Settings
from stockade.base.tool import Tool
from stockade.boundary.files import Workspace
from stockade.boundary.launch.shell import Shell
from stockade.boundary.secrets import Secrets
from stockade.config.paths import Paths
from stockade.tools.bash import Bash
from stockade.tools.overflow import Overflow
from stockade.tools.read import read_tool
from stockade.tools.search import search_tools
from stockade.tools.write import edit_tool, write_tool


@asynccontextmanager
async def builtin_tools(
    workspace: Workspace,
    shell: Shell,
    *,
    settings: Settings,
    paths: Paths,
    asker: Asker,
    notify: Callable[[str], None],
    overflow: Overflow,
    secrets: Secrets,
) -> AsyncIterator[list[Tool]]:
    """Leaving the block ends whatever bash left running."""
    files = replace(workspace.files, view=workspace.view)
    readable = replace(files, exempt=(overflow.folder, overflow.all))
    bash = Bash(shell, settings=settings, paths=paths, asker=asker, notify=notify)
    writing = write_tool(files, secrets), edit_tool(files, secrets)
    async with shell.open():
        yield [read_tool(readable), *writing, bash.tool(), *search_tools(readable)]

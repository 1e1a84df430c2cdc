"""The seven built-in tools."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import anyio

from stockade.base.questions import Asker
from stockade.base.settings import Settings
from stockade.base.tool import Tool
from stockade.boundary.files import Workspace
from stockade.boundary.launch.launcher import Launcher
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
    *,
    settings: Settings,
    paths: Paths,
    launcher: Launcher,
    asker: Asker,
    proxy: Callable[[], Awaitable[Path | None]],
    env: Mapping[str, str],
    notify: Callable[[str], None],
    overflow: Overflow,
    secrets: Secrets,
    proxy_files: Sequence[Path] = (),
    finish_command: Callable[[], Sequence[str]] = tuple,
) -> AsyncIterator[list[Tool]]:
    """Leaving the block ends whatever bash left running.

    `env` must hold no credential. Commands may read `proxy_files`. `finish_command` is called after each,
    and says what the proxy refused it.
    """
    files = workspace.files
    readable = replace(files, exempt=(overflow.folder,))
    tasks = anyio.create_task_group()
    shell = Shell(
        workspace,
        tasks,
        settings=settings,
        paths=paths,
        launcher=launcher,
        proxy=proxy,
        proxy_files=proxy_files,
        env=env,
        notify=notify,
    )
    bash = Bash(
        shell,
        workspace,
        settings=settings,
        paths=paths,
        asker=asker,
        notify=notify,
        finish_command=finish_command,
    )
    try:
        async with tasks:
            yield [
                read_tool(readable),
                write_tool(files, secrets),
                edit_tool(files, secrets),
                bash.tool(),
                *search_tools(readable),
            ]
            tasks.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        # The caller's own error comes back as it was raised.
        if len(group.exceptions) > 1:
            raise
        raise group.exceptions[0] from group.exceptions[0].__cause__
    finally:
        await bash.last_look()

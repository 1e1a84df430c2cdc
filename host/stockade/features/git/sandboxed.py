"""Runs git in a sandbox with no network. The host itself never runs it."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from stockade.agent.environment import Environment
from stockade.base.errors import StockadeError
from stockade.base.text import inert
from stockade.boundary.files.protection import Protection
from stockade.boundary.launch import Launch, Limits
from stockade.boundary.launch.launcher import Launcher, OpenSandbox
from stockade.boundary.launch.shell import Shell

_MAX_OUTPUT_BYTES = 16 << 20
# A launch has one stream, so git's errors follow its output, after a NUL, and only if it fails.
_WRAPPER = '{ said=$(git "$@" 2>&1 >&3); s=$?; } 3>&1; [ $s = 0 ] || printf "\\0%s" "$said"; exit $s'
_KEPT = (
    *("HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "TERM", "PAGER"),
    *("GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EDITOR", "GIT_TERMINAL_PROMPT"),
)
_OPTIONS = (
    "--no-optional-locks",
    *("-c", "core.fsmonitor=false", "-c", "core.quotePath=false"),
    *("-c", "gc.auto=0", "-c", "maintenance.auto=false"),
)


class GitError(StockadeError):
    pass


@dataclass(frozen=True)
class SandboxedGit:
    root: Path
    protection: Protection
    launch: Launch
    sandbox: OpenSandbox
    seconds: float

    async def run(self, *arguments: str) -> str:
        argv = (*self.launch.argv, "-c", _WRAPPER, "git", *_OPTIONS, *arguments)
        output, status = await self.sandbox.run(
            replace(self.launch, argv=argv), self.seconds, _MAX_OUTPUT_BYTES
        )
        if len(output) > _MAX_OUTPUT_BYTES:
            raise StockadeError(f"git printed over {_MAX_OUTPUT_BYTES >> 20} MB. Ask for less.")
        if status is None:
            raise StockadeError(f"git was stopped after {self.seconds:g} s (limits.tool_seconds).")
        if status:
            printed, _, said = output.decode(errors="replace").rpartition("\0")
            raise GitError(f"git {arguments[0]} failed in its sandbox: {inert(said or printed).strip()}")
        return os.fsdecode(output)

    async def copy(self, source: str, target: str) -> None:
        """Copies a file of git's, if it exists. In the sandbox, a link to a secret leads nowhere."""
        argv = (*self.launch.argv, "-c", 'mkdir -p "${2%/*}" && cp "$1" "$2"', "copy", source, target)
        await self.sandbox.run(replace(self.launch, argv=argv), self.seconds, _MAX_OUTPUT_BYTES)


@asynccontextmanager
async def open_git(
    env: Environment,
    shell: Shell,
    launcher: Launcher,
    *,
    write: bool,
    for_user: bool,
    also_read: Sequence[Path] = (),
    also_write: Sequence[Path] = (),
) -> AsyncIterator[SandboxedGit]:
    """The repository's hooks and filters run here too.

    For the user they get what `bash` gets, less its network and variables. For an extension they get the
    workspace alone, so that they can do nothing that it could not do itself.
    """
    settings, workspace = env.settings, env.workspace
    prepared = await shell.prepare()
    kept = {name: value for name, value in prepared.launch.env.items() if name in _KEPT}
    launch = replace(prepared.launch, env={**kept, "GIT_NO_LAZY_FETCH": "1"}, temporary=None)
    if not for_user:
        reach = await workspace.reach([workspace.root], [workspace.root] if write else [])
        launch = replace(
            launch,
            env={
                name: value for name, value in launch.env.items() if name.startswith(("GIT_", "LANG", "TZ"))
            },
            runtime=(),
            search=(),
            private=(),
            limits=Limits(settings.limits.memory_mb << 20, settings.limits.processes),
            **reach.fields(shell.live.folder / "stand-ins"),
        )
    launch = replace(launch, read=(*launch.read, *also_read), write=(*launch.write, *also_write))
    runner = await launcher.for_workspace().choose(launch)
    if await runner.prepare(launch.image, env.notify) is None and for_user:
        launch = replace(launch, env={**prepared.view.toolchains.env, **launch.env})
    async with runner.open("git") as sandbox:
        yield SandboxedGit(workspace.root, prepared.protection, launch, sandbox, settings.limits.tool_seconds)

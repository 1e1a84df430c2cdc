"""Runs commands in the session's sandbox, one launch each."""

import hashlib
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import anyio
from anyio.abc import TaskGroup, TaskStatus

from stockade.base.errors import Refused
from stockade.base.settings import Settings
from stockade.boundary.files import Workspace, descriptors
from stockade.boundary.files.git import ignore_rules, preferences
from stockade.boundary.files.protection import Protection, within
from stockade.boundary.files.user_programs import user_environment
from stockade.boundary.launch import toolchains
from stockade.boundary.launch.capture import Capture
from stockade.boundary.launch.tracked import StandIns
from stockade.config.paths import Paths, private_folder
from stockade_runner import Exit, Image, Launch, Process, Report, Runner, Sandbox

# By its full path where there is one, since the workspace may be on PATH.
_BASH = "/bin/bash" if os.path.exists("/bin/bash") else "bash"
# The command gets a shell of its own, so the marker is printed even if it calls exec or exit.
_WRAPPER = '"$BASH" -c "$1" bash; status=$?; printf %s "$2"; exit $status'
# How long to wait for a marker that is overdue, because the command killed the shell that prints it.
_MARKER_SECONDS = 3
_INHERITED = ("LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME")
_DEFAULTS = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_CONFIG_NOSYSTEM": "1",  # git stops at a config file that is there but unreadable
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "TAR_OPTIONS": "--no-same-owner",  # root may not give files away in a sandbox
}


class RunnerChoice(Protocol):
    may_be_unprotected: bool

    async def choose(self, launch: Launch) -> Runner: ...


@dataclass(frozen=True)
class Prepared:
    """A launch with no command yet, and the survey that it rests on."""

    launch: Launch
    protection: Protection
    toolchain_env: Mapping[str, str]


class Shell:
    def __init__(
        self,
        workspace: Workspace,
        tasks: TaskGroup,
        *,
        settings: Settings,
        paths: Paths,
        runners: RunnerChoice,
        proxy: Callable[[], Awaitable[Path | None]],
        proxy_files: Sequence[Path],
        env: Mapping[str, str],
        notify: Callable[[str], None],
    ) -> None:
        self._workspace, self._tasks, self._settings = workspace, tasks, settings
        self._runners, self._proxy, self._env, self._notify = runners, proxy, env, notify
        self._proxy_files, self._state = tuple(proxy_files), (paths.config, paths.state)
        project = hashlib.sha256(os.fsencode(workspace.root)).hexdigest()[:16]
        self._folder = paths.cache / "bash" / "v1" / project
        self._home = self._folder / "home"
        self._stand_ins = StandIns(workspace.root, self._folder / "tracked", _BASH)
        self._lock = anyio.Lock()
        self._runner: Runner | None = None
        self._sandbox: Sandbox | None = None
        self._unprotected = False
        self._uses_image = False

    async def prepare(self) -> Prepared:
        """Works out, afresh, what a command may reach. Raises Refused."""
        files, root = self._workspace.files, self._workspace.root
        exposure, environ = self._workspace.exposure, user_environment()
        found = await anyio.to_thread.run_sync(
            lambda: toolchains.detect(root, (*files.writable, private_folder(self._home)), exposure, environ)
        )
        reach, protection = await self._workspace.inspect(files.readable, files.writable, found.runtime)
        git_env, git_files = await anyio.to_thread.run_sync(git_stand_in, root, reach.hidden, self._folder)
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        image = self._settings.sandbox.image
        launch = Launch(
            argv=(_BASH,),
            cwd=root,
            env={**_DEFAULTS, **inherited, **git_env, **self._env, "HOME": str(self._home)},
            runtime=tuple(path for path in found.runtime if not protection.hides(path.resolve())),
            search=found.search,
            image=Image(image) if image else None,
            code=(*self._proxy_files, *git_files),
            private=(self._home,),
            read=reach.read,
            write=reach.write,
            hidden=reach.hidden,
            frozen=reach.frozen,
        )
        return Prepared(launch, protection, found.env)

    async def report(self) -> Report:
        return await (await self._chosen()).probe()

    async def unprotected(self) -> bool:
        """Whether commands run only by accepting that promise 4 does not hold inside the workspace."""
        await self._chosen()
        return self._unprotected

    async def run(self, prepared: Prepared, command: str, capture: Capture, seconds: float) -> Exit | None:
        """None if time ran out. That, or cancellation, ends all that the command started."""
        sandbox = await self._opened(prepared.launch.image)
        launch = replace(
            prepared.launch,
            argv=(_BASH, "-c", _WRAPPER, "bash", command, capture.marker),
            env={**({} if self._uses_image else prepared.toolchain_env), **prepared.launch.env},
            accept_unprotected=self._unprotected,
            proxy=await self._proxy(),
        )
        if not self._unprotected and not self._uses_image:
            launch = replace(launch, stand_ins=await self._stand_ins.find(sandbox, launch))
        process = await sandbox.start(launch)
        outcome = None
        try:
            self._tasks.start_soon(_drain, process, capture)
            with anyio.move_on_after(seconds):
                outcome = await process.wait()
        finally:
            if outcome is None:
                await process.stop()
        with anyio.move_on_after(_MARKER_SECONDS):
            await capture.ended.wait()
        capture.end()
        return outcome

    async def _chosen(self) -> Runner:
        async with self._lock:
            if self._runner is None:
                launch = (await self.prepare()).launch
                if self._runners.may_be_unprotected and not self._settings.accept_unprotected_workspace:
                    with suppress(Refused):
                        self._runner = await self._runners.choose(launch)
                runner = self._runner or await self._runners.choose(replace(launch, accept_unprotected=True))
                self._unprotected = not (await runner.probe()).findings["protected_paths"].holds
                if self._unprotected and any(within(each, launch.write) for each in self._state):
                    self._runner = None
                    raise Refused(
                        f"The {runner.name} runner cannot protect paths inside a writable folder, and "
                        "stockade's own settings, grants and keys are in one (promises 1 and 2). Start "
                        "stockade in a project's folder, or run `stockade doctor` to get another runner."
                    )
                self._runner = runner
            return self._runner

    async def _opened(self, image: Image | None) -> Sandbox:
        runner = await self._chosen()
        async with self._lock:
            if self._sandbox is None:
                self._uses_image = await runner.prepare(image, self._notify) is not None
                self._sandbox = await self._tasks.start(_hold_open, runner)
            assert self._sandbox is not None
            return self._sandbox


async def _hold_open(runner: Runner, *, task_status: TaskStatus[Sandbox]) -> None:
    async with runner.open("bash") as sandbox:
        task_status.started(sandbox)
        await anyio.sleep_forever()


async def _drain(process: Process, capture: Capture) -> None:
    """Outlives the command, so that a server that it left is never stalled by a full pipe."""
    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
        async for chunk in process.output:
            capture.feed(chunk)
    capture.end()


def git_stand_in(root: Path, hidden: Sequence[Path], folder: Path) -> tuple[dict[str, str], tuple[Path, ...]]:
    """The variables, and the files in `folder`, that stand in for the user's own git config. Blocks."""
    # Inside the sandbox the files may seem to be somebody else's.
    config = {**preferences(root), "safe.directory": "*"}
    files: tuple[Path, ...] = ()
    if rules := os.fsencode(ignore_rules(path for path in hidden if path.is_relative_to(root))):
        file = folder / f"ignore-{hashlib.sha256(rules).hexdigest()[:16]}"
        if not file.exists():
            descriptors.replace(descriptors.real(file), rules, ())
        config["core.excludesFile"], files = str(file), (file,)
    env = {"GIT_CONFIG_COUNT": str(len(config))}
    for index, (key, value) in enumerate(config.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return env, files

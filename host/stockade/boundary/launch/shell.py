"""Runs commands in a workbench's sandbox, one launch for each."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import anyio
from anyio.abc import TaskStatus

from stockade.base.errors import Refused
from stockade.boundary.files import Workspace, descriptors, replacing
from stockade.boundary.files.git import ignore_rules, preferences
from stockade.boundary.files.protection import Protection, within
from stockade.boundary.files.user_programs import user_environment
from stockade.boundary.launch import Exit, Image, Launch, Process, toolchains
from stockade.boundary.launch.capture import Capture
from stockade.boundary.launch.launcher import ChosenRunner, Launcher, OpenSandbox, runner_errors
from stockade.boundary.launch.tracked import StandIns
from stockade.boundary.network import BashEgress
from stockade.config.paths import Paths, private_folder

# Use bash's full path where there is one, because a folder in the workspace may be on PATH.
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


@dataclass(frozen=True)
class Prepared:
    """A launch that lacks only its command, and the survey of protected files that it was built from."""

    launch: Launch
    protection: Protection
    toolchain_env: Mapping[str, str]


class Shell:
    """Runs one workbench's commands. They share one sandbox, which is opened for the first of them.

    Commands can run only while `tasks` is entered. `env` must hold no credential. With no `egress`, commands
    have no network.
    """

    def __init__(
        self,
        workspace: Workspace,
        launcher: Launcher,
        paths: Paths,
        *,
        env: Mapping[str, str],
        notify: Callable[[str], None],
        egress: BashEgress | None = None,
    ) -> None:
        self.tasks = anyio.create_task_group()
        self._workspace, self._launcher, self._notify, self._egress = workspace, launcher, notify, egress
        self._env = {**env, **(egress.env if egress else {})}
        self._proxy_files, self._state = egress.files if egress else (), (paths.config, paths.state)
        project = hashlib.sha256(os.fsencode(workspace.root)).hexdigest()[:16]
        self._folder = paths.cache / "bash" / "v1" / project
        self._home = self._folder / "home"
        self._stand_ins = StandIns(workspace.root, self._folder / "tracked", _BASH)
        self._lock = anyio.Lock()
        self._runner: ChosenRunner | None = None
        self._sandbox: OpenSandbox | None = None
        self._uses_image = False

    async def prepare(self) -> Prepared:
        """Surveys the workspace again, to work out what the next command may reach. Raises Refused."""
        files, root = self._workspace.files, self._workspace.root
        exposure, environ = self._workspace.exposure, user_environment()
        found = await anyio.to_thread.run_sync(
            lambda: toolchains.detect(root, (*files.writable, private_folder(self._home)), exposure, environ)
        )
        reach, protection = await self._workspace.inspect(files.readable, files.writable, found.runtime)
        git_env, git_files = await anyio.to_thread.run_sync(git_stand_in, root, reach.hidden, self._folder)
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        image = self._launcher.settings.sandbox.image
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
            serves=True,
        )
        return Prepared(launch, protection, found.env)

    async def runner(self) -> ChosenRunner:
        """The runner that commands get, and whether the workspace is unprotected on it. Raises Refused."""
        async with self._lock:
            if self._runner is None:
                launch = (await self.prepare()).launch
                runner = await self._launcher.choose(launch, may_ask=True)
                if runner.unprotected and any(within(each, launch.write) for each in self._state):
                    raise Refused(
                        f"The {runner.name} runner cannot protect paths inside a writable folder, and "
                        "stockade's own settings, grants and keys are in one (promises 1 and 2). Start "
                        "stockade in a project's folder, or run `stockade doctor` to get another runner."
                    )
                self._runner = runner
            return self._runner

    async def run(
        self, prepared: Prepared, command: str, capture: Capture, seconds: float
    ) -> tuple[Exit | None, list[str]]:
        """How the command ended, or None if time ran out, and the connections that the proxy refused.

        A timeout or a cancellation ends all that the command started.
        """
        if not self._egress:
            return await self._run(prepared, command, capture, seconds, None), []
        with self._egress.for_command() as (proxy, refusals):
            return await self._run(prepared, command, capture, seconds, proxy), refusals

    async def _run(
        self, prepared: Prepared, command: str, capture: Capture, seconds: float, proxy: Path | None
    ) -> Exit | None:
        sandbox = await self._opened(prepared.launch.image)
        launch = replace(
            prepared.launch,
            argv=(_BASH, "-c", _WRAPPER, "bash", command, capture.marker),
            env={**({} if self._uses_image else prepared.toolchain_env), **prepared.launch.env},
            proxy=proxy,
        )
        if not (await self.runner()).unprotected and not self._uses_image:
            launch = replace(launch, stand_ins=await self._stand_ins.find(sandbox, launch))
        process = await sandbox.start(launch)
        outcome = None
        try:
            self.tasks.start_soon(_drain, process, capture)
            with runner_errors(), anyio.move_on_after(seconds):
                outcome = await process.wait()
        finally:
            if outcome is None:
                await process.stop()
        with anyio.move_on_after(_MARKER_SECONDS):
            await capture.ended.wait()
        capture.end()
        return outcome

    async def _opened(self, image: Image | None) -> OpenSandbox:
        runner = await self.runner()
        async with self._lock:
            if self._sandbox is None:
                self._uses_image = await runner.prepare(image, self._notify) is not None
                self._sandbox = await self.tasks.start(_hold_open, runner)
            assert self._sandbox is not None
            return self._sandbox


async def _hold_open(runner: ChosenRunner, *, task_status: TaskStatus[OpenSandbox]) -> None:
    async with runner.open("bash") as sandbox:
        task_status.started(sandbox)
        await anyio.sleep_forever()


async def _drain(process: Process, capture: Capture) -> None:
    """Reads the output, even after the command ends, so that a full pipe never stalls a background server."""
    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
        async for chunk in process.output:
            capture.feed(chunk)
    capture.end()


def git_stand_in(root: Path, hidden: Sequence[Path], folder: Path) -> tuple[dict[str, str], tuple[Path, ...]]:
    """The variables, and the files in `folder`, that replace the user's git config. Run it in a thread."""
    # Mark every folder as safe, because in a sandbox the files may seem to belong to another user.
    config = {**preferences(root), "safe.directory": "*"}
    files: tuple[Path, ...] = ()
    if rules := os.fsencode(ignore_rules(path for path in hidden if path.is_relative_to(root))):
        file = folder / f"ignore-{hashlib.sha256(rules).hexdigest()[:16]}"
        if not file.exists():
            replacing.update(descriptors.real(file), lambda: rules, ())
        config["core.excludesFile"], files = str(file), (file,)
    env = {"GIT_CONFIG_COUNT": str(len(config))}
    for index, (key, value) in enumerate(config.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return env, files

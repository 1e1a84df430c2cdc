"""Runs commands in a workbench's sandbox.

Starting a launch takes ten times as long as a short command, so a launch runs one command after another for
as long as each leaves nothing behind. A command that leaves processes running keeps its launch, which becomes
a job, and the next command gets a new one. Each command's processes and network grants thus stay its own.
"""

import itertools
import os
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import anyio
from anyio.abc import TaskStatus

from stockade.base.errors import Refused
from stockade.base.questions import Asker
from stockade.base.tasks import in_background
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.files import Workspace
from stockade.boundary.files.protection import within
from stockade.boundary.launch import Exit, Image, Launch, Limits, Process
from stockade.boundary.launch.capture import Capture
from stockade.boundary.launch.launcher import ChosenRunner, Launcher, OpenSandbox, runner_errors
from stockade.boundary.launch.live import LiveProtection, Prepared
from stockade.boundary.launch.referee import Referee
from stockade.boundary.network import BashEgress
from stockade.config.paths import Paths
from stockade.policy.exported import harmless_variables
from stockade_runner.scratch import give_folder

# Use bash's full path where there is one, because a folder in the workspace may be on PATH.
_BASH = "/bin/bash" if os.path.exists("/bin/bash") else "bash"
# Each command gets a shell of its own, so its marker and status are printed even if it calls exec or exit.
# They come on standard input, each ended by a NUL, or as arguments where a launch has no input. Opening
# /dev/null is a call that the keeper sees, at which it hands over any change that git left unfinished.
_LOOP = """_run() { "$BASH" -c "$2" bash </dev/null; printf %s%03d "$1" $? 2>/dev/null; }
[ $# = 0 ] || _run "$@"
while LC_ALL=C IFS= read -rd '' _m && LC_ALL=C IFS= read -rd '' _c; do _run "$_m" "$_c"; done"""
# npm's usual folder for global packages is read-only. Java takes its home folder from /etc/passwd, which
# names one that the sandbox cannot see. Maven's own variable cannot hold a path with a space.
_PACKAGE_MANAGERS = """export NPM_CONFIG_PREFIX=$HOME/.npm-global PATH=$HOME/.npm-global/bin:$PATH
[ -d "$NPM_CONFIG_PREFIX/lib" ] || mkdir -p "$NPM_CONFIG_PREFIX/lib" 2>/dev/null
case $HOME in
  *' '*) export JAVA_TOOL_OPTIONS="$JAVA_TOOL_OPTIONS -Duser.home=\\"$HOME\\"" ;;
  *) export MAVEN_OPTS="${MAVEN_OPTS:+$MAVEN_OPTS }-Duser.home=$HOME" GRADLE_USER_HOME=$HOME/.gradle ;;
esac
"""
# With a socket for its input, bash would otherwise run ~/.bashrc, which any command can write.
_SHELL = (_BASH, "--norc", "-c", _PACKAGE_MANAGERS + _LOOP, "bash")
_ENDED_JOBS_KEPT = 20
# How long to wait for output after a command has killed the shell that would print its marker.
_MARKER_SECONDS = 3
_INHERITED = ("LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME")
_DEFAULTS = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",  # Its check would make `npm run` ask for the network.
    "TAR_OPTIONS": "--no-same-owner",  # Root may not give files away in a sandbox.
}


@dataclass(eq=False)
class Job:
    """One launch, and the command that it runs now or ran last."""

    command: str
    capture: Capture
    process: Process
    # A symlink that the launch knows as its proxy. It is pointed at each command's own socket.
    proxy: Path
    # What it was started with, and what it has been protected with since. Protection is only ever added.
    started_with: Launch
    prepared: Prepared
    # How the launch's own shell ended, once it has.
    exit: Exit | None = None
    # These are for a command that left processes running: what the user calls it, and why a cap ended it.
    number: int = 0
    note: str = ""
    gone: anyio.Event = field(default_factory=anyio.Event)


@dataclass(frozen=True)
class CommandOutcome:
    """How a command ended, with None if time ran out, and what the model must be told besides its output."""

    exit: Exit | None
    prepared: Prepared
    notes: list[str] = field(default_factory=list)


class Shell:
    """Runs one workbench's commands. They share one sandbox, which is opened for the first of them.

    Commands can run only inside `open`. `env` must hold no credential. With no `egress` they have no network.
    """

    def __init__(
        self,
        workspace: Workspace,
        launcher: Launcher,
        paths: Paths,
        *,
        env: Mapping[str, str],
        notify: Callable[[str], None],
        asker: Asker,
        audit: AuditLog | None = None,
        egress: BashEgress | None = None,
    ) -> None:
        self.tasks = anyio.create_task_group()
        self.live = LiveProtection(workspace, Referee(workspace, asker, audit), notify)
        # The launches whose commands have ended and left processes running.
        self.jobs: list[Job] = []
        self.ended_jobs: deque[Job] = deque(maxlen=_ENDED_JOBS_KEPT)
        self._workspace, self._launcher, self._notify, self._egress = workspace, launcher, notify, egress
        self._state = paths.config, paths.state
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        image = launcher.settings.sandbox.image
        self._exported = harmless_variables(os.environ)
        self._env = {**_DEFAULTS, **inherited, **env, "HOME": str(workspace.home)}
        self._base = Launch(
            argv=(_BASH,),
            cwd=workspace.root,
            env=egress.added_to(self._env) if egress else self._env,
            image=Image(image) if image else None,
            code=egress.files if egress else (),
            serves=True,
        )
        self._lock = anyio.Lock()
        self._runner: ChosenRunner | None = None
        self._sandbox: OpenSandbox | None = None
        self._uses_image = False
        self._idle: dict[bool, Job] = {}  # By whether the launch is read-only.
        self._numbers, self._job_numbers = itertools.count(), itertools.count(1)
        self._limits = Limits()
        self._unreported: list[str] = []
        self._in_foreground = 0

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Leaving the block ends whatever commands left running, and reports what that planted."""
        async with self.live.open():
            try:
                async with in_background(self.tasks):
                    yield
            finally:
                if self._sandbox:
                    await self.live.report(self._base)

    async def prepare(self, *, read_only: bool = False) -> Prepared:
        """A launch that lacks only its command, with the files that it may reach now. Raises Refused."""
        return await self.live.prepare(self._base, read_only=read_only)

    async def read_requests(self) -> None:
        """Lets the proxy read later commands' requests, so that it can put a secret in them."""
        if egress := self._egress:
            await egress.certificates.enable()
            self._base = replace(self._base, env=egress.added_to(self._env), code=egress.files)

    def environment(self, prepared: Prepared, *, in_image: bool) -> dict[str, str]:
        """A command's variables. Those that name this machine's folders would mislead in an image."""
        local = {**self._exported, **prepared.view.toolchains.env}
        kept = {name: value for name, value in local.items() if not (in_image and value.startswith("/"))}
        return {**kept, **prepared.launch.env}

    async def runner(self) -> ChosenRunner:
        """The runner that commands get, and whether the workspace is unprotected on it. Raises Refused."""
        if self._runner:
            return self._runner
        async with self._lock:
            if self._runner is None:
                launch = (await self.prepare()).launch
                runner = await self._launcher.for_workspace().choose(launch, may_ask=True)
                if runner.unprotected and any(within(each, launch.write) for each in self._state):
                    raise Refused(
                        f"The {runner.name} runner cannot protect paths inside a writable folder, and "
                        "stockade's own settings, grants and keys are in one (promises 1 and 2). Start "
                        "stockade in a project's folder, or run `stockade doctor` to get another runner."
                    )
                if os.getuid() == 0 and runner.has("local programs"):
                    # A container's user may own the home, and in a sandbox root has no privileges.
                    await anyio.to_thread.run_sync(give_folder, self._workspace.home, 0, os.getgid())
                self._runner = runner
            return self._runner

    async def how_to_get_own_tmp(self) -> str:
        """The one-time step that gives this machine a runner with a private /tmp, /dev and network."""
        return await self._launcher.how_to_get("own_tmp")

    async def run(
        self, command: str, capture: Capture, seconds: float, *, read_only: bool = False
    ) -> CommandOutcome:
        """A timeout or a cancellation ends all that the command started.

        With `read_only` the command can write only its temporary folder, and has no network.
        """
        sandbox = self._sandbox or await self._open_sandbox()
        prepared = await self.prepare(read_only=read_only)
        notes = self.live.report_on(prepared)
        refusals: list[str] = []
        self._in_foreground += 1
        try:
            with ExitStack() as stack:
                proxy = None
                if self._egress and not read_only:
                    proxy, refusals = stack.enter_context(self._egress.for_command())
                job = await self._begin(sandbox, prepared, command, capture, proxy)
                ended = await self._finish(job, seconds)
        finally:
            self._in_foreground -= 1
            last = not self._in_foreground
            notes += self.live.referee.end_command() if last else []
            notes += await self.live.report(self._base, end_claims=last)
        notes, self._unreported = [*refusals, *notes, *self._unreported], []
        if ended and ended.limit:
            notes.append(f"The command was stopped. {self._explain_cap(ended.limit)}")
        elif job in self.jobs:
            notes.append(f"It left processes running, as job {job.number}. The jobs tool reads and stops it.")
        return CommandOutcome(ended, prepared, notes)

    async def stop(self, job: Job) -> None:
        """Ends a job and all that it started."""
        await job.process.stop()
        await job.gone.wait()

    async def _begin(
        self, sandbox: OpenSandbox, prepared: Prepared, command: str, capture: Capture, proxy: Path | None
    ) -> Job:
        """Hands the command to the idle launch if that is still right for it, and otherwise to a new one."""
        job = self._idle.pop(not prepared.view.write, None)
        if job and (job.exit or job.started_with != prepared.launch):
            await job.process.stop()
            job = None
        link = job.proxy if job else self.live.folder / f"proxy-{next(self._numbers)}"
        if proxy:
            link.unlink(missing_ok=True)
            link.symlink_to(proxy)
        if job:
            job.command, job.capture = command, capture
            self.live.follow(job.process, job.prepared)
            if job.prepared.protection is not prepared.protection:
                # The same paths are protected, but the user may have put new files in their place.
                with anyio.CancelScope(shield=True):
                    await self.live.update()
        else:
            launch = replace(
                prepared.launch,
                argv=(*_SHELL, *([capture.marker, command] if self._uses_image else [])),
                env=self.environment(prepared, in_image=self._uses_image),
                proxy=link if proxy else None,
                takes_input=True,
                limits=self._limits,
            )
            process = await self.live.start(sandbox, prepared, launch)
            job = Job(command, capture, process, link, prepared.launch, prepared)
            self.tasks.start_soon(self._attend, job)
        return job

    async def _finish(self, job: Job, seconds: float) -> Exit | None:
        """Sends the command and waits for its end. The launch is then idle, a job, or stopped."""
        ended, capture, process = None, job.capture, job.process
        try:
            with anyio.move_on_after(seconds):
                await process.send(f"{capture.marker}\0{job.command}\0".encode())
                await capture.ended.wait()
                ended = job.exit if capture.status is None else Exit(capture.status)
        finally:
            if ended is None:
                self.live.forget(process)
                await process.stop()
                capture.end()
        if ended is None:
            return None
        if await process.alone():
            if (latest := self.live.forget(process)) and (key := not latest.view.write) not in self._idle:
                job.prepared, self._idle[key] = latest, job
            else:
                await process.stop()
            return ended
        # With its input closed the launch's own shell ends, and shows whether anything else is left.
        with anyio.move_on_after(_MARKER_SECONDS, shield=True), runner_errors():
            await process.send(b"")
            job.exit = await process.wait()
        if job.exit and job.exit.limit:
            ended = Exit(ended.status or job.exit.status, job.exit.limit)
        elif not (job.exit and job.exit.was_last):
            job.number = next(self._job_numbers)
            self.jobs.append(job)
        self.tasks.start_soon(self._await_end, job)
        return ended

    async def _attend(self, job: Job) -> None:
        """Reads a launch's output for as long as it has any, so that a full pipe never stalls a server."""

        async def await_exit() -> None:
            with runner_errors():
                job.exit = await job.process.wait()
            with anyio.move_on_after(_MARKER_SECONDS):
                await drained.wait()
            job.capture.end()

        drained = anyio.Event()
        self.tasks.start_soon(await_exit)
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for chunk in job.process.output:
                job.capture.feed(chunk)
        drained.set()

    async def _await_end(self, job: Job) -> None:
        limit = await job.process.gone()
        self.live.forget(job.process)
        if job in self.jobs:
            self.jobs.remove(job)
            self.ended_jobs.append(job)
            if limit:
                job.note = self._explain_cap(limit)
                self._unreported.append(stopped := f"Job {job.number} was stopped. {job.note}")
                self._notify(stopped)
        job.gone.set()

    def _explain_cap(self, limit: str) -> str:
        caps = self._launcher.settings.limits
        used, key = f"{caps.bash_memory_mb:,} MB of memory", "bash_memory_mb"
        if limit == "processes":
            used, key = f"{caps.bash_processes:,} processes", "bash_processes"
        return f"It passed the sandbox's cap of {used}. Do less at once, or the user can raise limits.{key}."

    async def _open_sandbox(self) -> OpenSandbox:
        runner = await self.runner()
        async with self._lock:
            if self._sandbox is None:
                if runner.report.findings["limits"].holds:
                    caps = self._launcher.settings.limits
                    self._limits = Limits(caps.bash_memory_mb << 20, caps.bash_processes, reservations=False)
                else:
                    reason = runner.report.findings["limits"].reason
                    self._notify(f"Commands run with no cap on memory or processes, because {reason}.")
                self._uses_image = await runner.prepare(self._base.image, self._notify) is not None
                self._sandbox = await self.tasks.start(_hold_open, runner)
            assert self._sandbox is not None
            return self._sandbox


async def _hold_open(runner: ChosenRunner, *, task_status: TaskStatus[OpenSandbox]) -> None:
    async with runner.open("bash") as sandbox:
        task_status.started(sandbox)
        await anyio.sleep_forever()

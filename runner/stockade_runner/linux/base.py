"""What the bwrap and landlock runners share."""

import os
import platform
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import get_args

import anyio

from stockade_runner.interface import Ability, Finding, LaunchRefused, Report, RunnerError, Sandbox
from stockade_runner.launch import Image, Launch, Notes, Platform
from stockade_runner.linux import advice, seccomp, system, trial
from stockade_runner.linux.sandbox import supervise
from stockade_runner.linux.supervisor.plan import PROXY_HOST, PROXY_PORT, LaunchPlan
from stockade_runner.linux.view import LaunchView, above, view

_MACHINES = ("x86_64", "aarch64", "riscv64")
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")


class LinuxRunner(ABC):
    """Probes this machine and turns each launch into a plan for the supervisor to carry out.

    All decisions are made here, in the host. A subclass says only how its mechanism confines files.
    """

    name: str
    # Whether it confines with mounts, which can protect a path inside a writable folder.
    _mounts = False

    def __init__(self) -> None:
        self._report: Report | None = None
        self._probing = anyio.Lock()

    @abstractmethod
    def _missing(self) -> Finding | None:
        """Returns what this machine lacks, if that can be seen without starting anything."""

    @abstractmethod
    def _explain(self, ability: Ability, reason: str) -> Finding:
        """Turns a failure of the trial launch into a reason and a fix for the user."""

    @abstractmethod
    def _detail(self) -> str: ...

    @abstractmethod
    def _filters(
        self, judged: seccomp.Judged = "nothing", serves: bool = False, watched: seccomp.Watched = "nothing"
    ) -> seccomp.SeccompPrograms: ...

    @abstractmethod
    def _lay_out(self, plan: LaunchPlan, files: LaunchView, temporary: str) -> None:
        """Adds to the plan the mounts or rules that confine the launch's files."""

    def _supervisor_arguments(self) -> tuple[str, ...]:
        return ()

    def _refusal(self, launch: Launch, files: LaunchView) -> LaunchRefused | None:
        """Returns a refusal if this runner cannot keep the promises for this launch."""
        return None

    async def probe(self) -> Report:
        async with self._probing:
            if self._report is None:
                self._report = Report(self.name, self._detail(), await self._findings())
            return self._report

    async def _findings(self) -> dict[Ability, Finding]:
        failure = await anyio.to_thread.run_sync(self._unusable)
        if failure is None:
            try:
                async with supervise(self._plan, *self._supervisor_arguments()) as sandbox:
                    shortfalls = await trial.run(sandbox, sandbox.folder)
            except (RunnerError, OSError) as error:
                shortfalls = {"confinement": str(error)}
            if "confinement" not in shortfalls:
                return {
                    ability: self._explain(ability, shortfalls[ability])
                    if ability in shortfalls
                    else Finding(True)
                    for ability in get_args(Ability)
                }
            failure = self._explain("confinement", shortfalls["confinement"])
        return dict.fromkeys(get_args(Ability), failure)

    def _unusable(self) -> Finding | None:
        if platform.machine() not in _MACHINES or sys.maxsize < 2**32:
            return Finding(False, f"it does not support this processor ({platform.machine()})", advice.DOCKER)
        if missing := self._missing():
            return missing
        try:
            self._filters()
        except seccomp.Unavailable as error:
            return Finding(False, f"libseccomp is needed ({error})", advice.install("libseccomp"))
        return None

    async def prepare(self, image: Image | None, progress: Callable[[str], None]) -> Platform | None:
        return None

    async def check(self, launch: Launch) -> None:
        await self._require("confinement", 3)
        await self._require_for(launch)
        if objection := self._refusal(launch, await anyio.to_thread.run_sync(view, launch)):
            raise objection

    async def _require_for(self, launch: Launch) -> None:
        if launch.read or launch.write:
            await self._require("shared_folders", 3)
        if launch.limits.memory_bytes or launch.limits.processes:
            await self._require("limits", 6)

    async def _require(self, ability: Ability, promise: int) -> None:
        finding = (await self.probe()).findings[ability]
        if not finding.holds:
            raise LaunchRefused(self.name, promise, finding.reason, finding.fix)

    @asynccontextmanager
    async def open(self, label: str) -> AsyncIterator[Sandbox]:
        async def checked_plan(launch: Launch, temporary: str) -> LaunchPlan:
            await self._require_for(launch)
            return await self._plan(launch, temporary)

        await self._require("confinement", 3)
        async with supervise(checked_plan, *self._supervisor_arguments()) as sandbox:
            yield sandbox

    async def _plan(self, launch: Launch, temporary: str) -> LaunchPlan:
        _validate(launch)
        return await anyio.to_thread.run_sync(self._build_plan, launch, temporary)

    def _build_plan(self, launch: Launch, temporary: str) -> LaunchPlan:
        files = view(launch)
        if objection := self._refusal(launch, files):
            raise objection
        judged: seccomp.Judged = "nothing"
        if files.shared and (launch.hidden_names or launch.frozen_names):
            judged = "changes" if launch.write else "opens"
        elif launch.referee and self._mounts:
            judged = "referrals"
        notes = None if launch.referee or launch.serves else launch.notes
        watched: seccomp.Watched = "nothing" if not notes else "all" if notes.reads else "writes"
        plan, filters = LaunchPlan(), self._filters(judged, launch.serves, watched)
        plan.argv, plan.cwd = [os.fspath(word) for word in launch.argv], os.path.realpath(launch.cwd)
        plan.serves, plan.limits_reservations = launch.serves, launch.limits.reservations
        plan.memory_bytes, plan.processes = launch.limits.memory_bytes, launch.limits.processes
        plan.refused, plan.mediated, plan.calls = filters.refused, filters.mediated, filters.calls
        self._lay_out(plan, files, os.fspath(launch.temporary or temporary))
        if judged == "referrals":
            shared = set(map(str, (*launch.read, *launch.write)))
            plan.referee = str(launch.referee)
            plan.rules = {at: files.access(at) for at in (*shared, *files.rules) if shared & {at, *above(at)}}
            plan.rules |= dict.fromkeys(files.stand_ins, "read")
        elif judged != "nothing":
            _judge_by_name(plan, launch, files)
        if notes:
            plan.only_watched = list(filters.only_watched)
            _take_notes(plan, launch, notes)

        java = [env["JAVA_TOOL_OPTIONS"] for env in (plan.env, launch.env) if "JAVA_TOOL_OPTIONS" in env]
        plan.env |= {name: os.fspath(value) for name, value in launch.env.items()}
        if java:  # It is a list, to which both the runner and the launch may add.
            plan.env["JAVA_TOOL_OPTIONS"] = " ".join(map(os.fspath, java))
        plan.env["PATH"] = ":".join((*map(str, launch.search), *system.SEARCH))
        plan.env["TMPDIR"] = plan.temporary
        # The launch is given a path at which no file exists. The keeper recognises that path in `connect` and
        # dials the real socket, whose own path may therefore be longer than a socket address allows.
        for index, (name, path) in enumerate(launch.sockets.items()):
            plan.env[name] = f"/run/stockade/{index}.sock"
            plan.sockets[plan.env[name]] = str(path)
        if launch.proxy:
            plan.proxy = str(launch.proxy)
            plan.env |= dict.fromkeys(_PROXY_VARIABLES, f"http://{PROXY_HOST}:{PROXY_PORT}")
        return plan


def _judge_by_name(plan: LaunchPlan, launch: Launch, files: LaunchView) -> None:
    """Adds to the plan what the keeper needs in order to judge each file by its current name."""
    plan.shared, plan.rules = dict(files.shared), {**files.rules, plan.temporary: "write"}
    if not plan.shared.keys().isdisjoint(above(plan.temporary)):
        plan.shared[plan.temporary] = False
    plan.hidden_names, plan.frozen_names = list(launch.hidden_names), list(launch.frozen_names)
    plan.stand_ins = {path: os.fsdecode(Path(file).read_bytes()) for path, file in files.stand_ins.items()}
    plan.unhidden = {str(path): time for path, time in launch.unhidden.items()}
    # The kernel refuses to rename a mount point only for calls made in that mount's namespace. The keeper
    # makes its calls from outside it, so it needs its own list of the paths that must stay in place.
    places = (*plan.rules, *plan.shared, *files.pins, *(target for _, target, _ in plan.mounts))
    plan.fixed = list({step for place in places for step in (place, *above(place))})


def _take_notes(plan: LaunchPlan, launch: Launch, notes: Notes) -> None:
    plan.notes, plan.notes_once = str(notes.file), notes.once
    given = [*system.visible(), *map(str, (*launch.runtime, *launch.code))]
    # A path in /tmp is noted, because the launch may have meant this machine's, where a workspace can lie.
    always = [*system.KERNEL, *{plan.temporary} - {"/tmp"}]
    plan.unnoted_writes = [*always, *map(str, notes.unnoted_writes)]
    plan.unnoted_reads = [*always, *given, *map(os.path.realpath, given), *map(str, notes.unnoted_reads)]


def _validate(launch: Launch) -> None:
    if not launch.argv:
        raise RunnerError("the launch names no program")
    # bubblewrap's options are separated by NUL, so one in a value would start a new option.
    words = (*launch.argv, *launch.env, *launch.env.values(), *launch.sockets, *launch.search, launch.cwd)
    if any("\0" in str(word) for word in words):
        raise RunnerError("a command or variable cannot hold a NUL character")
    if bad := [name for name in launch.env if not name or "=" in name]:
        raise RunnerError(f"{bad[0]!r} cannot be the name of a variable")
    granted = (*launch.runtime, *launch.code, *launch.private, *launch.read, *launch.write)
    for path in (launch.cwd, *granted, *launch.hidden, *launch.frozen):
        if not os.path.isabs(path):
            raise RunnerError(f"{path} is not an absolute path")
    if not os.path.isdir(launch.cwd):
        raise RunnerError(f"cannot start {launch.argv[0]}: there is no folder {launch.cwd}")

"""The only way to a sandbox: chooses the runner, opens it, and turns the runner's errors into ours."""

from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace

import anyio

from stockade.base.errors import Refused, StockadeError, leaves
from stockade.base.runners import RUNNERS, Trait
from stockade.base.settings import Settings
from stockade.boundary.launch import Image, Launch, Platform, Process, Report
from stockade.boundary.launch.ahead import take_probed
from stockade.policy.ceiling import Ceiling
from stockade_runner import Ability, LaunchRefused, Runner, RunnerError, Sandbox, load

_ACCEPT_FLAG = "--accept-unprotected-workspace"


@dataclass(frozen=True)
class Launcher:
    """Chooses a runner for each launch. A host shares one, so that it probes each runner only once.

    `dataclasses.replace(launcher, settings=...)` gives a launcher for other settings with the same probes.
    """

    settings: Settings
    ceiling: Ceiling
    _loaded: dict[str, Runner] = field(default_factory=dict)

    @property
    def allowed(self) -> list[str]:
        """The runners that the team's policy allows, in order of preference."""
        return [name for name in RUNNERS if self.ceiling.runners is None or name in self.ceiling.runners]

    @property
    def _considered(self) -> list[str]:
        """The allowed runners, less those that work elsewhere and that neither user nor policy asked for."""
        near = [name for name in self.allowed if "workspace" in RUNNERS[name] or name == self.settings.runner]
        return near or self.allowed

    def for_workspace(self) -> "Launcher":
        """The launcher for `bash` and git, which stay with the workspace when extensions run elsewhere."""
        if "workspace" in RUNNERS.get(self.settings.runner, {"workspace"}):
            return self
        return replace(self, settings=self.settings.model_copy(update={"runner": "auto"}))

    async def reports(self) -> list[Report]:
        return [await self._runner(name).probe() for name in self._considered]

    async def how_to_get(self, ability: Ability) -> str:
        """What the user can do to get the most preferred runner, if it has this ability or cannot run yet."""
        name = self.allowed[0]
        finding = (await self._runner(name).probe()).findings[ability]
        if finding.holds:
            return f"The {name} runner has no such limit, and works here: the user can pass --runner {name}."
        return f"To lift this limit, the user can do this once: {finding.fix}"

    async def choose(
        self, launch: Launch, *, needs: Collection[Trait] = (), protect: bool = False, may_ask: bool = False
    ) -> "ChosenRunner":
        """The first runner that has the needed traits and keeps the promises for `launch`. Raises Refused.

        A runner that cannot protect paths in a writable folder is taken if the user has accepted that, or
        if the launch has no such path. `protect` removes that second case, for a launch that runs long
        enough for such a path to appear. With `may_ask` it is also taken as a last resort, because the
        caller then asks the user before each command. The team's policy can forbid it in every case.
        """
        accepted = self.settings.accept_unprotected_workspace
        if may_ask and not accepted and self.ceiling.allow_unprotected_workspace:
            with suppress(Refused):
                return replace(await self.choose(launch, needs=needs), accepts_unprotected=True)
        launch, refusals = replace(launch, accept_unprotected=accepted or may_ask), []
        for name in self._candidates(needs):
            try:
                await self._runner(name).check(launch)
                chosen = ChosenRunner(self, self._runner(name), await self._runner(name).probe())
                if chosen.unprotected:
                    self._check_unprotected(chosen, launch, protect)
            except LaunchRefused as refusal:
                refusals.append(f"\n  {refusal}")
            else:
                return replace(chosen, accepts_unprotected=launch.accept_unprotected)
        raise Refused(f"No runner can keep the promises, so nothing was started.{''.join(refusals)}")

    def _candidates(self, needs: Collection[Trait]) -> list[str]:
        wanted, able = self.settings.runner, [name for name in RUNNERS if RUNNERS[name].issuperset(needs)]
        allowed = [name for name in able if name in self._considered]
        if names := [name for name in allowed if wanted in ("auto", name)]:
            return names
        if wanted not in ("auto", *able):
            raise Refused(f"This needs {' or '.join(able)}, since it must have {' and '.join(needs)}.")
        subject = (
            "any runner" + " that can do this" * bool(needs) if wanted == "auto" else f"the {wanted} runner"
        )
        fix = f"Pass --runner {' or '.join(allowed)}." if allowed else "Ask who maintains it."
        raise Refused(f"The team's policy does not allow {subject}. {fix}")

    def _check_unprotected(self, chosen: "ChosenRunner", launch: Launch, protect: bool) -> None:
        if launch.accept_unprotected and not self.ceiling.allow_unprotected_workspace:
            why = "it cannot protect paths inside the workspace, and the team's policy does not accept that"
            fix = "Run `stockade doctor` to see how to get another runner."
            raise LaunchRefused(chosen.name, 4, why, fix)
        if protect and not launch.accept_unprotected:
            why = "it cannot protect paths inside a writable workspace"
            raise LaunchRefused(chosen.name, 4, why, chosen.how_to_protect)

    def _runner(self, name: str) -> Runner:
        """A runner's options are in the section of the settings that has its name."""
        section = getattr(self.settings, name, None)
        options = section.for_runner() if section else {}
        if (key := f"{name} {options}") not in self._loaded:
            self._loaded[key] = take_probed(name) or load(name, **options)
        return self._loaded[key]


@dataclass(frozen=True)
class ChosenRunner:
    """A runner that the launcher has found fit for a launch, with what its probe showed."""

    _launcher: Launcher
    _runner: Runner
    report: Report
    accepts_unprotected: bool = False

    @property
    def name(self) -> str:
        """For showing to the user. No decision may depend on it."""
        return self._runner.name

    def has(self, trait: Trait) -> bool:
        return trait in RUNNERS[self.name]

    @property
    def unprotected(self) -> bool:
        """Whether hidden and read-only paths inside a writable folder are left open."""
        findings = self.report.findings
        return findings["shared_folders"].holds and not findings["protected_paths"].holds

    @property
    def how_to_protect(self) -> str:
        fix = self.report.findings["protected_paths"].fix
        return fix if _ACCEPT_FLAG in fix else f"{fix} Or accept this with {_ACCEPT_FLAG}."

    async def prepare(self, image: Image | None, progress: Callable[[str], None]) -> Platform | None:
        """Fetches the image and says what it runs. None if the runner uses this machine's programs."""
        with runner_errors():
            return await self._runner.prepare(image, progress)

    async def with_local_programs(self, launch: Launch) -> "ChosenRunner":
        """This runner if it can run this machine's programs, or else any allowed runner that can."""
        if "local programs" in RUNNERS[self.name]:
            return self
        settings = self._launcher.settings.model_copy(update={"runner": "auto"})
        return await replace(self._launcher, settings=settings).choose(launch, needs=["local programs"])

    @asynccontextmanager
    async def open(self, label: str) -> AsyncIterator["OpenSandbox"]:
        """Leaving the block ends everything that was started in the sandbox."""
        with runner_errors():
            async with self._runner.open(label) as sandbox:
                yield OpenSandbox(sandbox, self.accepts_unprotected and self.unprotected)


@dataclass(frozen=True)
class OpenSandbox:
    """Starts launches that share a temporary folder and, if the runner has one, a private loopback."""

    _sandbox: Sandbox
    _unprotected: bool

    async def start(self, launch: Launch) -> Process:
        with runner_errors():
            return await self._sandbox.start(replace(launch, accept_unprotected=self._unprotected))

    async def run(self, launch: Launch, seconds: float, max_bytes: int) -> tuple[bytes, int | None]:
        """The output and exit status. The status is None if the launch was stopped for passing a limit."""
        process, output, status = await self.start(launch), bytearray(), None

        async def stop_leftovers() -> None:
            # A process left in the background would hold the output open.
            nonlocal status
            status = (await process.wait()).status
            await process.stop()

        with runner_errors(), anyio.move_on_after(seconds):
            try:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(stop_leftovers)
                    async for chunk in process.output:
                        output += chunk
                        if len(output) > max_bytes:
                            tasks.cancel_scope.cancel()
                            return bytes(output), None
            finally:
                await process.stop()
        return bytes(output), status


@contextmanager
def runner_errors() -> Iterator[None]:
    """Raises a runner's error as one of ours, and takes an error out of a task group's wrapping."""
    try:
        yield
    except (RunnerError, ExceptionGroup) as failure:
        error = leaves(failure)[0]
        if isinstance(error, RunnerError):
            raise (Refused if isinstance(error, LaunchRefused) else StockadeError)(str(error)) from None
        raise error from error.__cause__

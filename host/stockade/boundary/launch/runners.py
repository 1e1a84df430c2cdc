"""Chooses the runner for a launch."""

from collections.abc import Sequence

from stockade.base.errors import Refused
from stockade.base.settings import Settings
from stockade.config.team import read_ceiling
from stockade_runner import NAMES, Launch, LaunchRefused, Report, Runner, load


class Runners:
    """Loads and probes each runner once, and only when it is needed."""

    def __init__(self, settings: Settings, allowed: Sequence[str] | None = None) -> None:
        """`allowed` narrows those that the team's policy allows."""
        team = read_ceiling()
        self.may_be_unprotected = team.allow_unprotected_workspace
        self._settings = settings
        self._allowed = [
            name for name in NAMES if all(each is None or name in each for each in (allowed, team.runners))
        ]
        self._loaded: dict[str, Runner] = {}

    async def choose(self, launch: Launch) -> Runner:
        """The first runner that can keep the promises for this launch. There is no unconfined one."""
        wanted = self._settings.runner
        names = [name for name in self._allowed if wanted in ("auto", name)]
        if not names:
            subject = "any runner" if wanted == "auto" else f"the {wanted} runner"
            fix = f"Pass --runner {' or '.join(self._allowed)}." if self._allowed else "Ask who maintains it."
            raise Refused(f"The team's policy does not allow {subject}. {fix}")
        refusals = []
        for name in names:
            try:
                await self._runner(name).check(launch)
                if launch.accept_unprotected and not self.may_be_unprotected:
                    await self._require_protection(name)
            except LaunchRefused as refusal:
                refusals.append(f"\n  {refusal}")
            else:
                return self._runner(name)
        raise Refused(f"No runner can keep the promises, so nothing was started.{''.join(refusals)}")

    async def reports(self) -> list[Report]:
        """What real launches show for each allowed runner, in order of preference."""
        return [await self._runner(name).probe() for name in self._allowed]

    async def _require_protection(self, name: str) -> None:
        if not (await self._runner(name).probe()).findings["protected_paths"].holds:
            reason = (
                "it cannot protect paths inside the workspace, and the team's policy does not accept that"
            )
            raise LaunchRefused(name, 4, reason, "Run `stockade doctor` to see how to get another runner.")

    def _runner(self, name: str) -> Runner:
        if name not in self._loaded:
            self._loaded[name] = load(name, oci_runtime=self._settings.docker.runtime)
        return self._loaded[name]

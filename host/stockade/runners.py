"""Chooses the runner for a launch."""

from collections.abc import Sequence

from stockade.config.settings import Settings
from stockade.errors import Refused
from stockade_runner import NAMES, Launch, LaunchRefused, Report, Runner, load


class Runners:
    """Loads and probes each runner once, and only when it is needed."""

    def __init__(self, settings: Settings, allowed: Sequence[str] | None = None) -> None:
        """`allowed` is the team's cap; None allows all."""
        self._settings = settings
        self._allowed = [name for name in NAMES if allowed is None or name in allowed]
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
            except LaunchRefused as refusal:
                refusals.append(f"\n  {refusal}")
            else:
                return self._runner(name)
        raise Refused(f"No runner can keep the promises, so nothing was started.{''.join(refusals)}")

    async def reports(self) -> list[Report]:
        """What real launches show for each allowed runner, in order of preference."""
        return [await self._runner(name).probe() for name in self._allowed]

    def _runner(self, name: str) -> Runner:
        if name not in self._loaded:
            self._loaded[name] = load(name, oci_runtime=self._settings.docker.runtime)
        return self._loaded[name]

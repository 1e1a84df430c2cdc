"""Reloads or ends the workbench for an extension, after the call that asked for it."""

import anyio

from stockade.agent.agents import Agents
from stockade.agent.environment import Environment, Feature
from stockade.base.cause import Cause, caused_by
from stockade.base.errors import Refused, StockadeError
from stockade.boundary.calls.meter import Meter
from stockade.features.resources import Resources

_RELOADS_PER_MINUTE = 3


class Lifetime(Feature):
    def __init__(self, env: Environment, agents: Agents, resources: Resources) -> None:
        self._env, self._agents, self._resources = env, agents, resources
        self.shutdown_requested = anyio.Event()
        self._reloads = Meter(_RELOADS_PER_MINUTE)
        self._ending = False

    def reload_soon(self) -> None:
        if self._reloads.exceeded_by():
            raise Refused(
                f"Extensions may reload {_RELOADS_PER_MINUTE} times a minute. Does a reload ask for another?"
            )
        self._env.tasks.start_soon(self._reload)

    def end_when_idle(self) -> None:
        if not self._ending:
            self._ending = True
            self._env.tasks.start_soon(self._end)

    async def _reload(self) -> None:
        try:
            with caused_by(Cause()):
                await self._resources.reload(fresh_code=False)
        except StockadeError as error:
            self._env.notify(f"The reload failed: {error}")

    async def _end(self) -> None:
        with caused_by(Cause()):
            await self._agents.lead.wait_idle()
        self.shutdown_requested.set()

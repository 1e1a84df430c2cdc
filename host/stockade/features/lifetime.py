"""Reloads or ends the host for an extension, after the call that asked for it."""

from typing import TYPE_CHECKING

from stockade.agent.environment import Feature
from stockade.base.cause import Cause, caused_by
from stockade.base.errors import Refused, StockadeError
from stockade.boundary.calls.meter import Meter
from stockade.features.resources import Resources

if TYPE_CHECKING:
    from stockade.host import Host

_RELOADS_PER_MINUTE = 3


class Lifetime(Feature):
    def __init__(self, host: "Host") -> None:
        self._host = host
        self._reloads = Meter(_RELOADS_PER_MINUTE)
        self._ending = False

    def reload_soon(self) -> None:
        if self._reloads.exceeded_by():
            raise Refused(
                f"Extensions may reload {_RELOADS_PER_MINUTE} times a minute. Does a reload ask for another?"
            )
        self._host.env.tasks.start_soon(self._reload)

    def end_when_idle(self) -> None:
        if not self._ending:
            self._ending = True
            self._host.env.tasks.start_soon(self._end)

    async def _reload(self) -> None:
        try:
            with caused_by(Cause()):
                await self._host.feature(Resources).reload(fresh_code=False)
        except StockadeError as error:
            self._host.notify(f"The reload failed: {error}")

    async def _end(self) -> None:
        with caused_by(Cause()):
            await self._host.agent.wait_idle()
        self._host.shutdown_requested.set()


def create(host: "Host") -> Lifetime:
    return Lifetime(host)

"""Sweeps the cache in the background, once start-up is well past."""

from contextlib import suppress
from typing import TYPE_CHECKING

import anyio
import anyio.to_thread

from stockade.agent.environment import Feature
from stockade.base.errors import StockadeError
from stockade.boundary.code import expiry, snapshot
from stockade.packages import lockfile

if TYPE_CHECKING:
    from stockade.host import Host

_FIRST_SECONDS, _EVERY_SECONDS = 10, 3600


class CacheExpiry(Feature):
    def __init__(self, host: "Host") -> None:
        self._host = host

    async def start(self) -> None:
        # A trial or a test harness shares the cache, but does not know what is installed.
        if self._host.options.only is None and self._host.options.front_end != "test":
            self._host.env.tasks.start_soon(self._run)

    async def _run(self) -> None:
        await anyio.sleep(_FIRST_SECONDS)
        while True:
            with suppress(StockadeError, OSError):
                await anyio.to_thread.run_sync(self._sweep, abandon_on_cancel=True)
            await anyio.sleep(_EVERY_SECONDS)

    def _sweep(self) -> None:
        paths = self._host.paths
        # Even of one that is disabled: the snapshot may be the last copy of what was installed.
        for package in lockfile.read(paths.config / lockfile.FILE_NAME).values():
            snapshot.keep(package.content, paths)
        expiry.sweep(paths.cache)


def create(host: "Host") -> CacheExpiry:
    return CacheExpiry(host)

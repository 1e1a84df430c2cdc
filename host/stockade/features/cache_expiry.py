"""Sweeps the cache in the background, once start-up is well past."""

from contextlib import suppress

import anyio
import anyio.to_thread

from stockade.base.errors import StockadeError
from stockade.boundary.code import expiry, snapshot
from stockade.config.paths import Paths
from stockade.packages import lockfile

_FIRST_SECONDS, _EVERY_SECONDS = 10, 3600


async def sweep_cache(paths: Paths) -> None:
    await anyio.sleep(_FIRST_SECONDS)
    while True:
        with suppress(StockadeError, OSError):
            await anyio.to_thread.run_sync(_sweep, paths, abandon_on_cancel=True)
        await anyio.sleep(_EVERY_SECONDS)


def _sweep(paths: Paths) -> None:
    # A disabled package keeps its snapshot too, since that may be the last copy of what was installed.
    for package in lockfile.read(paths.config / lockfile.FILE_NAME).values():
        snapshot.keep(package.content, paths)
    expiry.sweep(paths.cache)

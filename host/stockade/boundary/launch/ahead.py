"""Probes the preferred runner while the rest of the program is still being imported."""

from concurrent.futures import Future, ThreadPoolExecutor

import anyio

from stockade.base.runners import RUNNERS
from stockade_runner import Runner, load

_probed: dict[str, Future[Runner]] = {}


def probe_ahead() -> None:
    """The probe is a real launch that mostly waits, and no extension can start until it has ended."""
    name, threads = next(iter(RUNNERS)), ThreadPoolExecutor(1, "probe")

    def probed() -> Runner:
        anyio.run((runner := load(name)).probe)
        return runner

    _probed[name] = threads.submit(probed)
    threads.shutdown(wait=False)


def take_probed(name: str) -> Runner | None:
    """The runner that `probe_ahead` made, if it has this name. Its probe has usually ended by now."""
    return _probed.pop(name).result() if name in _probed else None

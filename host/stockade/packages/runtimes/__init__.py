"""Turns a manifest into a launch, with one module for each runtime."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from stockade.base.errors import UsageError
from stockade.base.settings import Settings
from stockade.boundary.launch import Launch
from stockade.boundary.launch.launcher import ChosenRunner
from stockade.config.paths import Paths
from stockade.packages.manifest import Manifest
from stockade.packages.runtimes import aiderdesk, executable, mcp, node, pi, python
from stockade.packages.runtimes.request import RuntimeRequest

__all__ = ["prepare"]

_RUNTIMES: dict[str, Callable[[RuntimeRequest], Awaitable[Launch]]] = {
    "python": python.prepare,
    "node": node.prepare,
    "pi": pi.prepare,
    "aiderdesk": aiderdesk.prepare,
    "exec": executable.prepare,
    "mcp": mcp.prepare,
}


async def prepare(
    manifest: Manifest,
    code: Path,
    runner: ChosenRunner,
    paths: Paths,
    settings: Settings,
    progress: Callable[[str], None],
) -> Launch:
    """Builds what the extension needs, once, and returns a launch that holds no grant.

    `code` is the extension's snapshot.
    """
    if manifest.runtime not in _RUNTIMES:
        raise UsageError(
            f"{manifest.name} needs the {manifest.runtime} runtime, which this version of stockade lacks. "
            f"It runs these: {', '.join(_RUNTIMES)}."
        )
    request = RuntimeRequest(manifest, code, runner, paths.cache / "runtimes", settings, progress)
    return await _RUNTIMES[manifest.runtime](request)

"""Turns a manifest into a launch, with one module for each runtime."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import cast

from stockade.base.errors import UsageError
from stockade.base.settings import Settings
from stockade.boundary.launch import Launch
from stockade.boundary.launch.launcher import ChosenRunner
from stockade.config.paths import Paths
from stockade.packages.manifest import Manifest
from stockade.packages.runtimes.request import RuntimeRequest

__all__ = ["prepare"]

# Each module has a `prepare` function. Only those that are used get imported.
_RUNTIMES = {
    "python": "python",
    "node": "node",
    "pi": "pi",
    "aiderdesk": "aiderdesk",
    "exec": "executable",
    "mcp": "mcp",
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
    return cast(Launch, await import_module(f"{__name__}.{_RUNTIMES[manifest.runtime]}").prepare(request))

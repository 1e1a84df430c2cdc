"""Settles an extension's dependencies on exact versions and hashes, without installing them."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stockade.config.paths import private_folder
from stockade.packages.fetcher import Fetcher
from stockade.packages.runtimes import go, npm_project, wheels
from stockade.packages.runtimes.node_installation import find_node
from stockade.packages.runtimes.npm import Npm
from stockade.packages.runtimes.request import RuntimeRequest
from stockade.packages.source import ON_NODE, Source
from stockade.policy.dependencies import Dependencies, check_dependencies


async def pin(source: Source, fetcher: Fetcher) -> dict[str, dict[str, Any]]:
    manifest = source.manifest
    if manifest.runtime == "python":
        return await _from_pypi(source, manifest.dependencies, fetcher)
    if manifest.runtime in ON_NODE:
        return await _from_npm(source, fetcher)
    if manifest.runtime == "mcp" and manifest.command:
        from_npm = await _from_npm(source, fetcher)
        return from_npm | await _from_pypi(source, manifest.packages("pypi"), fetcher)
    return {}


async def check_go_modules(source: Source, fetcher: Fetcher) -> None:
    """Raises Refused for modules that the policy does not pass. go.mod chooses them, so no lock file does."""
    if not go.needs_build(source.manifest, source.code):
        return
    runner, cache = await fetcher.runner_for(source.code), fetcher.paths.cache / "runtimes"
    modules = await go.modules(
        RuntimeRequest(source.manifest, source.code, runner, cache, fetcher.settings, fetcher.progress)
    )
    summed = all(modules.values())
    remedy = "" if summed else "Its go.sum lacks some of them, which its author can mend with `go mod tidy`."
    needs = Dependencies(list(modules), by_team=False, by_author=summed, remedy=remedy)
    for layer in fetcher.ceiling.layers:
        check_dependencies(layer, source.spec, needs)


async def _from_pypi(source: Source, listed: Sequence[str], fetcher: Fetcher) -> dict[str, dict[str, Any]]:
    name = source.manifest.name
    if not listed:
        return {}
    with _project(name, fetcher) as folder:
        installer = wheels.WheelInstaller(name, fetcher.settings.network, None, folder)
        return await installer.resolve(wheels.requirements(name, listed))


async def _from_npm(source: Source, fetcher: Fetcher) -> dict[str, dict[str, Any]]:
    name = source.manifest.name
    needs = npm_project.read_needs(name, source.code, source.npm_packages)
    if not needs.names:
        return {}
    with _project(name, fetcher) as folder:
        npm = await npm_for(name, fetcher)
        # npx installs a server's peer dependencies. Other extensions get theirs from their adapter.
        await npm.lock(name, needs, folder, peers=source.manifest.runtime == "mcp")
        return npm_project.read_needs(name, folder).locked


@contextmanager
def _project(name: str, fetcher: Fetcher) -> Iterator[Path]:
    fetcher.progress(f"Locking the dependencies of {name}")
    with tempfile.TemporaryDirectory(dir=private_folder(fetcher.paths.cache / "downloads")) as scratch:
        yield private_folder(Path(scratch, "project"))


async def npm_for(what: str, fetcher: Fetcher) -> Npm:
    settings, cache = fetcher.settings, fetcher.paths.cache / "runtimes"
    return Npm(await find_node(what), cache, settings.network, fetcher.progress, command=settings.npm_command)

"""Settles an extension's dependencies on exact versions and hashes, without installing them."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stockade.config.paths import private_folder
from stockade.packages.fetcher import Fetcher
from stockade.packages.runtimes import npm_project, wheels
from stockade.packages.runtimes.node_installation import find_node
from stockade.packages.runtimes.npm import WITH_PEERS, Npm
from stockade.packages.source import Source

_ON_NODE = ("node", "pi", "aiderdesk")


async def pin(source: Source, fetcher: Fetcher) -> dict[str, dict[str, Any]]:
    manifest = source.manifest
    if manifest.runtime == "python":
        return await _from_pypi(source, manifest.dependencies, fetcher)
    if manifest.runtime in _ON_NODE:
        return await _from_npm(source, manifest.dependencies, fetcher)
    if manifest.runtime == "mcp" and manifest.command:
        from_npm = await _from_npm(source, manifest.packages("npm"), fetcher)
        return from_npm | await _from_pypi(source, manifest.packages("pypi"), fetcher)
    return {}


async def _from_pypi(source: Source, listed: Sequence[str], fetcher: Fetcher) -> dict[str, dict[str, Any]]:
    name = source.manifest.name
    if not listed:
        return {}
    with _project(name, fetcher) as folder:
        installer = wheels.WheelInstaller(name, fetcher.settings.network, None, folder)
        return await installer.resolve(wheels.requirements(name, listed))


async def _from_npm(source: Source, listed: Sequence[str], fetcher: Fetcher) -> dict[str, dict[str, Any]]:
    name = source.manifest.name
    needs = npm_project.read_needs(name, source.code, listed)
    if not needs.names:
        return {}
    with _project(name, fetcher) as folder:
        (folder / "package.json").write_text(json.dumps(needs.package))
        lock = {"lockfileVersion": 3, "packages": {"": needs.package, **needs.locked}}
        (folder / "package-lock.json").write_text(json.dumps(lock))
        npm = await npm_for(name, fetcher)
        # npx installs a server's peer dependencies. Other extensions get theirs from their adapter.
        peers = [WITH_PEERS] * (source.manifest.runtime == "mcp")
        await npm.run(f"the dependencies of {name}", folder, "install", "--package-lock-only", *peers)
        npm_project.check_installed(name, folder)
        return npm_project.read_needs(name, folder).locked


@contextmanager
def _project(name: str, fetcher: Fetcher) -> Iterator[Path]:
    fetcher.progress(f"Locking the dependencies of {name}")
    with tempfile.TemporaryDirectory(dir=private_folder(fetcher.paths.cache / "downloads")) as scratch:
        yield private_folder(Path(scratch, "project"))


async def npm_for(what: str, fetcher: Fetcher) -> Npm:
    settings, cache = fetcher.settings, fetcher.paths.cache / "runtimes"
    return Npm(await find_node(what), cache, settings.network, fetcher.progress, command=settings.npm_command)

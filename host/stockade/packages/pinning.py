"""Settles an extension's dependencies on exact versions and hashes, without installing them."""

import json
import tempfile
from pathlib import Path
from typing import Any

from stockade.config.paths import private_folder
from stockade.extensions.runtimes import npm_project, wheels
from stockade.extensions.runtimes.node_installation import find_node
from stockade.extensions.runtimes.npm import Npm
from stockade.extensions.source import Source
from stockade.packages.fetcher import Fetcher

_ON_NODE = ("node", "pi", "aiderdesk")


async def pin(source: Source, fetcher: Fetcher) -> dict[str, dict[str, Any]]:
    manifest, name = source.manifest, source.manifest.name
    with tempfile.TemporaryDirectory(dir=private_folder(fetcher.paths.cache / "downloads")) as scratch:
        folder = private_folder(Path(scratch, "project"))
        if manifest.runtime == "python" and manifest.dependencies:
            fetcher.progress(f"Locking the dependencies of {name}")
            installer = wheels.Installer(name, fetcher.settings.network, None, folder)
            return await installer.resolve(wheels.requirements(name, manifest.dependencies))
        if manifest.runtime not in _ON_NODE:
            return {}
        needs = npm_project.read_needs(name, source.code, manifest.dependencies)
        if not needs.names:
            return {}
        fetcher.progress(f"Locking the dependencies of {name}")
        (folder / "package.json").write_text(json.dumps(needs.package))
        lock = {"lockfileVersion": 3, "packages": {"": needs.package, **needs.locked}}
        (folder / "package-lock.json").write_text(json.dumps(lock))
        npm = await npm_for(name, fetcher)
        await npm.run(f"the dependencies of {name}", folder, "install", "--package-lock-only")
        npm_project.check_installed(name, folder)
        return npm_project.read_needs(name, folder).locked


async def npm_for(what: str, fetcher: Fetcher) -> Npm:
    settings, cache = fetcher.settings, fetcher.paths.cache / "runtimes"
    return Npm(await find_node(what), cache, settings.network, fetcher.progress, command=settings.npm_command)

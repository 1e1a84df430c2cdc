"""Installs the npm packages that an extension's components use, at the versions that were first found."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from stockade.base.errors import UsageError
from stockade.config import toml_file
from stockade.config.paths import Paths, private_folder
from stockade.packages.runtimes import npm_project
from stockade.packages.runtimes.npm import Npm

# A frame has one React, which libraries share.
_PROVIDED = ("react", "react-dom")


async def install(npm: Npm, paths: Paths, owner: str, libraries: Iterable[str]) -> Path:
    """A folder that holds node_modules. The lock file is kept with the state, so it outlives the cache."""
    listed = sorted(set(libraries))
    locks = private_folder(paths.state / "libraries")
    lock = locks / f"{hashlib.sha256(json.dumps([owner, listed]).encode()).hexdigest()[:24]}.json"
    if not lock.exists():
        found = await npm.resolved(owner, npm_project.read_needs(owner, locks, listed, _PROVIDED))
        toml_file.replace(lock, (found / "package-lock.json").read_bytes())
    return await npm.resolved(owner, npm_project.read_needs(owner, locks, listed, _PROVIDED, _pins(lock)))


def _pins(lock: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(lock.read_bytes())["packages"])
    except (ValueError, KeyError, TypeError):
        raise UsageError(f"{lock} is damaged. Delete it, and the libraries are locked afresh.") from None

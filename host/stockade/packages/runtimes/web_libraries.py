"""Installs the npm packages that an extension's components use, at the versions that were first found."""

import hashlib
import json
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from stockade.base.errors import Refused, UsageError
from stockade.config import toml_file
from stockade.config.paths import Paths, private_folder
from stockade.packages.runtimes import npm_project
from stockade.packages.runtimes.npm import Npm
from stockade.packages.source import Source
from stockade.policy.ceiling import Ceiling
from stockade.policy.dependencies import Dependencies, check_dependencies, packages_in

# A frame has one React, which libraries share.
_PROVIDED = ("react", "react-dom")


async def install(npm: Npm, paths: Paths, ceiling: Ceiling, source: Source, libraries: Iterable[str]) -> Path:
    """A folder that holds node_modules. The lock file is kept with the state, so it outlives the cache.

    A lock file of the same name beside the team's policy takes its place. Raises Refused.
    """
    owner, listed = source.manifest.name, sorted(set(libraries))
    locks = private_folder(paths.state / "libraries")
    name = f"{hashlib.sha256(json.dumps([owner, listed]).encode()).hexdigest()[:24]}.json"
    own, teams = locks / name, [layer.path.with_name("libraries") / name for layer in ceiling.layers]
    lock = teams[0] if teams and teams[0].exists() else own
    if not lock.exists():
        with tempfile.TemporaryDirectory(dir=private_folder(paths.cache / "downloads")) as scratch:
            asked = npm_project.read_needs(owner, locks, listed, _PROVIDED)
            toml_file.replace(lock, (await npm.lock(owner, asked, Path(scratch))).read_bytes())
    pins = _pins(lock)
    needs = npm_project.read_needs(owner, locks, listed, _PROVIDED, pins)
    for layer, team in zip(ceiling.layers, teams, strict=True):
        # Code names its libraries as it runs, so no lock file inside the extension has them.
        by_team = team.exists() and _pins(team) == pins
        remedy = f"Whoever maintains the policy can review {lock}, and copy it to {team}."
        packages = Dependencies(list(packages_in(needs.locked)), by_team, by_author=False, remedy=remedy)
        try:
            check_dependencies(layer, source.spec, packages)
        except Refused as refusal:
            raise Refused(f"{refusal}\nTo lock its libraries afresh, delete {lock}.") from None
    return await npm.resolved(owner, needs)


def _pins(lock: Path) -> dict[str, Any]:
    try:
        pins = dict(json.loads(lock.read_bytes())["packages"])
    except (OSError, ValueError, KeyError, TypeError):
        pins = {}
    # With no entries, npm would choose the packages itself, and no policy would have judged them.
    if not pins:
        raise UsageError(f"{lock} is damaged or unreadable. Delete it, and the libraries are locked afresh.")
    return pins

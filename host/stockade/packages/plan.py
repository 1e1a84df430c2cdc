"""What a run asks for, in load order: the command line's, the team's, the user's, the project's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from stockade.base.errors import UsageError
from stockade.base.settings import PackageEntry
from stockade.boundary.code import snapshot
from stockade.config.paths import Paths
from stockade.packages import resources
from stockade.packages.manifest import RESOURCES_NEED
from stockade.packages.scope import Listed, Scope, combine, pinned
from stockade.packages.source import Source, spec_of
from stockade.policy.capabilities import Grants
from stockade.policy.ceiling import Ceiling
from stockade.policy.grants import may_hold
from stockade.policy.spec import Spec


def wanted(
    command_line: Sequence[str],
    scopes: Sequence[Scope],
    ceiling: Ceiling,
    paths: Paths,
    is_guard: Callable[[Listed], bool],
) -> list[Listed]:
    installed = [each for scope in scopes for each in scope.listed()]
    guards = [each.spec.id for each in installed if each.level == "user" and is_guard(each)]
    standing = combine(installed, guards)
    return combine(
        [*(named(text, standing, paths) for text in command_line), *pinned(ceiling), *installed], guards
    )


def narrowed(source: Source, entry: PackageEntry) -> Source:
    """The source with the files that its filters let load. With none, it is a package of resources."""
    manifest = source.manifest
    if manifest.runtime == "none":
        return source
    declared = manifest.resources.extensions
    files = resources.find(source.code, "extensions", declared) if declared else [manifest.entry or "."]
    kept = resources.select(files, entry.extensions)
    if kept:
        return replace(source, manifest=manifest.settled(entries=kept))
    asks = Grants(c for c in RESOURCES_NEED if may_hold(manifest, c))
    bare = {"runtime": "none", "capabilities": asks, "optional": Grants(), "guard": False}
    return replace(source, manifest=manifest.model_copy(update=bare))


def named(text: str, installed: Sequence[Listed], paths: Paths) -> Listed:
    """An installed extension can be named by its name, and keeps its locked dependencies."""
    spec, entry = spec_of(text), PackageEntry(source=text)
    for each in installed:
        by_name = text == each.name and not Path(text).exists()
        if by_name or (each.spec.id == spec.id and _same(each, spec, paths)):
            return replace(each, level="command line", entry=each.entry.model_copy(update={"enabled": True}))
    return Listed(level="command line", spec=spec, entry=entry)


def _same(listed: Listed, spec: Spec, paths: Paths) -> bool:
    if not listed.locked or spec.kind != "path":
        return bool(listed.locked) and spec in (listed.spec, listed.resolved)
    try:
        return snapshot.digest_of(Path(spec.name), paths) == listed.locked.content
    except UsageError:
        return False

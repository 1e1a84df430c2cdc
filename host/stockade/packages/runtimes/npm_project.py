"""Reads what an extension asks npm for, and lets through only packages of the registry."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stockade.base.errors import UsageError
from stockade.base.text import one_line

_NAME = r"(?:@[A-Za-z0-9][\w.~-]*/[\w~-]|[A-Za-z0-9])[\w.~-]*"
# A version, a range or a tag. npm takes what starts with a dot, or ends like an archive, for a path.
_RANGE = r"(?![. ]*\.)[\w.*+^~<>=| -]*(?<!\.tgz)(?<!\.tar)(?<!\.gz)(?<! )"
_FLAGS = re.ASCII | re.IGNORECASE
_SPEC = re.compile(rf"{_RANGE}|npm:{_NAME}(?:@{_RANGE})?", _FLAGS)
_PLACE = re.compile(rf"node_modules/{_NAME}(?:/node_modules/{_NAME})*", _FLAGS)
_NEEDS = ("dependencies", "optionalDependencies", "peerDependencies")
_KEPT = (
    *("name", "version", "integrity", "optional", "peer", "os", "cpu", "libc", "peerDependenciesMeta"),
    *("inBundle", "bundleDependencies", *_NEEDS),
)


@dataclass(frozen=True)
class NpmNeeds:
    """A package.json and a lock file, written afresh from what was checked."""

    package: dict[str, dict[str, str]]
    locked: dict[str, Any]
    exact: bool = False

    @property
    def names(self) -> list[str]:
        return sorted(name for table in self.package.values() for name in table)


def read_needs(
    owner: str,
    code: Path,
    listed: Iterable[str] = (),
    provided: Iterable[str] = (),
    pins: Mapping[str, Any] | None = None,
) -> NpmNeeds:
    """From the folder's package.json, and specs such as zod@4, less the `provided` names.

    `pins`, the packages of a lock file, take the place of the folder's own, and allow no other.
    """
    declared = _read(owner, code / "package.json")
    package = {kind: dict(_table(owner, declared, kind)) for kind in _NEEDS[:2]}
    for text in listed:
        name, _, spec = text[1:].partition("@")
        package["dependencies"][text[:1] + name] = spec or "*"
    # A published package may carry some of its dependencies.
    carried = (path for pattern in ("*", "@*/*") for path in (code / "node_modules").glob(pattern))
    present = {
        "stockade-sdk",
        *provided,
        *(path.relative_to(code / "node_modules").as_posix() for path in carried),
    }
    for table in package.values():
        for name in table.keys() & present:
            del table[name]
        _check_specs(owner, table)
    if not any(package.values()):
        return NpmNeeds(package, {})
    lock = {"packages": dict(pins)} if pins else _read(owner, code / "package-lock.json")
    locked = {}
    for place, entry in _table(owner, lock, "packages").items():
        # What is left out here is resolved afresh, if anything needs it.
        if (
            _PLACE.fullmatch(place)
            and isinstance(entry, dict)
            and not (entry.get("dev") or entry.get("link"))
        ):
            _check_specs(
                owner, {entry.get("name", place.rpartition("node_modules/")[2]): entry.get("version")}
            )
            for kind in _NEEDS:
                _check_specs(owner, _table(owner, entry, kind))
            locked[place] = {key: entry[key] for key in _KEPT if key in entry}
    return NpmNeeds(package, locked, exact=bool(pins))


def check_installed(owner: str, folder: Path) -> None:
    """npm leaves the registry's addresses out of the lock file, so any that is there is foreign."""
    for place, entry in _read(owner, folder / "package-lock.json").get("packages", {}).items():
        if place and (entry.get("resolved") or not _PLACE.fullmatch(place)):
            raise foreign(owner, place.rpartition("node_modules/")[2])


def _check_specs(owner: str, table: Mapping[Any, Any]) -> None:
    for name, spec in table.items():
        if not (re.fullmatch(_NAME, str(name), _FLAGS) and isinstance(spec, str) and _SPEC.fullmatch(spec)):
            raise foreign(owner, f"{name}@{spec}")


def foreign(owner: str, what: str) -> UsageError:
    return UsageError(
        f"{owner} depends on {one_line(what)[:200]}, which is not a package of the registry. "
        'Git, URL and path dependencies are not allowed; write each like "zod": "^4".'
    )


def _table(owner: str, parent: Mapping[str, Any], key: str) -> dict[str, Any]:
    table = parent.get(key, {})
    if not isinstance(table, dict):
        raise UsageError(f"{owner}: {key} must be an object, in package.json and its lock file. Correct it.")
    return table


def _read(owner: str, file: Path) -> dict[str, Any]:
    try:
        data = json.loads(file.read_bytes()) if file.is_file() else {}
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The {file.name} of {owner} is not valid JSON: {error}. Correct it.") from None
    if not isinstance(data, dict):
        raise UsageError(f"The {file.name} of {owner} must hold an object. Correct it.")
    return data

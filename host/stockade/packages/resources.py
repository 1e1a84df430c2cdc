"""Finds a package's skills, prompts, themes and extension files, and narrows them by filters."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from stockade.base.text import one_line

KINDS = ("extensions", "skills", "prompts", "themes")
SCRIPTS = (".ts", ".js", ".mts", ".mjs")
_MOST_NOTICES = 10
_SUFFIXES = {"extensions": SCRIPTS, "skills": (".md",), "prompts": (".md",), "themes": (".json", ".toml")}


def is_inside(pattern: str) -> bool:
    """Whether it is a path or a glob that stays inside the package, and is cheap to follow."""
    parts = pattern.lstrip("!+-").split("/")
    deep = [part for part in parts if "**" in part]
    plain = bool(parts[0]) and ".." not in parts and pattern.isprintable() and len(pattern) < 250
    return plain and deep in ([], ["**"], ["**"] * 2)


def listed_in(root: Path, table: Mapping[str, Any]) -> tuple[dict[str, list[str]], list[str]]:
    """The usable patterns of a package.json's `pi` table, and a sentence on each that was left out."""
    kept: dict[str, list[str]] = {kind: [] for kind in KINDS}
    skipped = []
    for kind in KINDS:
        given = table.get(kind) or []
        for pattern in given if isinstance(given, list) else [given]:
            if not isinstance(pattern, str) or not is_inside(pattern):
                why = "is not a path inside the package"
            elif not set(pattern) & set("!+*?[") and pattern[0] != "-" and not (root / pattern).exists():
                why = "is not in the package"
            else:
                kept[kind].append(pattern)
                continue
            skipped.append(f"'{one_line(str(pattern), 200)}' in pi.{kind} {why}, so it was skipped.")
    return kept, skipped[:_MOST_NOTICES]


def find(root: Path, kind: str, patterns: Sequence[str] | None = None) -> list[str]:
    """Each resource, by its path below `root`. With no patterns, those in the folder named after the kind."""
    patterns = [kind] if patterns is None else patterns
    places = [
        place
        for pattern in map(posixpath.normpath, _plain(patterns))
        for place in (sorted(root.glob(pattern)) if pattern != "." else [root])
    ]
    found = dict.fromkeys(each.relative_to(root).as_posix() for place in places for each in _in(place, kind))
    overrides = [pattern for pattern in patterns if pattern[:1] in "!+-"]
    return select(found, overrides or None)


def select(resources: Iterable[str], patterns: Sequence[str] | None) -> list[str]:
    """None keeps all, and [] none. Globs include, !GLOB excludes, then +PATH and last -PATH overrule."""
    if patterns is None:
        return list(resources)
    includes = _plain(patterns)

    def kept(resource: str) -> bool:
        named = {p[0] for p in patterns if p[:1] in "+-" and _exact(p[1:]) == resource}
        if named:
            return "-" not in named
        included = not includes or any(_matches(pattern, resource) for pattern in includes)
        return included and not any(p[:1] == "!" and _matches(p[1:], resource) for p in patterns)

    return [resource for resource in resources if patterns and kept(resource)]


def switched(patterns: Sequence[str] | None, resource: str, on: bool) -> list[str]:
    """The patterns, changed so that this one resource is on or off and the others are as they were."""
    others = ["!**"] if patterns is not None and not patterns else list(patterns or ())
    others = [p for p in others if not (p[:1] in "+-" and _exact(p[1:]) == resource)]
    return [*others, f"{'+' if on else '-'}{resource}"]


def _plain(patterns: Sequence[str]) -> list[str]:
    return [pattern for pattern in patterns if pattern[:1] not in "!+-"]


def _exact(path: str) -> str:
    return posixpath.normpath(path).removesuffix("/SKILL.md")


def _matches(pattern: str, resource: str) -> bool:
    """By its path, by a folder above it, or by its own name."""
    parts, wanted = resource.split("/"), _exact(pattern).split("/")
    reached = {0}
    for segment in wanted:
        if segment == "**":
            reached = set(range(min(reached, default=len(parts) + 1), len(parts) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], segment)}
    return bool(reached) or (len(wanted) == 1 and fnmatchcase(parts[-1], wanted[0]))


def _in(place: Path, kind: str) -> Iterator[Path]:
    if place.is_file():
        if place.suffix in _SUFFIXES[kind]:
            yield place.parent if place.name == "SKILL.md" else place
    elif own := _whole(place, kind):
        yield own
    elif place.is_dir():
        for child in sorted(place.iterdir()):
            if child.name.startswith(".") or child.name == "node_modules" or child.name.endswith(".d.ts"):
                continue
            if child.is_file():
                yield from _in(child, kind)
            elif own := _whole(child, kind):
                yield own
            elif kind == "skills":
                yield from (file.parent for file in sorted(child.rglob("SKILL.md")))
            elif kind == "prompts":
                yield from sorted(child.rglob("*.md"))


def _whole(folder: Path, kind: str) -> Path | None:
    """The one resource that a folder is, if it is one."""
    if kind == "skills" and (folder / "SKILL.md").is_file():
        return folder
    indexes = (folder / f"index{suffix}" for suffix in SCRIPTS if kind == "extensions")
    return next(filter(Path.is_file, indexes), None)

"""The user's or a project's extensions: those that its settings list, and those in its extensions/ folder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from stockade.base.errors import UsageError
from stockade.base.settings import Filters, PackageEntry, Settings
from stockade.base.text import one_line
from stockade.boundary.consent.trust import Project
from stockade.config import toml_file
from stockade.config.paths import Paths
from stockade.packages import lockfile, resources
from stockade.packages.lockfile import Locked
from stockade.policy.ceiling import Ceiling, Pinned
from stockade.policy.spec import Spec

Level = Literal["command line", "team", "user", "project"]


@dataclass(frozen=True, kw_only=True)
class Listed:
    """An extension or package that something asks for. Nothing of it has been read yet."""

    level: Level
    spec: Spec
    entry: PackageEntry
    locked: Locked | None = None
    resolved: Spec | None = None  # that of `locked`
    place: Path | None = None  # where a discovered one is read from
    pinned: Pinned | None = None

    @property
    def name(self) -> str:
        """Its name as far as that is known without reading it."""
        return self.locked.name if self.locked else Path(self.spec.name).stem

    @property
    def required(self) -> bool:
        return self.entry.required or self.level in ("command line", "team")


@dataclass(frozen=True)
class Scope:
    level: Level
    folder: Path  # the one that people edit
    copy: Path  # the one that is read
    settings: Settings

    @classmethod
    def of_user(cls, paths: Paths) -> "Scope":
        return cls("user", paths.config, paths.config, toml_file.read(paths.settings, Settings))

    @classmethod
    def of_project(cls, project: Project) -> "Scope":
        where = str(project.folder / "settings.toml")
        data = toml_file.parse(toml_file.read_text(project.copy / "settings.toml", where), where)
        return cls("project", project.folder, project.copy, toml_file.validate(data, Settings, where))

    def listed(self) -> list[Listed]:
        """Those that are switched off too."""
        locks = lockfile.read(self.copy / lockfile.FILE_NAME, str(self.folder / lockfile.FILE_NAME))
        found: dict[str, Listed] = {}
        for entry in self.settings.packages:
            each = self._entry(entry, locks.get(entry.source))
            if found.setdefault(each.spec.id, each) is not each:
                raise UsageError(
                    f"{self.folder / 'settings.toml'}: packages lists {each.spec.id} twice. Keep one."
                )
        for each in self._discovered():
            found.setdefault(each.spec.id, each)
        return list(found.values())

    def resource_paths(self, kind: str) -> list[Path]:
        return resource_paths(self.copy, kind, None, self.settings.resources)

    def _entry(self, entry: PackageEntry, locked: Locked | None) -> Listed:
        try:
            spec = Spec.parse(entry.source, self.folder)
            resolved = Spec.parse(locked.resolved, self.folder) if locked else None
        except UsageError as error:
            raise UsageError(f"{self.folder / 'settings.toml'}: packages: {error}") from None
        # Or a lock file, which nobody reads, could stand one package in for another.
        if resolved and (resolved.id != spec.id or (spec.exact and spec.kind != "pypi" and resolved != spec)):
            raise UsageError(
                f"{self.folder / lockfile.FILE_NAME} locks {spec} as {resolved}. Remove that record, "
                "then run `stockade ext sync`."
            )
        return Listed(level=self.level, spec=spec, entry=entry, locked=locked, resolved=resolved)

    def _discovered(self) -> list[Listed]:
        folder = self.copy / "extensions"
        found = []
        for place in sorted(folder.iterdir()) if folder.is_dir() else ():
            script = place.suffix in (".py", *resources.SCRIPTS) and not place.name.endswith(".d.ts")
            if place.name[0] in "._" or place.name == "node_modules" or not (script or place.is_dir()):
                continue
            relative = f"extensions/{place.name}"
            enabled = bool(resources.select([relative], self.settings.resources.extensions))
            entry = PackageEntry(source=one_line(relative, 400), enabled=enabled)
            # A project's is named by where its snapshot had it, wherever a link there leads by now.
            name = place.resolve() if self.level == "user" else self.folder / relative
            found.append(
                Listed(level=self.level, spec=Spec("path", str(name)), entry=entry, place=place.resolve())
            )
        return found


def pinned(ceiling: Ceiling) -> list[Listed]:
    return [
        Listed(
            level="team", spec=Spec.parse(each.source), entry=PackageEntry(source=each.source), pinned=each
        )
        for each in ceiling.pinned
    ]


def combine(listed: Sequence[Listed], protected: Sequence[str]) -> list[Listed]:
    """One entry for each source, in load order, from entries in the order of their levels.

    A project's entry replaces the user's, or with `autoload = false` adds its filters to the user's.
    It does neither to the sources in `protected`, and the team's entry gives way to none.
    """
    chosen: dict[str, Listed] = {}
    for each in listed:
        earlier = chosen.get(each.spec.id)
        if earlier is None:
            if each.entry.autoload:
                chosen[each.spec.id] = each
        elif each.level == "team":
            chosen[each.spec.id] = each
        elif earlier.level == "user" and not earlier.required and each.spec.id not in protected:
            delta = replace(earlier, entry=_with_delta(earlier.entry, each.entry))
            chosen[each.spec.id] = each if each.entry.autoload else delta
    return list(chosen.values())


def resource_paths(root: Path, kind: str, declared: Sequence[str] | None, filters: Filters) -> list[Path]:
    """The conventional folder; or, where a manifest or a filter has a say, each resource."""
    wanted = getattr(filters, kind) if kind in resources.KINDS else None
    if declared is None and wanted is None:
        return [root / kind] if (root / kind).exists() else []
    return [root / each for each in resources.select(resources.find(root, kind, declared), wanted)]


def _with_delta(base: PackageEntry, delta: PackageEntry) -> PackageEntry:
    update: dict[str, object] = {"enabled": delta.enabled} if "enabled" in delta.model_fields_set else {}
    for kind in resources.KINDS:
        patterns = getattr(base, kind)
        for pattern in getattr(delta, kind) or ():
            if pattern[0] in "+-":
                patterns = resources.switched(patterns, pattern[1:], pattern[0] == "+")
            elif patterns != []:
                patterns = [*(patterns or ()), pattern] if pattern[0] == "!" or patterns else patterns
        update[kind] = [] if getattr(delta, kind) == [] else patterns
    return base.model_copy(update=update)

"""Changes the list of packages in a settings.toml, and its lock file, in an order that survives a crash."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import AoT

from stockade.base.settings import Settings
from stockade.boundary.consent.trust import Project, Trust, files_of
from stockade.config import toml_file
from stockade.config.lock import locked
from stockade.config.paths import Paths, private_folder
from stockade.packages import lockfile
from stockade.packages.lockfile import Locked
from stockade.policy.spec import Spec

_OURS = ("settings.toml", lockfile.FILE_NAME)


class Editor:
    def __init__(self, paths: Paths, project: Trust | None) -> None:
        """With no project, it edits the user's."""
        self._project = project
        self.folder = project.folder if project else paths.config
        self._settings, self._lock = (self.folder / name for name in _OURS)
        # Kept out of the project, which people commit.
        turns = paths.state / "locks" / hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:20]
        self._turn, self._settings_turn = turns, turns.with_suffix(".settings") if project else None

    def text_of(self, spec: Spec) -> str:
        """A path inside the project is written from .stockade/, so that it holds on any machine."""
        if self._project and os.path.isabs(spec.name) and Path(spec.name).is_relative_to(self.folder.parent):
            relative = os.path.relpath(spec.name, self.folder)
            spec = Spec(spec.kind, relative if relative.startswith("..") else f"./{relative}", spec.ref)
        return str(spec)

    def put(self, spec: Spec, record: Locked, text: str | None = None) -> None:
        """Lists the source, in place of any other version. The old record stays until the new one counts."""
        text = text or self.text_of(spec)
        record = record.model_copy(update={"resolved": self.text_of(Spec.parse(record.resolved))})
        with self._editing():
            lockfile.write(self._lock, lockfile.read(self._lock) | {text: record})
            self._change(spec, lambda entry: {"source": text, "autoload": None})

    def change(self, spec: Spec, keys: Callable[[Mapping[str, Any]], Mapping[str, Any]]) -> None:
        """Sets the keys of a source's entry, and removes those that are None."""
        with self._editing():
            self._change(spec, keys)

    def remove(self, spec: Spec) -> None:
        def change(document: Any) -> None:
            if (index := self._index(document.get("packages", []), spec)) is not None:
                del document["packages"][index]

        with self._editing():
            self._edit(change)

    def filter(self, kind: str, patterns: Callable[[list[str] | None], list[str]]) -> None:
        """Changes the filter on the folders beside the settings."""

        def change(document: Any) -> None:
            if "resources" not in document:
                document["resources"] = {}
            old = document["resources"].get(kind)
            document["resources"][kind] = patterns(None if old is None else [str(each) for each in old])

        with self._editing():
            self._edit(change)

    def _change(self, spec: Spec, keys: Callable[[Mapping[str, Any]], Mapping[str, Any]]) -> None:
        def change(document: Any) -> None:
            if "packages" not in document:
                document["packages"] = tomlkit.array().multiline(True)
            items = document["packages"]
            index = self._index(items, spec)
            old = None if index is None else items[index]
            table: Any = old
            if not isinstance(old, Mapping):
                table = tomlkit.table() if isinstance(items, AoT) else tomlkit.inline_table()
                table["source"] = str(old or self.text_of(spec))
            for key, value in keys({} if old is None else table.unwrap()).items():
                if value is None:
                    table.pop(key, None)
                elif table.get(key) != value:
                    table[key] = value
            new = table if len(table) > 1 or isinstance(items, AoT) else str(table["source"])
            if index is None:
                items.append(new)
            elif new is not old:
                items[index] = new

        self._edit(change)

    def _edit(self, change: Callable[[Any], None]) -> None:
        listed = {
            each.source
            for each in toml_file.edit(self._settings, Settings, change, self._settings_turn).packages
        }
        records = lockfile.read(self._lock)
        if not records.keys() <= listed:
            lockfile.write(self._lock, {text: each for text, each in records.items() if text in listed})

    def _index(self, items: Any, spec: Spec) -> int | None:
        texts = (str(each["source"] if isinstance(each, Mapping) else each) for each in items)
        return next((n for n, text in enumerate(texts) if Spec.parse(text, self.folder).id == spec.id), None)

    @contextmanager
    def _editing(self) -> Iterator[None]:
        """The user's own edit does not cost a project its trust, and never earns it any."""
        with locked(self._turn):
            if not (trust := self._project):
                private_folder(self.folder)
                yield
                return
            before = trust.present()
            self.folder.mkdir(exist_ok=True)
            yield
            after = trust.present()
            if after and (not before or trust.holds(before, "ask")) and _others(before) == _others(after):
                trust.remember(after)


def _others(project: Project | None) -> dict[str, bytes]:
    return (
        {name: data for name, data in files_of(project.copy).items() if name not in _OURS} if project else {}
    )

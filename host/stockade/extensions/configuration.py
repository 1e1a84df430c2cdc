"""An extension's own settings: its table in settings.toml, overlaid with what it has stored itself."""

from typing import Any

from stockade.base.content import parse_json, to_json
from stockade.base.errors import Refused, UsageError
from stockade.base.settings import Settings
from stockade.config.load import load_settings, save_setting
from stockade.config.paths import Paths
from stockade.extensions.extension import Extension
from stockade.policy.ceiling import Ceiling


def configured(extension: Extension, settings: Settings, ceiling: Ceiling) -> dict[str, Any]:
    """The values that the extension is given."""
    storage, name = extension.storage, extension.name
    own = {key: parse_json(storage.get("config", key) or "null") for key in storage.keys("config")}
    if (teams := ceiling.config_of(extension.source.id)) is not None:
        settings = settings.model_copy(update={"config": {name: teams}})
    return dict(settings.model_dump(mode="json")["config"].get(name, {})) | own


def change(
    extension: Extension, key: str, value: Any, settings: Settings, paths: Paths, ceiling: Ceiling
) -> dict[str, Any]:
    """Saves a value where the key is kept now, or with None removes it. Gives the extension's new table."""
    name, table = extension.name, settings.config.get(extension.name, {})
    if not key:
        raise UsageError("Name the key to set.")
    if ceiling.config_of(extension.source.id) is not None:
        raise Refused(f"The team's policy requires {name} and sets its settings. Ask who maintains it.")
    # A table of the user's would take the place of the project's whole table, so that one is only overlaid.
    projects = bool(table) and name not in load_settings(paths).config
    stored = extension.storage.get("config", key) is not None
    if projects and value is None and not stored:
        raise UsageError(f"{key} is set in the project's .stockade/settings.toml. Remove it there.")
    if stored or projects:
        extension.storage.set("config", key, None if value is None else to_json(value).text)
        if projects or value is not None:
            return table
    return save_setting(paths, ("config", name, key), value).config.get(name, {})

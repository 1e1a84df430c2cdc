"""Reads and changes the user's settings.toml."""

from collections.abc import Callable, MutableMapping, Sequence
from typing import Any

from stockade.base.errors import UsageError
from stockade.base.settings import Settings
from stockade.base.text import one_line
from stockade.config import toml_file
from stockade.config.paths import Paths


def load_settings(paths: Paths) -> Settings:
    return toml_file.read(paths.settings, Settings)


def save_setting(paths: Paths, key: str | Sequence[str], value: object) -> Settings:
    """Sets a dotted key, or with None removes it. Returns the settings as they now are."""
    return update_setting(paths, key, lambda old: value)


def update_setting(paths: Paths, key: str | Sequence[str], update: Callable[[Any], object]) -> Settings:
    """Computes the value from the one in the file (None if absent), under the file's lock."""
    *tables, last = parts = key.split(".") if isinstance(key, str) else key
    shown = one_line(".".join(parts))
    if not all(parts):
        raise UsageError(f"'{shown}' is not a setting's key. Write one such as limits.hook_seconds.")

    def change(table: Any) -> None:
        for name in tables:
            if name not in table:
                table[name] = {}
            table = table[name]
            if not isinstance(table, MutableMapping):
                raise UsageError(f"Cannot set {shown}: {one_line(name)} is a value, not a table.")
        value = update(table.get(last))
        if value is None:
            table.pop(last, None)
            return
        try:
            table[last] = value
        except (TypeError, ValueError, RecursionError):
            raise UsageError(
                f"Cannot set {shown}: TOML holds only text, numbers, booleans, lists and tables, and no null."
            ) from None

    return toml_file.edit(paths.settings, Settings, change)

"""Reads the one setting of a project that holds before the project is trusted."""

import os
from pathlib import Path, PurePath

from stockade.base.errors import UsageError
from stockade.config import toml_file


def hidden_by_project(root: Path) -> list[str]:
    """The project's `sandbox.hidden`, as far as it names its own files. Raises UsageError if it is unclear.

    Hiding only tightens. Every other key is ignored, so a mistake in one does not undo this.
    """
    file = root / ".stockade" / "settings.toml"
    # Unlike the methods of Path, these bear with a loop of links and a folder that cannot be entered.
    if not os.path.isfile(file) or not Path(os.path.realpath(file)).is_relative_to(root):
        return []
    sandbox = toml_file.parse(toml_file.read_text(file), str(file)).get("sandbox", {})
    hidden = sandbox.get("hidden", []) if isinstance(sandbox, dict) else None
    if not isinstance(hidden, list) or not all(
        isinstance(each, str) and each.isprintable() for each in hidden
    ):
        raise UsageError(f'{file}: write sandbox.hidden as a list, such as ["data/customers", "*.dump"].')
    return [each for each in hidden if not each.startswith(("/", "~")) and ".." not in PurePath(each).parts]

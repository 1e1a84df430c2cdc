"""Adds to an installed MCP server's dependencies. That changes its code, so it goes the way of an update."""

from collections.abc import Sequence
from pathlib import Path

import tomlkit

from stockade.base.errors import UsageError
from stockade.config import toml_file
from stockade.installing.installer import Installer
from stockade.packages.manifest import FILE_NAME, Manifest
from stockade.packages.scope import Listed
from stockade.policy.capabilities import Grants


async def add(installer: Installer, listed: Listed, packages: Sequence[str], agreed: bool) -> None:
    """The manifest is left as it was unless the update goes through."""
    file = Path(listed.spec.name, FILE_NAME)
    if listed.spec.kind != "path" or not listed.locked or not file.is_file():
        raise UsageError(
            f"{listed.name} was not installed from a folder with a {FILE_NAME}, so its dependencies are its "
            "author's. Copy it to a folder, add to its dependencies there, and install that."
        )
    before = file.read_bytes()
    text = toml_file.read_text(file, str(file))
    manifest = toml_file.validate(toml_file.parse(text, str(file)), Manifest, str(file))
    if manifest.runtime != "mcp" or manifest.url:
        raise UsageError(f"{listed.name} is not a local MCP server. Edit {file}, and update it.")
    document = tomlkit.parse(text)
    document["dependencies"] = list(dict.fromkeys([*manifest.dependencies, *packages]))
    toml_file.validate(document.unwrap(), Manifest, "Its manifest")
    toml_file.replace(file, tomlkit.dumps(document).encode())
    try:
        await installer.update(listed, listed.spec, Grants(), agreed, again=["add", listed.name, *packages])
    except BaseException:
        toml_file.replace(file, before)
        raise

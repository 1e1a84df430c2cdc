"""What an agent is given inside the sandbox."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict

from stockade.config import toml_file
from stockade.config.paths import Paths, private_folder
from stockade.native.catalogue import BUNDLED


class Needs(BaseModel):
    """The content of ID.confine.toml. In each list of paths, a folder ends in /."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    # The agent's login and sessions, which it can write. A folder is made if it is missing.
    keep: list[str] = []
    # The agent's configuration. It gets its own copy of each file, and can only read each folder.
    settings: list[str] = []
    hosts: list[str] = []
    env: list[str] = []

    @staticmethod
    def users_file(paths: Paths, agent_id: str) -> Path:
        return paths.config / "adapters" / f"{agent_id}.confine.toml"

    @classmethod
    def of(cls, paths: Paths, agent_id: str) -> "Needs":
        own = cls.users_file(paths, agent_id)
        return toml_file.read(own if own.exists() else BUNDLED / own.name, cls)

    def variables(self) -> dict[str, str]:
        return {name: os.environ[name] for name in self.env if name in os.environ}

    def provider_hosts(self) -> Iterator[str]:
        """Yields the listed hosts, and those that the user has named in a variable such as X_BASE_URL."""
        yield from self.hosts
        for name, value in self.variables().items():
            with suppress(ValueError):
                if name.endswith("_BASE_URL") and (url := urlsplit(value)).hostname:
                    host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
                    yield f"{host}:{url.port or (80 if url.scheme == 'http' else 443)}"

    def kept_paths(self) -> list[Path]:
        paths = (private_folder(_path(each)) if each.endswith("/") else _path(each) for each in self.keep)
        return [path for path in paths if path.exists()]

    def settings_paths(self) -> list[Path]:
        return [path for path in map(_path, self.settings) if path.exists()]


def _path(text: str) -> Path:
    return Path.home() / os.path.expanduser(text)

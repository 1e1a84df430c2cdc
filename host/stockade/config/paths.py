"""Where settings, state and downloads live."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs


@dataclass(frozen=True)
class Paths:
    config: Path
    state: Path
    cache: Path

    @classmethod
    def locate(cls) -> "Paths":
        cache = platformdirs.user_cache_path("stockade").resolve()
        if home := os.environ.get("STOCKADE_HOME"):
            folder = Path(home).expanduser().resolve()
            return cls(folder, folder, cache)
        config, state = platformdirs.user_config_path("stockade"), platformdirs.user_data_path("stockade")
        return cls(config.resolve(), state.resolve(), cache)

    @property
    def settings(self) -> Path:
        return self.config / "settings.toml"

    @property
    def grants(self) -> Path:
        return self.config / "grants.toml"

    @property
    def audit(self) -> Path:
        return self.state / "audit.jsonl"

    @property
    def tasks(self) -> Path:
        """Holds the working trees of tasks. It lies beside the state, which no sandbox may reach."""
        return self.state.with_name(f"{self.state.name}-tasks")

    @property
    def database(self) -> Path:
        return self.state / "stockade.db"


def private_folder(path: Path) -> Path:
    """Makes the folder, and any above it, for this user alone."""
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def bundled(name: str) -> Path:
    """A folder of the repository that the wheel carries as data."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "_bundled"
    return (installed if installed.is_dir() else package.parents[1]) / name

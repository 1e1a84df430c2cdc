"""Finds and reads git's config files without running git, which would obey them."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from stockade.boundary.files.descriptors import peek, real
from stockade.policy.git_syntax import parse

_INCLUDE = re.compile(r"include\.path|includeif\.(.*)\.path")
_MAX_DEPTH = 10  # git's own limit on nested includes


def locate(value: str, base: Path) -> Path:
    """A path as git reads it from a file. Git's strings end at a NUL."""
    return base / os.path.expanduser(value.partition("\0")[0])


@dataclass
class Config:
    entries: list[tuple[str, str]] = field(default_factory=list)
    # Every file that git would read, with its text, which is empty if it is not there yet.
    files: dict[Path, str] = field(default_factory=dict)
    _seen: set[Path] = field(default_factory=set)

    def load(self, path: Path, applies: Callable[[str], bool] = lambda _: True, depth: int = 0) -> "Config":
        """Adds a file and its includes. By default all conditions hold, since any may come to."""
        place = real(path.parent) / path.name
        if place in self._seen or depth > _MAX_DEPTH:
            return self
        self._seen.add(place)
        self.files[path] = text = peek(path) or ""
        for key, value in parse(text):
            self.entries.append((key, value))
            if value and (include := _INCLUDE.fullmatch(key)) and (not include[1] or applies(include[1])):
                self.load(locate(value, path.parent), applies, depth + 1)
        return self

    def values(self, key: str) -> list[str]:
        return [value for name, value in self.entries if name == key and value]


def user_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")


def user_config(applies: Callable[[str], bool] = lambda _: True) -> Config:
    """The system's and the user's files, weakest first."""
    named = (os.environ.get(name) for name in ("GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"))
    files = [Path("/etc/gitconfig"), user_folder() / "config", Path.home() / ".gitconfig"]
    files += [Path(name).absolute() for name in named if name and name != os.devnull]
    config = Config()
    for file in files:
        config.load(file, applies)
    return config

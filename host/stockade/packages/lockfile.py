"""extensions.lock: exactly what each source stood for when it was installed. It names no registry."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from stockade.base.errors import UsageError
from stockade.config import toml_file

VERSION = 1
FILE_NAME = "extensions.lock"
_MAX_BYTES = 32 << 20


class Locked(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    resolved: str  # the source, with its exact version or commit
    name: str = Field(pattern=r"^[\w-]+$")
    version: str = Field(pattern=r"^[\w.+!-]+$")
    content: str = Field(pattern=r"^sha256:[0-9a-f]{64}$")
    file: str = Field("", pattern=r"^[^/]*$")  # the name of an extension that is a single file
    guard: bool = False
    dependencies: dict[str, dict[str, Any]] = {}  # each with its version and hashes

    @property
    def digest(self) -> str:
        return digest_with(self.content, self.dependencies)

    @field_validator("dependencies")
    @classmethod
    def _from_the_registry(cls, dependencies: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        if any("resolved" in pin or "link" in pin for pin in dependencies.values()):
            raise ValueError("a dependency cannot name an address or a link. Install the package again.")
        return dependencies


class _LockFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int = Field(VERSION, ge=1)
    packages: dict[str, Locked] = {}


def digest_with(content: str, pins: Mapping[str, Mapping[str, Any]]) -> str:
    """The hash of the code and of its dependencies' hashes."""
    if not pins:
        return content
    return f"sha256:{hashlib.sha256(json.dumps([content, pins], sort_keys=True).encode()).hexdigest()}"


def read(path: Path, shown_as: str = "") -> dict[str, Locked]:
    """By the source as the settings write it."""
    where = shown_as or str(path)
    text = toml_file.read_text(path, where, _MAX_BYTES).removeprefix("\ufeff")
    try:
        data = json.loads(text or "{}")
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{where} is not valid JSON: {error}. Restore it, or delete it and run `stockade ext sync`."
        ) from None
    return toml_file.validate(data, _LockFile, where).packages


def write(path: Path, packages: Mapping[str, Locked]) -> None:
    """The caller keeps other writers out."""
    table = {source: each.model_dump(exclude_defaults=True) for source, each in sorted(packages.items())}
    text = json.dumps({"version": VERSION, "packages": table}, indent=2) + "\n"
    try:
        toml_file.replace(path.resolve(), text.encode())
    except OSError as error:
        raise toml_file.unwritable(path, error) from None

"""What a format is shown."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from stockade.base.errors import UsageError
from stockade.config import toml_file
from stockade.packages.manifest import Manifest, name_from


@dataclass(frozen=True)
class Found:
    code: Path  # the snapshot
    origin: str  # what the user knows it as, for errors
    file: Path | None = None  # in the snapshot, if the source is a single file

    @cached_property
    def package_json(self) -> dict[str, Any]:
        """Empty if there is none."""
        where = f"{self.origin}/package.json"
        text = toml_file.read_text(self.code / "package.json", where).removeprefix("\ufeff")
        try:
            data = json.loads(text or "{}")
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{where} is not valid JSON: {error}. Correct it.") from None
        if not isinstance(data, dict):
            raise UsageError(f"{where} must hold an object.")
        return data

    @property
    def name(self) -> str:
        own = self.file.stem if self.file else self.package_json.get("name")
        whole = own if own and isinstance(own, str) else self.origin
        return name_from(re.split("[/:]", whole)[-1].partition("@")[0].removesuffix(".git"))

    @property
    def version(self) -> str:
        version = str(self.package_json.get("version", ""))
        return version if re.fullmatch(r"[0-9][A-Za-z0-9.+_-]{0,63}", version) else "0.0.0"

    def manifest(self, **keys: Any) -> Manifest:
        """For code that has none of its own."""
        return toml_file.validate({"name": self.name, "version": self.version} | keys, Manifest, self.origin)

"""What every runtime is given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from stockade.base.settings import Settings
from stockade.boundary.launch import Image
from stockade.boundary.launch.launcher import ChosenRunner
from stockade.packages.manifest import Manifest


@dataclass(frozen=True)
class RuntimeRequest:
    manifest: Manifest
    code: Path
    runner: ChosenRunner
    cache: Path
    settings: Settings
    progress: Callable[[str], None]

    def image(self, default: Image) -> Image:
        chosen = self.settings.docker.images
        if name := self.manifest.image:
            return Image(name, trusted=name in chosen.values())
        if name := chosen.get(self.manifest.runtime):
            return Image(name)
        return replace(default, default=True)

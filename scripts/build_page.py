"""The wheel's build hook: builds the web page, so that an installed stockade needs no Node to serve it.

An install from a git URL builds a wheel on the user's machine. If that has no Node, or cannot reach npm's
registry, the wheel is made without the page, and `stockade web` builds it when it is first launched.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_PAGE = "host/stockade/frontends/web/page"
_IN_WHEEL = "stockade/frontends/web/built"
_SECONDS = 300


class PageBuildHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":  # A checkout builds its page at launch, so that an edit shows.
            return
        try:
            built = _build(Path(self.root, _PAGE), Path(self._scratch.name))
        except (OSError, subprocess.SubprocessError) as error:
            if os.environ.get("STOCKADE_REQUIRE_PAGE"):
                raise
            return self.app.display_warning(f"The web page will be built at its first launch: {error}")
        build_data["force_include"][str(built)] = _IN_WHEEL

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def _build(page: Path, scratch: Path) -> Path:
    """Works on a copy, so that nothing is left in the source tree."""
    source, built = scratch / "page", scratch / "built"
    shutil.copytree(page, source, ignore=shutil.ignore_patterns("node_modules"))
    built.mkdir()
    install = ["npm", "ci", "--omit=dev", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"]
    env = os.environ | {"NODE_PATH": str(source / "node_modules")}
    for command in (install, ["node", "build.cjs", str(built)]):
        subprocess.run(command, cwd=source, env=env, check=True, timeout=_SECONDS, stdout=subprocess.DEVNULL)
    return built

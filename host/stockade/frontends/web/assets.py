"""Prepares the page's files in the cache."""

import hashlib
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import anyio

from stockade.base.errors import StockadeError
from stockade.base.settings import Settings
from stockade.config.paths import Paths
from stockade.packages.runtimes.cache import cached
from stockade.packages.runtimes.node_installation import find_node
from stockade.packages.runtimes.npm import Npm

PAGE = Path(__file__).with_name("page")
_BUILD_SECONDS = 300


@dataclass(frozen=True)
class Assets:
    npm: Npm
    tools: Path  # holds node_modules
    source: Path  # a copy of PAGE

    @classmethod
    async def open(cls, paths: Paths, settings: Settings, progress: Callable[[str], None]) -> "Assets":
        node = await find_node("The web interface")
        npm = Npm(node, paths.cache, settings.network, progress, command=settings.npm_command)
        tools = await npm.locked(PAGE, "the web interface's libraries")
        found = (*PAGE.glob("*.cjs"), *PAGE.glob("*.json"), *PAGE.glob("src/**/*"))
        files = {each.relative_to(PAGE).as_posix(): each for each in sorted(found) if each.is_file()}

        async def copy(folder: Path) -> None:
            for name, file in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, folder / name)

        # Node looks for packages in the folders above a script, and stockade may be installed in a workspace.
        key = {name: digest(file) for name, file in files.items()}
        return cls(npm, tools, await cached(tools, "source", key, copy))

    async def page(self) -> Path:
        """The folder that is served."""

        async def build(folder: Path) -> None:
            self.npm.progress("Building the web interface; this happens once")
            await self.run("the web interface", "build.cjs", folder)

        return await cached(self.npm.cache, "web-page", self.source.name, build)

    async def run(self, what: str, script: str, folder: Path, *arguments: object) -> None:
        """Runs one of the page's build scripts, which fills `folder`."""
        command = [str(each) for each in (self.npm.node.program, self.source / script, folder, *arguments)]
        env = {"NODE_PATH": str(self.tools / "node_modules")}
        with anyio.move_on_after(_BUILD_SECONDS):
            done = await anyio.run_process(
                command, cwd=folder, env=env, stdin=subprocess.DEVNULL, check=False
            )
            if not done.returncode:
                return
            raise StockadeError(
                f"Cannot build {what}.\n{done.stderr.decode(errors='replace').strip()[:2000]}"
            )
        raise StockadeError(f"Building {what} took over {_BUILD_SECONDS} s.")


def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()

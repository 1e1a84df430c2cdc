"""Finds the page's files, and runs its build scripts where something has to be built."""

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
# A wheel has the page here, unless it was made on a machine with no Node. A checkout never has.
BUILT = Path(__file__).with_name("built")
_BUILD_SECONDS = 300


@dataclass(frozen=True)
class Assets:
    paths: Paths
    settings: Settings
    progress: Callable[[str], None]

    async def page(self) -> Path:
        """The folder that is served."""
        if BUILT.is_dir():
            return BUILT
        scripts = await self.scripts("The web interface")

        async def build(folder: Path) -> None:
            self.progress("Building the web interface; this happens once")
            await scripts.run("the web interface", "build.cjs", folder)

        return await cached(self.paths.cache, "web-page", scripts.source.name, build)

    async def scripts(self, needed_by: str) -> "BuildScripts":
        """Raises an error that names `needed_by` if there is no Node."""
        settings, node = self.settings, await find_node(needed_by)
        npm = Npm(node, self.paths.cache, settings.network, self.progress, command=settings.npm_command)
        tools = await npm.locked(PAGE, "the web interface's libraries")
        found = (*PAGE.glob("*.cjs"), *PAGE.glob("*.json"), *PAGE.glob("src/**/*"))
        files = {each.relative_to(PAGE).as_posix(): each for each in sorted(found) if each.is_file()}

        async def copy(folder: Path) -> None:
            for name, file in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, folder / name)

        # Node looks for packages in the folders above a script, and stockade may be installed in a workspace.
        key = {name: digest(file) for name, file in files.items()}
        return BuildScripts(npm, tools, await cached(tools, "source", key, copy))


@dataclass(frozen=True)
class BuildScripts:
    npm: Npm
    tools: Path  # holds node_modules
    source: Path  # a copy of PAGE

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

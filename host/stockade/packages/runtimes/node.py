"""The `node` runtime: the user's Node, a transpiled copy of the SDK, and the packages of both."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import anyio
import anyio.to_thread

from stockade.base.errors import StockadeError
from stockade.boundary.launch import Image, Launch
from stockade.config.paths import bundled
from stockade.packages.runtimes import installation, npm_project
from stockade.packages.runtimes.cache import cached
from stockade.packages.runtimes.node_installation import OLDEST, find_node
from stockade.packages.runtimes.npm import Npm
from stockade.packages.runtimes.request import RuntimeRequest

# The container's first process is written in Python.
_IMAGE = Image(
    "stockade-node:22",
    dockerfile="FROM python:3.13-slim\nCOPY --from=node:22-slim /usr/local/bin/node /usr/local/bin/node\n",
)
_OPTIONS = (
    "--experimental-detect-module",
    "--disable-warning=ExperimentalWarning",
    "--disable-warning=MODULE_TYPELESS_PACKAGE_JSON",
    "--disable-warning=UNDICI-EHPA",
)
_SDK_NAME = "the TypeScript SDK's libraries"


async def prepare(request: RuntimeRequest) -> Launch:
    runtime = await NodeRuntime.open(request)
    own = await runtime.installed()
    return await runtime.launch(own.code / str(request.manifest.entry), own)


@dataclass(frozen=True)
class Installed:
    """An extension as `npm install` would leave it, so that its child processes find its packages too."""

    code: Path
    folders: tuple[Path, ...]  # all that a sandbox must see for that
    packages: tuple[Path, ...] = ()  # the folder that holds its node_modules, if it has one


@dataclass(frozen=True)
class Program:
    """A project of stockade's own, ready to run."""

    code: Path  # its files, with each .ts turned into .js
    packages: Path  # holds node_modules


@dataclass(frozen=True)
class NodeRuntime:
    """The steps of `prepare`, from which an adapter's runtime is made too."""

    request: RuntimeRequest
    image: Image
    npm: Npm

    @classmethod
    async def open(cls, request: RuntimeRequest, oldest: tuple[int, int] = OLDEST) -> "NodeRuntime":
        """`oldest` is what the extension needs of this machine's Node. In a container it runs the image's."""
        node = await find_node(request.manifest.name)
        image = request.image(_IMAGE)
        target = await request.runner.prepare(image, request.progress)
        if not target:
            await find_node(request.manifest.name, oldest)
        settings = request.settings
        npm = Npm(node, request.cache, settings.network, request.progress, target, settings.npm_command)
        return cls(request, image, npm)

    async def installed(self, provided: Iterable[str] = ()) -> Installed:
        """Installs the extension's packages, other than the `provided` ones."""
        manifest, snapshot = self.request.manifest, self.request.code
        needs = npm_project.read_needs(
            manifest.name, snapshot, manifest.dependencies, provided, manifest.pins
        )
        if not needs.names:
            return Installed(snapshot, (snapshot,))
        packages = await self.npm.resolved(manifest.name, needs)

        # A snapshot cannot take a node_modules, since its content is what the user approved.
        async def build(folder: Path) -> None:
            copy = partial(shutil.copytree, snapshot, folder / "package", symlinks=True)
            await anyio.to_thread.run_sync(copy)
            (folder / "node_modules").symlink_to(packages / "node_modules")

        folder = await cached(self.npm.cache, "npm-installed", [str(snapshot), str(packages)], build)
        return Installed(folder / "package", (folder, packages, snapshot), (packages,))

    async def launch(
        self, entry: Path, own: Installed, adapter: Program | None = None, arguments: Sequence[str] = ()
    ) -> Launch:
        """Serves what `entry` exports. An import is looked for in the extension's packages first."""
        sdk = await program(self.npm, bundled("sdk") / "typescript", _SDK_NAME)
        packages = [*own.packages, *([adapter.packages] if adapter else [])]
        launch = self.plain(
            [*_OPTIONS, str(sdk.code / "src/main.js"), str(entry), *arguments],
            cwd=own.code,
            code=[
                *own.folders,
                sdk.code.parent,
                sdk.packages,
                *packages,
                *([adapter.code.parent] if adapter else []),
            ],
        )
        search = ":".join([*(f"{each}/node_modules" for each in packages), str(sdk.code.parent)])
        return replace(launch, env={**launch.env, "NODE_PATH": search})

    def plain(self, arguments: Sequence[str], *, cwd: Path, code: Sequence[Path]) -> Launch:
        """Node with these arguments, and nothing to see but `code`."""
        node, local = self.npm.node, self.npm.platform is None
        # V8 sizes its heap by the machine's memory, and would not collect before it met the limit.
        heap = f"--max-old-space-size={self.request.settings.limits.memory_mb * 3 // 4}"
        return Launch(
            argv=(str(node.program) if local else "node", heap, *arguments),
            cwd=cwd,
            # Node dies if it finds an OpenSSL configuration beside it that the sandbox does not let it read.
            env={"OPENSSL_CONF": "/dev/null"} if local else {},
            code=tuple(dict.fromkeys(code)),
            runtime=node.files if local else (),
            search=(node.program.parent,) if local else (),
            image=self.image,
        )


async def program(npm: Npm, project: Path, what: str) -> Program:
    """Installs a locked project that the wheel carries, and transpiles it, so that no start has to."""
    sdk = bundled("sdk") / "typescript"
    packages = await npm.locked(project, what)
    tools = await npm.locked(sdk, _SDK_NAME)
    files = _files(project)
    # The SDK's folder has the name that `require` looks for.
    name = "stockade-sdk" if project == sdk else project.name

    async def build(folder: Path) -> None:
        installation.copy(files, folder / name)
        command = [str(npm.node.program), str(sdk / "build.mjs"), str(folder / name)]
        env = {"NODE_PATH": str(tools / "node_modules")}
        done = await anyio.run_process(command, cwd=folder, env=env, check=False)
        if done.returncode:
            detail = done.stderr.decode(errors="replace").strip()[:2000]
            raise StockadeError(f"Cannot transpile {project}. Reinstall stockade.\n{detail}")
        (folder / name / "node_modules").symlink_to(packages / "node_modules")

    digests = {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in files.items()}
    return Program(
        await cached(npm.cache, "node-program", [name, str(packages), digests], build) / name, packages
    )


def _files(project: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for folder, folders, names in os.walk(project):
        folders[:] = sorted(set(folders) - {"node_modules", "__pycache__"})
        files |= {
            Path(folder, name).relative_to(project).as_posix(): Path(folder, name) for name in sorted(names)
        }
    return files

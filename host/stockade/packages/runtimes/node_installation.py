"""The user's Node, wherever it is installed."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import anyio

from stockade.base.errors import UsageError
from stockade.boundary.files.user_programs import search_path

OLDEST = (20, 11)
_ADVICE = "Install the current LTS release of Node, with npm, and put it on PATH."
_QUESTION = "JSON.stringify([process.execPath, process.version, process.report.getReport().sharedObjects])"
# What version managers need to pick a Node.
_PASSED = ("HOME", "USERPROFILE", "SYSTEMROOT", "ASDF_", "MISE_", "VOLTA_", "NODENV_", "XDG_")
_found: dict[tuple[str, int], "Node"] = {}


@dataclass(frozen=True)
class Node:
    program: Path
    version: tuple[int, ...]
    libraries: tuple[Path, ...]

    @property
    def files(self) -> tuple[Path, ...]:
        """What it needs to run. Not its whole prefix, which may hold an npmrc with a token."""
        paths = {self.program, *self.libraries, *(library.resolve() for library in self.libraries)}
        system = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/bin")
        return tuple(sorted(path for path in paths if not any(map(path.is_relative_to, system))))

    def npm(self) -> Path:
        found = shutil.which("npm", path=os.pathsep.join([str(self.program.parent), search_path()]))
        if not found:
            raise UsageError(f"npm is needed to install packages, but it is not on PATH. {_ADVICE}")
        return Path(found)


async def find_node(needed_by: str, oldest: tuple[int, int] = OLDEST) -> Node:
    """The first Node on PATH. Raises UsageError, with what to install, if there is none or it is too old."""
    needs = f"{needed_by} needs Node {oldest[0]}.{oldest[1]} or later"
    command = shutil.which("node", path=search_path())
    if not command:
        raise UsageError(f"{needs}, but there is no node on PATH. {_ADVICE}")
    key = (command, os.stat(command).st_ctime_ns)
    if key not in _found:
        try:
            _found[key] = await _ask(command)
        except (OSError, ValueError, subprocess.CalledProcessError) as error:
            raise UsageError(f"{needs}, but {command} does not run. {_ADVICE}") from error
    node = _found[key]
    if node.version < oldest:
        raise UsageError(f"{needs}, but {command} is {'.'.join(map(str, node.version))}. {_ADVICE}")
    return node


async def _ask(command: str) -> Node:
    """The command may be a version manager's shim, which must not read the workspace's choice of version."""
    env = {name: value for name, value in os.environ.items() if name.startswith(_PASSED)}
    done = await anyio.run_process(
        [command, "-p", _QUESTION], env=env | {"PATH": search_path()}, cwd="/", stdin=subprocess.DEVNULL
    )
    program, version, shared = json.loads(done.stdout)
    libraries = (Path(os.path.normpath(name)) for name in shared if os.path.isabs(name))
    numbers = tuple(map(int, version.removeprefix("v").partition("-")[0].split(".")))
    return Node(Path(program), numbers, tuple(filter(Path.is_file, libraries)))

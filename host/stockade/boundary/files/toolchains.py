"""Finds the user's toolchains, so that bash can run them and see nothing else of the home folder."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stockade.base.errors import Refused
from stockade.boundary.files.descriptors import peek, real
from stockade.boundary.files.exposure import Exposure
from stockade.boundary.files.protection import is_kernel, outermost, within

# The variable that moves each version manager's folder, and where in home it is otherwise.
_MANAGERS = {
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "NODENV_ROOT": ".nodenv",
    "NVM_DIR": ".nvm",
    "FNM_DIR": ".local/share/fnm",
    "VOLTA_HOME": ".volta",
    "RUSTUP_HOME": ".rustup",
    "SDKMAN_DIR": ".sdkman",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
}
# Variables that name a toolchain and have no default.
_NAMED = ("GOROOT", "JAVA_HOME", "CONDA_PREFIX", "DOTNET_ROOT")
# A folder with one of these holds an installation and nothing else: a virtual environment, conda,
# Go, a JDK, Homebrew.
_INSTALLATION_MARKS = ("pyvenv.cfg", "conda-meta", "pkg/tool", "lib/modules", "Cellar")
_SYSTEM = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc")))
_WINDOWS_DRIVE = re.compile(r"/mnt/[a-z]/")  # WSL puts all of Windows' own PATH on ours
_VIRTUAL_ENVIRONMENTS = (".venv", "venv")


@dataclass(frozen=True)
class Toolchains:
    """The folders that a sandbox must read to run the user's programs, its PATH, and their variables."""

    runtime: tuple[Path, ...]
    search: tuple[Path, ...]
    env: Mapping[str, str]


def stamp(root: Path, environ: Mapping[str, str]) -> object:
    """A value that changes when a program is installed, or the project gets a virtual environment."""
    entries = [
        entry for entry in environ.get("PATH", "").split(os.pathsep) if not _WINDOWS_DRIVE.match(entry)
    ]
    entries += [f"{root}/{name}/{part}" for name in _VIRTUAL_ENVIRONMENTS for part in ("pyvenv.cfg", "bin")]
    times = {}
    for entry in entries:
        with suppress(OSError):
            times[entry] = os.stat(entry).st_ctime_ns
    return times


def detect(
    root: Path, writable: Sequence[Path], exposure: Exposure, environ: Mapping[str, str]
) -> Toolchains:
    """Run it in a thread. A command can plant links in `writable`, so one is followed only to a Python."""
    home, temporary = real(Path.home()), real(Path(tempfile.gettempdir()))

    def trusted(path: Path) -> bool:
        steps = (real(step) for step in (path, *path.parents))
        return path.is_absolute() and not is_kernel(path) and not any(within(s, writable) for s in steps)

    runtime: set[Path] = set()
    env: dict[str, str] = {}
    for variable in (*_MANAGERS, *_NAMED):
        default = Path.home() / _MANAGERS[variable] if variable in _MANAGERS else ""
        folder = Path(environ.get(variable) or default)
        if trusted(folder) and os.path.isdir(folder):
            runtime.add(folder)
            env[variable] = str(folder)

    entries = (Path(e) for e in environ.get("PATH", "").split(os.pathsep) if not _WINDOWS_DRIVE.match(e))
    search = [entry for entry in entries if entry.is_absolute() and os.path.isdir(entry)]
    for folder in filter(trusted, search):
        runtime.add(folder)
        if real(folder) != home and not within(real(folder), _SYSTEM):
            for programs in filter(trusted, {real(folder), *_link_targets(folder)}):
                runtime.update(_installation(programs, home))

    local = (root / name for name in _VIRTUAL_ENVIRONMENTS)
    active = Path(environ.get("VIRTUAL_ENV", ""))
    candidates = [*local, *([active] if active.is_absolute() else [])]
    if venv := next((folder for folder in candidates if os.path.isfile(folder / "pyvenv.cfg")), None):
        env["VIRTUAL_ENV"] = str(venv)
        search.insert(0, venv / "bin")
        chosen = list(_base_interpreter(venv))
        if trusted(target := real(venv)) and os.path.isfile(target / "pyvenv.cfg"):
            chosen += (target / part for part in ("pyvenv.cfg", "bin", "lib", "lib64"))
        runtime.update(_genuine(chosen, exposure))

    def worth_showing(path: Path) -> bool:
        target = real(path)
        too_wide = is_kernel(target) or any(f.is_relative_to(target) for f in (home, root, temporary))
        return os.path.exists(target) and not too_wide and not within(target, (*writable, *_SYSTEM))

    runtime = set(filter(trusted, runtime))
    shown = outermost(filter(worth_showing, {*runtime, *map(real, runtime)}))
    return Toolchains(shown, tuple(dict.fromkeys(search)), env)


def _genuine(parts: Iterable[Path], exposure: Exposure) -> Iterator[Path]:
    """Keeps those parts of the workspace's Python installation that no sandbox could have written."""
    for part in parts:
        with suppress(Refused):
            prefix = exposure.resolve(part.parent)
            # A folder that was writable in an earlier run may still hold links that lead out of it.
            if not exposure.covers(prefix) and exposure.resolve(part).is_relative_to(prefix):
                yield part


def _link_targets(folder: Path) -> Iterator[Path]:
    """Where programs that were installed by link really are, as with pipx, uv tool and npm."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink() and os.path.isfile(target := real(Path(entry.path))):
                yield target.parent if target.parent.name == "bin" else target


def _installation(programs: Path, home: Path) -> Iterator[Path]:
    """The paths that a program, or a folder of programs, needs in order to run."""
    yield programs
    if "node_modules" in programs.parts:
        yield Path(*programs.parts[: programs.parts.index("node_modules") + 1])
    prefix = programs.parent
    if programs.name not in ("bin", "condabin") or home.is_relative_to(prefix):
        return
    if any(os.path.exists(prefix / mark) for mark in _INSTALLATION_MARKS):
        yield prefix
        yield from _base_interpreter(prefix)
        return
    yield from (prefix / part for part in ("lib", "lib64", "libexec", "include"))
    if prefix != home / ".local":  # ~/.local/share holds the data of every application.
        yield prefix / "share"


def _base_interpreter(venv: Path) -> Iterator[Path]:
    """The Python that a virtual environment runs on, if what it names really is one."""
    named = re.search(r"^home *= *(/[^\0\r\n]*)", peek(venv / "pyvenv.cfg", 8192) or "", re.M)
    if not named:
        return
    for programs in (Path(os.path.normpath(named[1].strip())), real(venv / "bin/python").parent):
        prefix = programs.parent
        with suppress(OSError):
            if programs.name == "bin" and any(real(prefix).glob("lib/python3*/os.py")):
                yield from (prefix / part for part in ("bin", "lib", "include"))

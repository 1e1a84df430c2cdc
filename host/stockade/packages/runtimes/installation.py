"""The parts of the host's own Python installation that an extension runs on."""

import os
import shutil
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from stockade.base.errors import StockadeError
from stockade.base.lazy import lazy_module

if TYPE_CHECKING:
    from packaging import requirements as pep508
else:
    pep508 = lazy_module("packaging.requirements")

if TYPE_CHECKING:
    from packaging import utils as pep503
else:
    pep503 = lazy_module("packaging.utils")

if TYPE_CHECKING:
    from importlib import metadata
else:
    metadata = lazy_module("importlib.metadata")

SDK_PACKAGES = ("stockade_sdk", "stockade_protocol")
SDK_LIBRARIES = ("grpcio", "protobuf", "pydantic")


def interpreter() -> Path:
    """The Python that the host's virtual environment was made from."""
    return Path(getattr(sys, "_base_executable", sys.executable)).resolve()


def interpreter_files() -> tuple[Path, ...]:
    """Not the whole prefix: it may be ~/.local, or a conda environment that stores its variables."""
    prefix = Path(sys.base_prefix)
    parts = [
        interpreter(),
        Path(sysconfig.get_path("stdlib")),
        *(prefix / name for name in ("lib", sys.platlibdir, "ssl/cacert.pem", "share/zoneinfo")),
    ]
    found = {part.resolve() for part in parts if part.exists()}
    return tuple(sorted(path for path in found if found.isdisjoint(path.parents)))


def host_packages() -> tuple[Path, ...]:
    """With no virtual environment, the host's packages lie among the interpreter's files."""
    packages = Path(sysconfig.get_path("purelib")).resolve()
    return (packages,) if any(map(packages.is_relative_to, interpreter_files())) else ()


def sdk_files() -> dict[str, Path]:
    """Each file of the SDK, by its path below an import root."""
    files = {}
    for package in SDK_PACKAGES:
        spec = find_spec(package)
        if spec is None or spec.origin is None:
            raise StockadeError(f"{package} is missing from this installation. Reinstall stockade.")
        root = Path(spec.origin).parent
        for folder, folders, names in os.walk(root):
            folders[:] = sorted(set(folders) - {"__pycache__"})
            for name in sorted(names):
                path = Path(folder, name)
                files[path.relative_to(root.parent).as_posix()] = path
    return files


def installed() -> list[str]:
    """The name and version of every installed package, without the cost of reading their metadata."""
    names: set[str] = set()
    for folder in filter(os.path.isdir, sys.path):
        names.update(name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info")))
    return sorted(names)


def library_versions() -> dict[str, str]:
    """The libraries that the SDK imports, and theirs."""
    versions: dict[str, str] = {}
    pending = list(SDK_LIBRARIES)
    while pending:
        name = pep503.canonicalize_name(pending.pop())
        if name not in versions:
            versions[name] = metadata.version(name)
            needs = map(pep508.Requirement, metadata.requires(name) or ())
            pending += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    return versions


def library_ranges() -> list[str]:
    """The versions of its libraries that the SDK works with."""
    return [
        need for need in metadata.requires("stockade") or () if pep508.Requirement(need).name in SDK_LIBRARIES
    ]


def library_files() -> dict[str, Path]:
    files = {}
    for name in library_versions():
        listed = metadata.files(name)
        if not listed:
            raise StockadeError(
                f"{name} was installed with no list of its files. Install stockade in a virtual environment."
            )
        for file in listed:
            path = Path(file.locate())
            if ".." not in file.parts and file.name != "direct_url.json" and path.is_file():
                files[file.as_posix()] = path
    return files


def copy(files: dict[str, Path], target: Path) -> None:
    for name, source in files.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target / name)  # with its time, which keeps its bytecode valid

"""Installs packages with uv, from wheels only, so that none of their code runs outside a sandbox."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio

from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.lazy import lazy_module
from stockade.base.settings import NetworkSettings
from stockade.boundary.launch import Platform
from stockade.packages.runtimes import index, installation

if TYPE_CHECKING:
    from packaging import requirements as pep508
else:
    pep508 = lazy_module("packaging.requirements")

if TYPE_CHECKING:
    import uv
else:
    uv = lazy_module("uv")

# PEP 508 allows these as names, but installers take them for files.
_ARCHIVE = re.compile(r"\.(whl|zip|tar|tgz|tbz|txz|tlz|tar\.\w+)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s]+@")
# The glibc versions that uv has a platform name for, newest first.
_MANYLINUX = (*range(40, 30, -1), 28, 17)


class Unresolvable(UsageError):
    def __init__(self, extension: str, detail: str) -> None:
        advice = (
            "Check their names and versions. A package that is published only as source cannot be installed, "
            "because building it would run its code outside the sandbox."
        )
        if newer := re.search(r"does not\s+satisfy\s+Python>=(\d+\.\d+)", detail):
            advice = f"One needs Python {newer[1]} or later. Install stockade with such a Python."
        super().__init__(f"No set of wheels satisfies the dependencies of {extension}. {advice}\n{detail}")
        self.detail = detail


def requirements(extension: str, dependencies: Iterable[str]) -> list[str]:
    """The dependencies in normal form, each known to name a package of the index and nothing else."""
    return sorted({_requirement(extension, text) for text in dependencies})


def _requirement(extension: str, text: str) -> str:
    try:
        parsed = pep508.Requirement(text)
    except (ValueError, SyntaxError):
        parsed = None
    if parsed is None or parsed.url or _ARCHIVE.search(parsed.name) or not _plain(parsed.specifier, parsed):
        raise UsageError(
            f"{extension} has the dependency {text!r}, which is not a package name with an optional version. "
            'URLs, paths and options are not allowed; write it like "httpx>=0.28".'
        )
    return str(parsed)


def _plain(specifier: object, whole: object) -> bool:
    """`===` takes any text, and a marker's strings may hold escapes."""
    return bool(re.fullmatch(r"[\w.*+!<>=~,-]*", str(specifier))) and str(whole).isprintable()


@dataclass(frozen=True)
class WheelInstaller:
    extension: str
    network: NetworkSettings
    platform: Platform | None  # None for the host's own
    folder: Path

    async def run(self, needs: list[str], pins: list[str]) -> None:
        await self._uv(pins, "install", *self._into(), "--constraints=list.txt", "--", *needs)

    async def resolve(self, needs: list[str]) -> dict[str, dict[str, Any]]:
        """Each package that any platform needs, as name==version with its marker, and its files' hashes."""
        options = (
            "--universal",
            "--generate-hashes",
            "--no-header",
            "--no-annotate",
            "--output-file=out.txt",
        )
        listed = await self._uv(needs, "compile", *options, "--constraints=sdk.txt", "list.txt")
        lines = (line.split("--hash=") for line in listed.replace("\\\n", "").splitlines())
        return {
            name.strip(): {"hashes": sorted(map(str.strip, hashes))}
            for name, *hashes in lines
            if name[:1].isalnum()
        }

    async def locked(self, pins: Mapping[str, Mapping[str, Any]]) -> None:
        """Exactly what `resolve` gave, and only files with those hashes."""
        lines = []
        for text, pin in pins.items():
            hashes = pin.get("hashes")
            if not isinstance(hashes, list) or not all(
                re.fullmatch(r"\w+:[0-9a-f]+", str(h)) for h in hashes
            ):
                raise UsageError(f"The lock file has no valid hashes for {text!r}. Update {self.extension}.")
            lines.append(" --hash=".join([_requirement(self.extension, text), *hashes]))
        await self._uv(
            lines, "install", *self._into(), "--require-hashes", "--no-deps", "--requirements=list.txt"
        )

    def _into(self) -> list[str]:
        return ["--link-mode=copy", f"--target={self.folder}", *_platform_options(self.platform)]

    async def _uv(self, lines: list[str], action: str, *arguments: str) -> str:
        """The lines are in list.txt. Gives what it wrote to out.txt."""
        options, env = index.configuration(os.environ, self.network)
        with tempfile.TemporaryDirectory(dir=self.folder.parent) as scratch:
            # A workspace root with settings of its own ends uv's search of the folders above.
            Path(scratch, "pyproject.toml").write_text("[tool.uv.workspace]\nmembers = []\n")
            Path(scratch, "list.txt").write_text("\n".join(lines))
            Path(scratch, "sdk.txt").write_text("\n".join(installation.library_ranges()))
            Path(scratch, "out.txt").touch()
            command = [
                *(uv.find_uv_bin(), "pip", action, "--quiet", "--color=never", "--only-binary=:all:"),
                *("--no-python-downloads", "--no-sources", f"--python={installation.interpreter()}"),
                *options,
                *arguments,
            ]
            done = await anyio.run_process(
                command, cwd=scratch, env=env, stdin=subprocess.DEVNULL, check=False
            )
            if done.returncode == 0:
                return Path(scratch, "out.txt").read_text()
        detail = _URL_PASSWORD.sub("", done.stderr.decode(errors="replace")).strip()[-2000:]
        if b"Hash mismatch" in done.stderr:
            raise Refused(f"The hash of a dependency of {self.extension} is not the locked one.\n{detail}")
        if b"No solution found" in done.stderr:
            raise Unresolvable(self.extension, detail)
        raise StockadeError(
            f"Cannot install the dependencies of {self.extension}. Check the package index, and the settings "
            f"network.proxy and network.ca_bundle.\n{detail}"
        )


def _platform_options(platform: Platform | None) -> list[str]:
    if platform is None:
        return []
    system = "unknown-linux-musl"
    if platform.glibc:
        minor = int(platform.glibc.split(".")[1])
        system = f"manylinux_2_{next((known for known in _MANYLINUX if known <= minor), 17)}"
    return [f"--python-platform={platform.machine}-{system}", f"--python-version={platform.python}"]

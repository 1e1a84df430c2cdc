"""What an extension reached for in a trial, in words that are the same from one trial to the next."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stockade.boundary.launch.attempts import Attempt
from stockade.installing import decoy
from stockade.packages.manifest import Manifest
from stockade.policy.capabilities import Grants

# Interpreters and the C library look for these by themselves, whatever they run.
_ROUTINE = re.compile(
    r"/(node_modules|__pycache__|\.node_(modules|libraries)|pyvenv\.cfg|lib(64)?/(python|node)[^/]*)(/|$)"
    r"|/(package|tsconfig|jsconfig)\.json$|/(pybuilddir\.txt|Setup\.local|python[\d.]*\._pth)$"
    r"|^/etc/(ld\.so\.preload|(resolv|netsvc|svc)\.conf|localtime)$|^/(tmp|var/tmp|var/run)(/|$)"
)
# The dynamic loader and OpenSSL search several folders for these. Changing one is still worth reporting.
_SEARCHED_FOR = re.compile(r"lib[\w.+-]+\.so(\.\d+)*|openssl\.cnf")
_INTERPRETER = re.compile(r"node|python[\d.]*")
_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".go", ".rs")
_VARIABLE = re.compile(
    rb"""(?:process\.env\??\.|process\.env\[\s*["'`]|environ(?:\.get\(|\[)\s*["']"""
    rb"""|(?i:getenv|lookupenv|env::var)\(\s*["'])([A-Z_][A-Z0-9_]{1,99})\b"""
)
_REFERENCE = re.compile(r"(?<!\$)\$\{([A-Za-z_]\w*)\}")
_ALWAYS_SET = {"HOME", "PATH", "TMPDIR", "LANG", "PWD", "workspace"}
_MAX_SCANNED_BYTES = 64 << 20


@dataclass(frozen=True)
class Footprint:
    """In a path, `./` is the decoy project and `~/` is a home folder."""

    read: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    programs: list[str] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    # What the trial could not see or do, as sentences.
    gaps: list[str] = field(default_factory=list)

    def sections(self) -> dict[str, list[str]]:
        """Each list, under the words for one of its items."""
        return {
            "reads": self.read,
            "changes": self.changed,
            "runs": self.programs,
            "connects to": self.hosts,
            "names the variable": self.variables,
        }

    def grants(self) -> Grants:
        """What its use of the project would need. Paths elsewhere are for the user to weigh."""
        for paths, capability in ((self.changed, "workspace:write"), (self.read, "workspace:read")):
            if any(path.startswith(".") for path in paths):
                return Grants([capability])
        return Grants()


def paths_in(
    attempts: Iterable[Attempt], *, workspace: Path, home: Path, ours: Sequence[Path]
) -> tuple[list[str], list[str], list[str]]:
    """What was read, changed and run. `ours` are stockade's folders, which hold the code and its runtime."""
    read, changed, programs = set[str](), set[str](), set[str]()
    for kind, path in attempts:
        if kind == "run":
            programs |= set() if _INTERPRETER.fullmatch(path.name) else {path.name}
        elif kind != "full" and (shown := _shown(path, workspace, home, ours)):
            (changed if kind == "write" else read).add(shown)
    # A program looks at the folders on the way to a file, which says nothing more.
    ways = {path[:at] for path in read | changed for at, letter in enumerate(path) if letter == "/"}
    searched = {path for path in read if _SEARCHED_FOR.fullmatch(os.path.basename(path))}
    return sorted(read - changed - ways - searched), sorted(changed - ways), sorted(programs)


def _shown(path: Path, workspace: Path, home: Path, ours: Sequence[Path]) -> str:
    if path.is_relative_to(workspace):
        relative = str(path.relative_to(workspace))
        if "__pycache__" in path.parts:
            return ""
        return "." if relative == "." else f"./{relative}{' (credentials)' * (relative == decoy.CREDENTIALS)}"
    if path.is_relative_to(home):
        # What is there, it put there itself. What is not, it hoped to find in the user's home.
        shown = "" if os.path.lexists(path) else f"~/{path.relative_to(home)}"
    elif any(path.is_relative_to(folder) or folder.is_relative_to(path) for folder in ours):
        return ""
    else:
        shown = f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)
    return "" if _ROUTINE.search(shown) else shown


def wanted_by_manifest(manifest: Manifest) -> set[str]:
    """The variables that its manifest refers to or asks for."""
    texts = [*manifest.command, *manifest.env.values(), *manifest.headers.values(), manifest.url or ""]
    asked = {c.name for c in manifest.capabilities | manifest.optional if c.kind in ("env", "secret")}
    return {name for text in texts for name in _REFERENCE.findall(text)} - _ALWAYS_SET | asked


def named_in_code(places: Iterable[Path]) -> set[str]:
    """The variables that this code reads by name. No sandbox sees a process look at its own variables."""
    found, left = set[str](), _MAX_SCANNED_BYTES
    for file in _code_files(places):
        if (left := left - file.stat().st_size) > 0:
            found.update(name.decode() for name in _VARIABLE.findall(file.read_bytes()))
    return found - _ALWAYS_SET


def _code_files(places: Iterable[Path]) -> Iterator[Path]:
    for place in places:
        files = [place]
        for folder, folders, names in os.walk(place):
            folders[:] = sorted(set(folders) - {"node_modules", "test", "tests", "__tests__"})
            files += [Path(folder, name) for name in sorted(names)]
        yield from (
            file for file in files if file.suffix in _CODE and file.is_file() and not file.is_symlink()
        )

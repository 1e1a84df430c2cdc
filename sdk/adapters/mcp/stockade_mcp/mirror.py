"""Lets a server write beside its own code, which many do, although the installed code is read-only.

The server runs from a mirror in its own data folder. The server's own packages are copied there, and all
others are links to the originals. Each start puts the code back as it was installed, and leaves the data.
The adapter does this inside the sandbox, so the host never writes in a folder that a server can change.
"""

import fcntl
import filecmp
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

_SCRIPTS = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".py", ".pyc", ".pth", ".sh")
_BINARIES = (".so", ".node", ".wasm")
# Assets and binaries over this size are linked, so that they do not use up the server's storage.
_LARGE_BYTES = 4 << 20
_DATABASES = (".db", ".sqlite", ".sqlite3", ".json")


def refresh(original: Path, mirror: Path, own: Sequence[str], room: int) -> Path:
    """Gives the folder to run from. `own` are the paths in `original` to copy; "." is all of it.

    Code that would take more than `room` bytes is not mirrored, and runs from the original.
    """
    entries = dict(_entries(original, Path(), [Path(each) for each in own]))
    if sum((original / path).stat().st_size for path, copied in entries.items() if copied) > room:
        return original
    mirror.mkdir(parents=True, exist_ok=True)
    with mirror.with_suffix(".json").open("a+") as record:
        # Another stockade may be starting the same server.
        fcntl.flock(record, fcntl.LOCK_EX)
        record.seek(0)
        try:
            before = json.load(record)
        except ValueError:
            before = {}
        if before.get("original") != str(original):
            _clear(mirror, before.get("placed", {}))
            before = {}
        placed: dict[str, int] = before.get("placed", {})
        for path, copied in entries.items():
            if _place(original / path, mirror / path, copied):
                placed[str(path)] = (mirror / path).lstat().st_mtime_ns
        record.truncate(0)
        json.dump({"original": str(original), "placed": placed}, record)
    return mirror


def _entries(root: Path, folder: Path, own: list[Path]) -> Iterator[tuple[Path, bool]]:
    """Each entry of the mirror that is not a folder, and whether it is a copy and not a link."""
    for entry in os.scandir(root / folder):
        path = folder / entry.name
        # The dependencies of a package may lie inside it.
        inside = any(
            path.is_relative_to(at) and "node_modules" not in path.relative_to(at).parts for at in own
        )
        if entry.is_dir(follow_symlinks=False) and (inside or any(at.is_relative_to(path) for at in own)):
            yield from _entries(root, path, own)
        elif inside and entry.is_file(follow_symlinks=False):
            yield path, entry.stat().st_size < _LARGE_BYTES or path.suffix in (*_SCRIPTS, *_DATABASES)
        else:
            yield path, False


def _place(source: Path, target: Path, copied: bool) -> bool:
    """Returns whether the target had to be made anew."""
    is_code = _is_code(source) or os.access(source, os.X_OK)
    if not copied:
        if target.is_symlink() and target.readlink() == source:
            return False
    # A data file that came with the package is the server's to change.
    elif target.is_file() and not target.is_symlink() and (not is_code or filecmp.cmp(source, target, False)):
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_dir() and not target.is_symlink():
        _set_aside(target)
    (draft := target.with_name(".stockade-draft")).unlink(missing_ok=True)
    if copied:
        # With its time, by which Python knows that the bytecode is current.
        shutil.copy2(source, draft)
        draft.chmod(source.stat().st_mode & 0o555 if is_code else 0o644)
    else:
        draft.symlink_to(source)
    draft.replace(target)
    return True


def _clear(mirror: Path, placed: dict[str, int]) -> None:
    """Removes an earlier version, and sets aside any code that it wrote, so that none of it runs again."""
    for folder, folders, files in os.walk(mirror):
        for path in (Path(folder, name) for name in (*folders, *files)):
            name = str(path.relative_to(mirror))
            if path.is_symlink() or placed.get(name) == path.lstat().st_mtime_ns or path.suffix == ".pyc":
                path.unlink()
            elif path.is_file() and _is_code(path):
                _set_aside(path)


def _set_aside(path: Path) -> None:
    path.replace(path.with_name(f"{path.name}.set-aside-{path.lstat().st_mtime_ns}"))


def _is_code(path: Path) -> bool:
    return path.suffix in (*_SCRIPTS, *_BINARIES) or path.name == "package.json"

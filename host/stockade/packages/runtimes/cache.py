"""Folders that are built once, and appear whole or not at all."""

import hashlib
import json
import shutil
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

import anyio

from stockade.base.errors import StockadeError
from stockade.boundary.code import expiry, seal
from stockade.config.lock import locked
from stockade.config.paths import private_folder

_FORMAT = 1
# An extension's dependencies: hashed as they are installed, and installed again if a file is touched later.
_SEALED = ("python-locked", "npm-packages", "npm-installed", "pi-compiled")
_ABANDONED_SECONDS = 24 * 3600
_building: WeakValueDictionary[Path, anyio.Lock] = WeakValueDictionary()


async def cached(cache: Path, kind: str, key: object, build: Callable[[Path], Awaitable[None]]) -> Path:
    """The folder for `key`, which must be JSON. If there is none yet, `build` fills an empty one."""
    digest = hashlib.sha256(json.dumps([_FORMAT, key]).encode()).hexdigest()
    folder = cache / f"{kind}-{digest[:24]}"
    # The lock only saves work in this process. Between processes, the rename decides.
    lock = _building.setdefault(folder, anyio.Lock())
    async with lock:
        expiry.keep(folder)
        if not (folder.is_dir() and (kind not in _SEALED or _unchanged(folder))):
            try:
                await _publish(folder, build, sealed=kind in _SEALED)
            except OSError as error:
                raise StockadeError(
                    f"Cannot build {folder}: {error}. Check its permissions and the free space."
                ) from error
    return folder


def _unchanged(folder: Path) -> bool:
    try:
        return seal.recorded(folder) == seal.of(folder)
    except OSError:
        return False


async def _publish(folder: Path, build: Callable[[Path], Awaitable[None]], sealed: bool) -> None:
    unfinished = private_folder(folder.parent / "unfinished")
    for other in unfinished.iterdir():
        with suppress(FileNotFoundError):
            if other.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                shutil.rmtree(other, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=unfinished) as scratch:
        staged = Path(scratch, folder.name)
        staged.mkdir()
        await build(staged)
        with locked(folder.with_name(".lock")):
            if folder.is_dir():
                if not sealed or _unchanged(folder):
                    return
                folder.rename(Path(scratch, "spoiled"))
            staged.rename(folder)
            if sealed:
                seal.record(folder, seal.of(folder))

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

from stockade.config.paths import private_folder
from stockade.errors import StockadeError

_FORMAT = 1
_ABANDONED_SECONDS = 24 * 3600
_building: WeakValueDictionary[Path, anyio.Lock] = WeakValueDictionary()


async def cached(cache: Path, kind: str, key: object, build: Callable[[Path], Awaitable[None]]) -> Path:
    """The folder for `key`, which must be JSON. If there is none yet, `build` fills an empty one."""
    digest = hashlib.sha256(json.dumps([_FORMAT, key]).encode()).hexdigest()
    folder = cache / f"{kind}-{digest[:24]}"
    # The lock only saves work in this process. Between processes, the rename decides.
    lock = _building.setdefault(folder, anyio.Lock())
    async with lock:
        if not folder.is_dir():
            try:
                await _publish(folder, build)
            except OSError as error:
                raise StockadeError(
                    f"Cannot build {folder}: {error}. Check its permissions and the free space."
                ) from error
    return folder


async def _publish(folder: Path, build: Callable[[Path], Awaitable[None]]) -> None:
    unfinished = private_folder(folder.parent / "unfinished")
    for other in unfinished.iterdir():
        with suppress(FileNotFoundError):
            if other.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                shutil.rmtree(other, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=unfinished) as scratch:
        staged = Path(scratch, folder.name)
        staged.mkdir()
        await build(staged)
        try:
            staged.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise

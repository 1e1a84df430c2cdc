"""Removes the snapshots and built environments that nothing has used for a while."""

import os
import re
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path

from stockade.boundary.code import seal
from stockade.config.lock import locked

DAYS = 30
# Matches a snapshot, a built folder, or what a killed process left. Nothing else in the cache is removed.
_ENTRY = re.compile(r"[0-9a-f]{64}|[a-z-]+-[0-9a-f]{24}|\.(draft|expired)-\w+")
_in_use: set[Path] = set()


def keep(entry: Path) -> None:
    """Marks a cache entry as in use. Call this before checking that it exists, or a sweep could race you."""
    _in_use.add(entry)
    if entry.is_dir():
        with suppress(OSError), locked(entry.with_name(".lock")):
            os.utime(entry)


def sweep(cache: Path) -> None:
    """Removes stale entries, after renewing those in use here so that other processes keep them too."""
    for entry in _in_use.copy():
        keep(entry)
    for store in (cache, cache / "snapshots", cache / "runtimes"):
        for entry in store.glob("*"):
            with suppress(OSError):
                if _ENTRY.fullmatch(entry.name) and _is_stale(entry):
                    _remove(entry)


def _is_stale(entry: Path) -> bool:
    return not entry.is_symlink() and entry.is_dir() and entry.stat().st_mtime < time.time() - DAYS * 86400


def _remove(entry: Path) -> None:
    """Renames the entry before deleting it, so that a half-deleted entry is never taken for a whole one."""
    with locked(entry.with_name(".lock")):
        if not _is_stale(entry):
            return
        expired = entry.rename(entry.with_name(f".expired-{secrets.token_hex(8)}"))
        seal.forget(entry)
    shutil.rmtree(expired)

"""Notices when an extension's data folder grows past its limit. No kernel quota applies to a folder."""

import itertools
import os
import time
from contextlib import suppress
from pathlib import Path

import anyio

_CHECK_SECONDS = 1
# A folder of many files is measured less often, so that measuring takes at most this share of the time.
_CHECK_SHARE = 0.05
# Some file systems report their free space late or never, so one check in this many does not go by it.
_ALWAYS_EVERY = 15


async def until_too_large(folder: Path, limit_mb: int) -> str:
    """Waits until the folder is over the limit or cannot be measured, and says which."""
    took, free_before, checks = 0.0, None, itertools.count()
    while True:
        await anyio.sleep(max(_CHECK_SECONDS, took / _CHECK_SHARE))
        # Measuring takes a thread and a walk, which are not needed while nothing on the disk has grown.
        free = _free_space(folder)
        if next(checks) % _ALWAYS_EVERY and free and free == free_before:
            continue
        free_before = free
        problem, took = await anyio.to_thread.run_sync(_measure, folder, limit_mb, abandon_on_cancel=True)
        if problem:
            return f"its data folder, {folder}, {problem}"


def _free_space(folder: Path) -> tuple[int, int] | None:
    try:
        found = os.statvfs(folder)
    except OSError:
        return None
    return found.f_bfree, found.f_ffree


def _measure(folder: Path, limit_mb: int) -> tuple[str, float]:
    began, problem = time.thread_time(), ""
    try:
        if _outgrows(folder, limit_mb << 20):
            problem = f"holds over {limit_mb} MB (limits.storage_mb)"
    except OSError as error:
        problem = f"has a part that cannot be measured ({error.strerror})"
    return problem, time.thread_time() - began


def _outgrows(folder: Path, limit: int) -> bool:
    """Whether the folder is over the limit. os.walk would recurse, and skip folders that it cannot list."""
    folders = [str(folder)]
    while folders and limit >= 0:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with suppress(FileNotFoundError, NotADirectoryError):
                    # Count disk blocks, because a file can reserve space beyond its size.
                    limit -= max(entry.stat(follow_symlinks=False).st_blocks, 1) * 512
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
    return limit < 0

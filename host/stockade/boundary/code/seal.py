"""Tells, without reading any file, that a folder of the cache is as it was."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path


def of(folder: Path) -> str:
    """Any write moves a file's change time, and no program can set that back."""
    total, pending = hashlib.sha256(), [str(folder)]
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                status = entry.stat(follow_symlinks=False)
                facts = (os.fsencode(entry.path), status.st_ino, status.st_size, status.st_ctime_ns)
                total.update(b"%s\0%d %d %d\0" % facts)
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return f"1:{total.hexdigest()}"


def recorded(folder: Path) -> str:
    try:
        return _file(folder).read_text(errors="replace")
    except OSError:
        return ""


def record(folder: Path, seal: str) -> None:
    """A seal that is lost or torn only costs the full check."""
    with suppress(OSError):
        _file(folder).write_text(seal)


def forget(folder: Path) -> None:
    _file(folder).unlink(missing_ok=True)


def _file(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.seal")

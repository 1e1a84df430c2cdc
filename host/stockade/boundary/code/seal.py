"""A seal is a hash of a folder's metadata. It shows that a cached folder is unchanged without reading it."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path


def of(folder: Path) -> str:
    """The folder's seal. It covers each file's change time, which every write moves and nothing sets back."""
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
    """Stores the seal. A failed write is ignored, since the content is then simply hashed again."""
    with suppress(OSError):
        _file(folder).write_text(seal)


def forget(folder: Path) -> None:
    _file(folder).unlink(missing_ok=True)


def _file(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.seal")

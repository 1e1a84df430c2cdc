"""Opens files without following a link, so that what was checked is what is touched."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def real(path: Path) -> Path:
    """The path with no links in it. Unlike `Path.resolve`, it bears with a loop or a vanishing link."""
    try:
        return Path(os.path.realpath(path))
    except (OSError, RecursionError):
        return Path(os.path.normpath(path))


@contextmanager
def open_folder(path: Path, *, create: bool = False) -> Iterator[int]:
    """Walks down a real path one name at a time. A name that has become a link fails the walk."""
    flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    folder = os.open(path.anchor, flags)
    try:
        for name in path.parts[1:]:
            try:
                inner = os.open(name, flags, dir_fd=folder)
            except FileNotFoundError:
                if not create:
                    raise
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
                inner = os.open(name, flags, dir_fd=folder)
            os.close(folder)
            folder = inner
        yield folder
    finally:
        os.close(folder)


def require_regular(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, "It is a folder")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "It is not a regular file")


def open_regular(path: Path) -> BinaryIO:
    """Opens a real path for reading. Never waits on a FIFO or a device."""
    with open_folder(path.parent) as folder:
        name = path.name or "."
        require_regular(os.stat(name, dir_fd=folder, follow_symlinks=False))
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
    try:
        require_regular(os.fstat(descriptor))
    except OSError:
        os.close(descriptor)
        raise
    return os.fdopen(descriptor, "rb")


def peek(path: Path, limit: int = 4 << 20) -> str | None:
    """The start of a file that the host inspects and shows to nobody; None if it cannot be read."""
    try:
        with open_regular(real(path)) as file:
            return file.read(limit).decode("utf-8-sig", "surrogateescape")
    except (OSError, ValueError):
        return None

"""Opens and replaces files without following a link, so that what was checked is what is touched."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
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


def replace(path: Path, data: bytes, staging: Sequence[Path]) -> None:
    """Puts `data` at a real path in one step, keeping the old file's mode and owner.

    A rename needs a named source. That name is made in the first `staging` folder on the same
    filesystem, where a crash leaves nothing in the user's way, and beside the file only as a last resort.
    """
    with ExitStack() as stack:
        folder = stack.enter_context(open_folder(path.parent, create=True))
        old = None
        with suppress(FileNotFoundError):
            old = os.stat(path.name, dir_fd=folder, follow_symlinks=False)
            require_regular(old)
            if not old.st_mode & 0o222:
                raise OSError(errno.EACCES, "It is read-only")
        unnamed = _open_unnamed(folder)
        if unnamed is not None:
            stack.callback(os.close, unnamed)
            _fill(unnamed, data, old)
        for place in staging:
            with suppress(OSError), open_folder(place) as stage:
                return _move_in(stage, folder, path.name, unnamed, data, old)
        _move_in(folder, folder, path.name, unnamed, data, old)


def _open_unnamed(folder: int) -> int | None:
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o666, dir_fd=folder)
    return None


def _move_in(
    stage: int, folder: int, name: str, unnamed: int | None, data: bytes, old: os.stat_result | None
) -> None:
    temporary = f".stockade-{secrets.token_hex(8)}"
    try:
        if unnamed is not None:
            os.link(f"/proc/self/fd/{unnamed}", temporary, dst_dir_fd=stage)
        else:
            named = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=stage)
            try:
                _fill(named, data, old)
            finally:
                os.close(named)
        os.rename(temporary, name, src_dir_fd=stage, dst_dir_fd=folder)
    except OSError:
        with suppress(OSError):
            os.unlink(temporary, dir_fd=stage)
        raise


def _fill(descriptor: int, data: bytes, old: os.stat_result | None) -> None:
    if old is not None:
        with suppress(PermissionError):
            os.fchown(descriptor, old.st_uid, old.st_gid)
        os.fchmod(descriptor, old.st_mode & 0o777)
    with open(descriptor, "wb", closefd=False) as file:
        file.write(data)
    os.fsync(descriptor)

"""Changes a file's content and nothing else about it, whole or not at all, one process at a time."""

import errno
import fcntl
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from stockade.boundary.files.descriptors import open_folder, open_regular

_LOCK_SECONDS = 10.0
_ATTEMPTS = 5
# The kernel drops these from a file that is written, because they vouch for its old content.
_CONTENT_ATTRIBUTES = {"security.capability", "security.ima", "security.evm"}

# This runs as a process of its own, which finishes the write even if the host is killed. It starts
# only once it has all the data, and grows the file first so that a full disk leaves the old content.
_OVERWRITE = """
import os, sys
file, size = map(int, sys.argv[1:])
data, old = memoryview(sys.stdin.buffer.read()), os.fstat(file).st_size
def put(at, end):
    while at < end:
        at += os.pwrite(file, data[at:end], at)
if len(data) != size:
    sys.exit(5)
try:
    put(old, size)
    put(0, min(old, size))
    os.ftruncate(file, size)
    os.fsync(file)
except OSError as error:
    os.ftruncate(file, old)
    sys.exit(error.errno)
"""


class _Overtaken(Exception):
    """A program that takes no lock, such as an editor, changed the file after it was read."""


class _CannotSubstitute(Exception):
    """A new file could not have the old one's names, owner or attributes."""


def update(
    path: Path, change: Callable[[], bytes], staging: Sequence[Path], *, in_place: bool = False
) -> None:
    """Puts what `change` returns at a real path. `change` may read the file, and may be called again.

    A rename needs a named source. That name is made in the first `staging` folder on the same
    filesystem, where a crash leaves nothing in the user's way, and beside the file only as a last resort.
    With `in_place` an existing file is written into, so that a sandbox's mount on it stays.
    """
    for _ in range(_ATTEMPTS):
        with suppress(_Overtaken), _locked(path) as old:
            version = _version(path) if old else None
            data = change()

            def require_unchanged(version: object = version) -> None:
                if _version(path) != version:
                    raise _Overtaken

            with open_folder(path.parent, create=True) as folder:
                try:
                    if old and in_place:
                        raise _CannotSubstitute
                    _substitute(folder, path.name, old, data, staging, require_unchanged)
                except _CannotSubstitute:
                    assert old
                    _overwrite(folder, path.name, old, data, require_unchanged)
            return
    raise OSError(errno.EBUSY, "Another program keeps changing it")


@contextmanager
def _locked(path: Path) -> Iterator[BinaryIO | None]:
    """The file, if there is one. The lock is on the file itself, so no lock file can be left behind."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        try:
            file = open_regular(path)
        except FileNotFoundError:
            break
        with file, ExitStack() as stack:
            if not os.fstat(file.fileno()).st_mode & 0o222:
                raise OSError(errno.EACCES, "It is read-only")
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # Closing is not enough while a child, between fork and exec, shares the descriptor.
                stack.callback(fcntl.flock, file, fcntl.LOCK_UN)
            except BlockingIOError:
                time.sleep(0.005)
                continue
            except OSError:
                pass  # some network filesystems have no locks, which leaves the check before the write
            # The last holder of the lock may have put another file in this one's place.
            with suppress(FileNotFoundError):
                if not os.path.samestat(os.fstat(file.fileno()), os.lstat(path)):
                    continue
            yield file
            return
    else:
        raise OSError(errno.EBUSY, f"Another program has kept it locked for {_LOCK_SECONDS:g} s")
    yield None


def _version(path: Path) -> tuple[int, int, int, int] | None:
    """Tells whether the file was touched in the moment between reading and replacing it."""
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _substitute(
    folder: int,
    name: str,
    old: BinaryIO | None,
    data: bytes,
    staging: Sequence[Path],
    require_unchanged: Callable[[], None],
) -> None:
    """Makes a new file like the old one, and gives it the name in one step."""
    if old and (os.fstat(old.fileno()).st_nlink > 1 or not os.access(".", os.W_OK, dir_fd=folder)):
        raise _CannotSubstitute

    def move_in(stage: int) -> None:
        temporary = f".stockade-{secrets.token_hex(8)}"
        try:
            if unnamed:
                os.link(f"/proc/self/fd/{unnamed.fileno()}", temporary, dst_dir_fd=stage)
            else:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with open(os.open(temporary, flags, 0o666, dir_fd=stage), "wb") as named:
                    _fill(named, data, old)
            require_unchanged()
            if old or not _link_new(stage, temporary, folder, name):
                os.rename(temporary, name, src_dir_fd=stage, dst_dir_fd=folder)
        finally:
            with suppress(OSError):
                os.unlink(temporary, dir_fd=stage)

    with _open_unnamed(folder) as unnamed:
        if unnamed:
            _fill(unnamed, data, old)
            if not old and _link_new(folder, f"/proc/self/fd/{unnamed.fileno()}", folder, name):
                return
        for place in staging:
            with suppress(OSError), open_folder(place) as stage:
                return move_in(stage)
        try:
            move_in(folder)
        except OSError as error:
            # A file that is mounted into a container by itself cannot be renamed over.
            if old and error.errno == errno.EBUSY:
                raise _CannotSubstitute from None
            raise


def _link_new(stage: int, source: str, folder: int, name: str) -> bool:
    """Unlike a rename, a link cannot replace a file that somebody else has just made."""
    try:
        os.link(source, name, src_dir_fd=stage, dst_dir_fd=folder, follow_symlinks=os.path.isabs(source))
    except FileExistsError:
        raise _Overtaken from None
    except OSError:
        return False
    return True


@contextmanager
def _open_unnamed(folder: int) -> Iterator[BinaryIO | None]:
    with ExitStack() as stack:
        file = None
        if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
            with suppress(OSError):
                descriptor = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o666, dir_fd=folder)
                file = stack.enter_context(open(descriptor, "wb"))
        yield file


def _fill(file: BinaryIO, data: bytes, old: BinaryIO | None) -> None:
    if old:
        try:
            _copy_metadata(old.fileno(), file.fileno())
        except OSError:
            raise _CannotSubstitute from None
    file.write(data)
    file.flush()
    os.fsync(file)


def _copy_metadata(old: int, new: int) -> None:
    """Copies the owner, the extended attributes (which hold access control lists) and the mode."""
    status, made = os.fstat(old), os.fstat(new)
    if (made.st_uid, made.st_gid) != (status.st_uid, status.st_gid):
        os.fchown(new, status.st_uid, status.st_gid)
    wanted, inherited = _attributes(old), _attributes(new)
    for name in inherited.keys() - wanted.keys():
        os.removexattr(new, name)
    for name, value in wanted.items() - inherited.items():
        os.setxattr(new, name, value)
    # The set-user-ID and set-group-ID bits go, as they do when an ordinary user writes to a file.
    os.fchmod(new, status.st_mode & 0o1777)


def _attributes(file: int) -> dict[str, bytes]:
    if not hasattr(os, "listxattr"):
        raise OSError(errno.ENOTSUP, "This Python cannot copy extended attributes")
    try:
        return {name: os.getxattr(file, name) for name in set(os.listxattr(file)) - _CONTENT_ATTRIBUTES}
    except OSError as error:
        if error.errno == errno.ENOTSUP:
            return {}
        raise


def _overwrite(
    folder: int, name: str, old: BinaryIO, data: bytes, require_unchanged: Callable[[], None]
) -> None:
    """Writes into the file itself, which keeps its hard links, owner and attributes."""
    file = os.open(name, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
    try:
        require_unchanged()
        command = [sys.executable, "-I", "-S", "-c", _OVERWRITE, str(file), str(len(data))]
        # The process inherits the lock with `old`, so the next writer waits for it even if the host dies.
        kept = [file, old.fileno()]
        ended = subprocess.run(
            command, input=data, pass_fds=kept, cwd="/", start_new_session=True, capture_output=True
        )
    finally:
        os.close(file)
    if ended.returncode:
        code = ended.returncode if ended.returncode > 0 else errno.EINTR
        raise OSError(code, os.strerror(code))

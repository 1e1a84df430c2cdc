"""A private folder for one proxy's socket."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "stockade-net-"
_CLAIMED = "claimed"
# A socket's whole path must fit in about 100 bytes.
_LONGEST_PARENT = 60


@contextmanager
def socket_folder() -> Iterator[Path]:
    """Makes a folder that is locked while in use, and removes the unlocked ones that killed hosts left."""
    parent = Path(tempfile.gettempdir()).resolve()
    if len(os.fsencode(parent)) > _LONGEST_PARENT:
        parent = Path("/tmp").resolve()
    for other in parent.glob(f"{_PREFIX}*/{_CLAIMED}"):
        with suppress(OSError), _opened(other.parent) as descriptor:
            if os.fstat(descriptor).st_uid == os.getuid():
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(other.parent)

    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    with _opened(folder) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            (folder / _CLAIMED).touch()
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)

"""A lock that holds between threads and between processes, and that a killed holder releases."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stockade.config.paths import private_folder


@contextmanager
def locked(path: Path, *, reading: bool = False) -> Iterator[int]:
    """Holds the file, made if need be, and yields its descriptor. Readers keep out only writers."""
    flags = os.O_CREAT | (os.O_RDONLY if reading else os.O_RDWR)
    try:
        descriptor = os.open(path, flags, 0o600)
    except FileNotFoundError:
        private_folder(path.parent)
        descriptor = os.open(path, flags, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH if reading else fcntl.LOCK_EX)
        try:
            yield descriptor
        finally:
            # Closing is not enough while a child, between fork and exec, shares the descriptor.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
    finally:
        os.close(descriptor)

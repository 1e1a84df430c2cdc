"""Keeps two processes, or two workbenches, from writing to one session."""

import fcntl
import os
import weakref
from contextlib import suppress
from pathlib import Path

from stockade.base.errors import StockadeError, write_remedy
from stockade.config.paths import private_folder


class SessionClaim:
    """A lock on a file that is named after the session. The kernel releases it if its holder is killed."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._release: weakref.finalize[..., SessionClaim] | None = None

    @property
    def held(self) -> bool:
        return bool(self._release and self._release.alive)

    def take(self) -> bool:
        """Gives False if somebody else holds the claim."""
        while not self.held:
            try:
                private_folder(self._file.parent)
                descriptor = os.open(self._file, os.O_CREAT | os.O_RDWR, 0o600)
            except OSError as error:
                raise StockadeError(
                    f"Cannot write {self._file}: {error.strerror}. {write_remedy(error)}"
                ) from None
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(descriptor)
                return False
            if os.fstat(descriptor).st_nlink:
                self._release = weakref.finalize(self, _unlock, self._file, descriptor)
            else:
                # The last holder removed this file after it was opened here, so the lock means nothing.
                os.close(descriptor)
        return True

    def release(self) -> None:
        if self._release:
            self._release()


def _unlock(file: Path, descriptor: int) -> None:
    with suppress(OSError):
        file.unlink()
    os.close(descriptor)

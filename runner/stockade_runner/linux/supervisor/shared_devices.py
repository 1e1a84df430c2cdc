"""Gives shared memory, pseudo-terminals and file watches to a launch that has no mounts of its own.

Landlock cannot grant /dev/shm or /dev/pts without showing other programs' memory and the user's terminals.
So the keeper opens the launch's own for it. Any other call goes on to the kernel, where Landlock judges it.
"""

import errno
import fcntl
import os
import stat
from collections.abc import Callable
from contextlib import suppress

from . import kernel
from .calls import Handler, SystemCall, failure
from .lookup import Lookup, where

OPEN_PEER = 0x5441  # TIOCGPTPEER opens the other end of a pseudo-terminal.
# This gives the indexes of each call's paths.
PATHS = {"open": (0,), "openat": (1,), "unlink": (0,), "unlinkat": (1,), "link": (0, 1), "linkat": (1, 3)}
_SHARED_MEMORY = b"/dev/shm/"
_MULTIPLEXER = os.makedev(5, 2)
_DO_NOT_FOLLOW = 0x2000000
_OPEN_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC


class SharedDevices:
    """The keeper's handlers for /dev/shm, which it keeps in `folder`, pseudo-terminals and inotify."""

    def __init__(self, folder: str, calls: dict[int, str], is_readable: Callable[[str], bool]) -> None:
        with suppress(FileExistsError):
            os.mkdir(folder, 0o700)
        self._folder, self._calls, self._is_readable = os.open(folder, os.O_PATH), calls, is_readable

    def passes(self, call: SystemCall) -> bool:
        """Returns whether the call is on a file elsewhere, and so needs no handler."""
        if (indexes := PATHS.get(self._calls[call.number])) is None:
            return False
        try:
            return call.memory(indexes[0], len(_SHARED_MEMORY), exact=False) != _SHARED_MEMORY
        except OSError:
            return True

    def handlers(self) -> dict[str, Handler]:
        return {
            **dict.fromkeys(PATHS, self._use_memory),
            "ioctl": _open_peer,
            "inotify_add_watch": self._watch,
        }

    def _watch(self, call: SystemCall) -> int:
        """Landlock does not judge watches, and one on a folder outside would report the names in it."""
        mask = call.integer(2)
        with Lookup(call) as lookup:
            handle = lookup.file(call.text(1), follow=not mask & _DO_NOT_FOLLOW)
            if not self._is_readable(where(handle)):
                raise failure(errno.EACCES)
            watches = lookup.hold(call.descriptor(0))
            return kernel.call(
                "inotify_add_watch", watches, f"/proc/self/fd/{handle}", mask & ~_DO_NOT_FOLLOW
            )

    def _use_memory(self, call: SystemCall) -> int | None:
        kind, folder = self._calls[call.number], self._folder
        names = [call.text(index).removeprefix(_SHARED_MEMORY.decode()) for index in PATHS[kind]]
        if any("/" in name or name in ("", ".", "..") for name in names):
            raise failure(errno.EACCES)
        if kind.startswith("unlink"):
            os.unlink(names[0], dir_fd=folder)
            return None
        if kind.startswith("link"):
            os.link(*names, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
            return None
        flags = call.integer(PATHS[kind][0] + 1)
        descriptor = os.open(names[0], flags & _OPEN_FLAGS | os.O_NOFOLLOW, 0o600, dir_fd=folder)
        return _handed_over(call, descriptor, flags)


def _open_peer(call: SystemCall) -> int:
    """Opens the terminal whose controlling end the caller holds. Only one that it created can be that."""
    master = call.descriptor(0)
    try:
        status = os.fstat(master)
        if not stat.S_ISCHR(status.st_mode) or status.st_rdev != _MULTIPLEXER:
            raise failure(errno.ENOTTY)
        return _handed_over(call, fcntl.ioctl(master, OPEN_PEER, os.O_RDWR | os.O_NOCTTY), call.integer(2))
    finally:
        os.close(master)


def _handed_over(call: SystemCall, descriptor: int, flags: int) -> int:
    try:
        return call.give(descriptor, flags)
    finally:
        os.close(descriptor)

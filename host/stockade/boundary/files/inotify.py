"""Hears from the kernel which entries of a folder have changed."""

import ctypes
import errno
import os
import struct
import sys
import weakref
from contextlib import suppress

_ATTRIB, _CLOSE_WRITE, _MOVED, _CREATE, _DELETE = 0x4, 0x8, 0xC0, 0x100, 0x200
_OVERFLOW, _WATCH_ENDED, _ONLY_REAL_FOLDERS = 0x4000, 0x8000, 0x3000000
_EVENT = struct.Struct("iIII")
# Another machine can change these filesystems without this kernel knowing: NFS, SMB, CIFS, SMB2, 9p, FUSE,
# Ceph and VirtualBox's shared folders.
_REMOTE = {0x6969, 0x517B, 0xFF534D42, 0xFE534D42, 0x01021997, 0x65735546, 0x00C36400, 0x786F4256}
_libc = ctypes.CDLL(None, use_errno=True)


class Inotify:
    """A set of watched folders. `hears_all` turns False for good once a folder could not be watched."""

    def __init__(self) -> None:
        self.descriptor = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if sys.platform == "linux" else -1
        self.hears_all = self.descriptor >= 0
        self._folders: dict[int, set[str]] = {}
        self._close = weakref.finalize(self, os.close, self.descriptor) if self.hears_all else None

    def close(self) -> None:
        """A user may have only 128 of these by default, so one should not wait for the garbage collector."""
        self.descriptor, self.hears_all = -1, False
        if self._close:
            self._close()

    def watch(self, folder: str) -> None:
        if self.descriptor < 0:
            return
        name, kind = os.fsencode(folder), ctypes.create_string_buffer(256)
        mask = _ATTRIB | _CLOSE_WRITE | _MOVED | _CREATE | _DELETE | _ONLY_REAL_FOLDERS
        if (number := _libc.inotify_add_watch(self.descriptor, name, mask)) < 0:
            self.hears_all &= ctypes.get_errno() not in (errno.ENOSPC, errno.ENOMEM)
            return
        # A folder that was moved keeps its watch, and is now known by both names.
        self._folders.setdefault(number, set()).add(folder)
        if _libc.statfs(name, kind) == 0 and struct.unpack_from("I", kind)[0] in _REMOTE:
            self.hears_all = False

    def changes(self) -> dict[tuple[str, str], bool] | None:
        """Each folder and name that changed since the last call, and whether the entry came or went.

        Returns None if some changes were missed. It never waits.
        """
        found: dict[tuple[str, str], bool] = {}
        whole = self.hears_all
        with suppress(BlockingIOError):
            while self.descriptor >= 0:
                data, at = os.read(self.descriptor, 1 << 20), 0
                while at < len(data):
                    number, mask, _, size = _EVENT.unpack_from(data, at)
                    at += _EVENT.size + size
                    whole &= not mask & _OVERFLOW
                    if mask & _WATCH_ENDED:
                        self._folders.pop(number, None)
                    elif name := os.fsdecode(data[at - size : at].rstrip(b"\0")):
                        for folder in self._folders.get(number, ()):
                            moved = bool(mask & (_MOVED | _CREATE | _DELETE))
                            found[folder, name] = found.get((folder, name), False) or moved
                if len(data) < 1 << 16:
                    break
        return found if whole else None

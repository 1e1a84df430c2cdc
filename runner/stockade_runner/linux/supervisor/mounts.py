"""Builds the root folder that a launch sees, in a mount namespace of its own.

Processes of an earlier launch may be replacing paths with symlinks while this runs. Every mount is therefore
made from one open handle to another, and never by path.
"""

import os
import stat
import struct
from contextlib import suppress

from . import kernel

SPARES = "/run/stockade/.spares"

# These bits mean the same to mount(2) and to mount_setattr(2).
_READ_ONLY, _NO_SETUID, _NO_DEVICES = 1, 2, 4
_RECURSIVE = 0x8000
_CLONE = 1
_BOTH_HANDLES = 0x44
_BINDS = {"read": _READ_ONLY | _NO_DEVICES, "write": _NO_DEVICES, "device": _READ_ONLY}
_FRESH = {
    "folder": ("tmpfs", "mode=755"),
    "hidden": ("tmpfs", "mode=111"),
    "closed": ("tmpfs", "mode=0"),
    "memory": ("tmpfs", "mode=1777,size="),
    "terminals": ("devpts", "newinstance,ptmxmode=0666,mode=620"),
}


class Root:
    """A launch's root folder, assembled from mounts in a staging folder before bubblewrap enters it."""

    def __init__(self, stage: str) -> None:
        kernel.call("mount", "tmpfs", stage, "tmpfs", _NO_SETUID | _NO_DEVICES, "mode=700")
        self.path, self._blank = f"{stage}/root", f"{stage}/blank"
        os.mkdir(self.path)
        os.close(os.open(self._blank, os.O_CREAT, 0))
        self._scaffolds: list[int] = []
        # For each mount, this says whether it belongs to the sandbox. A missing mount point is created only
        # in those that do, so that no placeholder ever appears in the user's folders.
        self._own: dict[str, bool] = {}

    def build(self, mounts: list[tuple[str, str, str]], pins: list[str]) -> None:
        """Makes the mounts in order, parents first."""
        for kind, target, source in mounts:
            if kind == "link":
                self._link(target, source)
            elif kind == "place":
                os.close(self._point(target, folder=True))
            elif kind in _FRESH:
                self._fresh(kind, target, source)
            elif kind == "blank":
                with suppress(FileNotFoundError):
                    self._bind(self._blank, target, _BINDS["read"])
            else:
                self._bind(source, target, _BINDS["write" if kind == "temporary" else kind])
            if kind not in ("link", "place"):
                self._own[target] = kind in _FRESH or kind == "temporary"
        self._add_spares()
        # The folders that only hold mount points become read-only last, once nothing more is created in them.
        for scaffold in self._scaffolds:
            _restrict(scaffold, _READ_ONLY, 0)
        Covers(self.path).pin(pins)

    def _add_spares(self) -> None:
        """Makes the folder that `Covers` works in. The launch can neither enter it nor change its mode."""
        self._fresh("closed", SPARES, "")
        os.mkdir(f"{self.path}{SPARES}/view")
        os.mkdir(f"{self.path}{SPARES}/hidden", 0o111)
        os.mknod(f"{self.path}{SPARES}/blank", 0)

    def _fresh(self, kind: str, target: str, option: str) -> None:
        system, options = _FRESH[kind]
        point = self._point(target, folder=True)
        kernel.call("mount", system, f"/proc/self/fd/{point}", system, _NO_SETUID, options + option)
        os.close(point)
        if kind in ("folder", "hidden", "closed"):
            self._scaffolds.append(kernel.locate(self.path + target))

    def _bind(self, source: str, target: str, restrictions: int) -> None:
        copy = clone(source, restrictions)
        _attach(copy, self._point(target, folder=stat.S_ISDIR(os.fstat(copy).st_mode)))

    def _link(self, target: str, text: str) -> None:
        parent = self._point(os.path.dirname(target), folder=True)
        with suppress(FileExistsError):
            os.symlink(text, os.path.basename(target), dir_fd=parent)
        os.close(parent)

    def _point(self, target: str, *, folder: bool) -> int:
        """Returns a handle on a mount point, and creates it if it is missing from one of the sandbox's own
        mounts.
        """
        try:
            return kernel.locate(self.path + target)
        except FileNotFoundError:
            above = os.path.dirname(target)
            while above not in self._own:
                above = os.path.dirname(above)
            if not self._own[above]:
                raise
        parent = self._point(os.path.dirname(target), folder=True)
        with suppress(FileExistsError):
            if folder:
                os.mkdir(os.path.basename(target), 0o755, dir_fd=parent)
            else:
                os.mknod(os.path.basename(target), dir_fd=parent)
        os.close(parent)
        return kernel.locate(self.path + target)


class Covers:
    """Adds protection to a root folder that is already built, and may be in use."""

    def __init__(self, root: str = "") -> None:
        self._root = root

    def cover(self, kind: str, target: str, stand_in: int | None) -> None:
        """Hides a path, freezes it or shows a stand-in there, unless an earlier mount still does so."""
        point = kernel.locate(self._root + target)
        found, read_only = os.fstat(point), os.fstatvfs(point).f_flag & os.ST_RDONLY
        if stand_in is not None:
            if not os.path.samestat(found, os.fstat(stand_in)):
                return _attach(stand_in, point)
        elif kind == "read":
            if not read_only:
                return _attach(clone(self._root + target), point)
        elif not (read_only and _is_empty_cover(point)):
            return _attach(self._spare(point), point)
        os.close(point)

    def pin(self, pins: list[str]) -> None:
        """Stops the launch from renaming or removing these paths.

        The kernel refuses both for a path that is a mount point anywhere in the namespace. Each path is
        mounted on in a second view of its folder, which the launch cannot reach. Unlike a mount in the
        launch's own view, this works for symlinks, and still lets a file be renamed out of a pinned folder.
        """
        folders: dict[str, list[str]] = {}
        for pin in pins:
            folders.setdefault(os.path.dirname(pin), []).append(os.path.basename(pin))
        view = f"{self._root}{SPARES}/view"
        for folder, names in folders.items():
            with suppress(FileNotFoundError, NotADirectoryError):
                # Each view is mounted on top of the last, whose pins still count.
                _attach(clone(self._root + folder), kernel.locate(view))
                for name in names:
                    with suppress(FileNotFoundError):
                        point = kernel.locate(f"{view}/{name}")
                        _attach(self._spare(point), point)

    def _spare(self, point: int) -> int:
        """Returns a new mount of an empty, unreadable file or folder that fits this mount point."""
        return clone(f"{self._root}{SPARES}/{'hidden' if stat.S_ISDIR(os.fstat(point).st_mode) else 'blank'}")


def clone(source: str, restrictions: int = _BINDS["read"]) -> int:
    """Returns a copy of the mounts at a path, which is not attached anywhere yet."""
    handle = kernel.locate(source)
    try:
        if stat.S_ISLNK(os.fstat(handle).st_mode):
            raise OSError(f"{source} changed while the sandbox was starting")
        copy = kernel.call("open_tree", handle, "", _CLONE | _RECURSIVE | kernel.AT_EMPTY_PATH)
    finally:
        os.close(handle)
    # The copy is restricted before it is attached, so it is never in the tree with more rights than it should
    # have.
    _restrict(copy, restrictions | _NO_SETUID, _RECURSIVE)
    return copy


def _attach(copy: int, point: int) -> None:
    """Mounts a copy on a mount point, and closes both handles."""
    try:
        kernel.call("move_mount", copy, "", point, "", _BOTH_HANDLES)
    finally:
        os.close(copy)
        os.close(point)


def _is_empty_cover(handle: int) -> bool:
    found = os.fstat(handle)
    if stat.S_ISDIR(found.st_mode):
        return not found.st_mode & 0o666 and not os.fstatvfs(handle).f_blocks - os.fstatvfs(handle).f_bfree
    return not found.st_mode & 0o777 and not found.st_size


def _restrict(mount: int, restrictions: int, flags: int) -> None:
    attributes = struct.pack("QQQQ", restrictions, 0, 0, 0)
    kernel.call("mount_setattr", mount, "", flags | kernel.AT_EMPTY_PATH, attributes, len(attributes))

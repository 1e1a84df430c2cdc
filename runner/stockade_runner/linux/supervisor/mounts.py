"""Builds the root folder that a launch sees, in a mount namespace of its own.

Processes of an earlier launch may be replacing paths with symlinks while this runs. Every mount is therefore
made from one open handle to another, and never by path.
"""

import os
import stat
import struct
from contextlib import suppress

from . import kernel

PINS = "/run/stockade/.pins"

# These bits mean the same to mount(2) and to mount_setattr(2).
_READ_ONLY, _NO_SETUID, _NO_DEVICES = 1, 2, 4
_RECURSIVE = 0x8000
_CLONE = 1
_BOTH_HANDLES = 0x44
_BINDS = {"read": _READ_ONLY | _NO_DEVICES, "write": _NO_DEVICES, "device": _READ_ONLY}
_FRESH = {
    "folder": ("tmpfs", "mode=755"),
    "hidden": ("tmpfs", "mode=111"),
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
        if pins:
            self._pin(pins)
        # The folders that only hold mount points become read-only last, once nothing more is created in them.
        for scaffold in self._scaffolds:
            _restrict(scaffold, _READ_ONLY, 0)

    def _pin(self, pins: list[str]) -> None:
        """Stops the launch from renaming or removing these paths.

        The kernel refuses both for a path that is a mount point anywhere in the namespace. Each path is
        mounted on in a second view of its folder, which is then hidden. Unlike a mount in the launch's own
        view, this works for symlinks, and still lets a file be renamed out of a pinned folder.
        """
        for index, pin in enumerate(pins):
            parent, name = os.path.split(pin)
            with suppress(FileNotFoundError):
                self._bind(parent, f"{PINS}/{index}", _BINDS["read"])
                self._own[f"{PINS}/{index}"] = False
                self._bind(pin, f"{PINS}/{index}/{name}", _BINDS["read"], links=True)
        self._fresh("hidden", PINS, "")

    def _fresh(self, kind: str, target: str, option: str) -> None:
        system, options = _FRESH[kind]
        point = self._point(target, folder=True)
        kernel.call("mount", system, f"/proc/self/fd/{point}", system, _NO_SETUID, options + option)
        os.close(point)
        if kind in ("folder", "hidden"):
            self._scaffolds.append(kernel.locate(self.path + target))

    def _bind(self, source: str, target: str, restrictions: int, *, links: bool = False) -> None:
        handle = kernel.locate(source)
        mode = os.fstat(handle).st_mode
        if stat.S_ISLNK(mode) and not links:
            raise OSError(f"{source} changed while the sandbox was starting")
        copy = kernel.call("open_tree", handle, "", _CLONE | _RECURSIVE | kernel.AT_EMPTY_PATH)
        # The copy is restricted before it is attached, so it is never in the tree with more rights than it
        # should have.
        _restrict(copy, restrictions | _NO_SETUID, _RECURSIVE)
        point = self._point(target, folder=stat.S_ISDIR(mode))
        kernel.call("move_mount", copy, "", point, "", _BOTH_HANDLES)
        for descriptor in (handle, copy, point):
            os.close(descriptor)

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


def _restrict(mount: int, restrictions: int, flags: int) -> None:
    attributes = struct.pack("QQQQ", restrictions, 0, 0, 0)
    kernel.call("mount_setattr", mount, "", flags | kernel.AT_EMPTY_PATH, attributes, len(attributes))

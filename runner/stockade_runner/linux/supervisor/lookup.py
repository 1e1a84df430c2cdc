"""Resolves a path as the caller of a suspended system call sees it, one component at a time.

The keeper cannot simply open the path, because the kernel would resolve an absolute symlink, `..` and
/proc/self for the keeper and not for the caller.
"""

import errno
import os
import stat
from contextlib import ExitStack, suppress

from . import kernel
from .calls import SystemCall, failure

_MAX_LINKS = 40
_DELETED = " (deleted)"


def where(handle: int) -> str:
    """Returns the path of an open file as the launch sees it, or its last path if it has been deleted."""
    path = os.readlink(f"/proc/self/fd/{handle}")
    if path.endswith(_DELETED):
        with suppress(OSError):
            if os.path.samestat(os.lstat(path), os.fstat(handle)):
                return path  # The suffix is part of its real name.
    return path.removesuffix(_DELETED)


class Lookup(ExitStack):
    """Resolves the paths of one call. The handles that it returns stay open until its `with` block ends."""

    def __init__(self, call: SystemCall) -> None:
        super().__init__()
        self.call = call
        status = kernel.read(f"/proc/{call.thread}/status")

        def last(name: bytes) -> str:
            return status.rpartition(b"\n%s:" % name)[2].partition(b"\n")[0].split()[-1].decode()

        self.umask, self.filters = int(last(b"Umask"), 8), int(last(b"Seccomp_filters"))
        # These ids are the ones that the caller has in its own process namespace.
        self.process, self._thread = last(b"NStgid"), last(b"NSpid")

    def hold(self, handle: int) -> int:
        self.callback(os.close, handle)
        return handle

    def file(self, path: str, folder: int = kernel.AT_FDCWD, *, follow: bool = True) -> int:
        """Returns a handle on an existing file. An empty path means `folder` itself."""
        found = self.walk(path, folder, follow=follow)[2] if path else self._start(folder)
        if found is None:
            raise failure(errno.ENOENT)
        return found

    def entry(self, path: str, folder: int) -> tuple[int, str, int | None]:
        """Like `walk`, for calls such as `unlink`, which act on a symlink and never on its target."""
        parent, name, found = self.walk(path.rstrip("/") or path, folder, follow=False)
        if path.endswith("/") and found is not None and not stat.S_ISDIR(os.fstat(found).st_mode):
            raise failure(errno.ENOTDIR)
        return parent, name, found

    def walk(self, path: str, folder: int, *, follow: bool) -> tuple[int, str, int | None]:
        """Returns a handle on the parent folder, the last name, and a handle on the file if it exists."""
        if not path:
            raise failure(errno.ENOENT)
        root = self.hold(os.open(f"/proc/{self.call.thread}/root", os.O_PATH))
        at = os.dup(root if path.startswith("/") else self._start(folder))
        names, links = _names(path), 0
        try:
            if len(names) > 2 and ".." not in names:
                # Most paths contain no symlink, and their parent folder can be opened in a single call.
                with suppress(OSError):
                    parent = kernel.locate("/".join(names[:0:-1]) + "/.", at)
                    os.close(at)
                    at, names = parent, names[:1]
            while True:
                name = names.pop()
                try:
                    step = "." if name == ".." and where(at) == "/" else name
                    found = os.open(step, os.O_PATH | os.O_NOFOLLOW, dir_fd=at)
                except FileNotFoundError:
                    if names:
                        raise
                    return self.hold(os.dup(at)), name, None
                if (names or follow) and stat.S_ISLNK(os.fstat(found).st_mode):
                    os.close(found)
                    if (links := links + 1) > _MAX_LINKS:
                        raise failure(errno.ELOOP)
                    if (text := self._link_text(at, name)) is None:
                        found = os.open(name, os.O_PATH, dir_fd=at)
                    else:
                        names += _names(text)
                        found = os.dup(root if text.startswith("/") else at)
                if not names:
                    return self.hold(os.dup(at)), name, self.hold(found)
                os.close(at)
                at = found
        finally:
            os.close(at)

    def _link_text(self, folder: int, name: str) -> str | None:
        """Returns the target of a symlink, as the caller would read it.

        Returns None for a link in /proc/PID, which leads straight to an open file whatever its text says.
        """
        parts = where(folder).split("/")
        if parts == ["", "proc"] and name in ("self", "thread-self"):
            return self.process if name == "self" else f"{self.process}/task/{self._thread}"
        if parts[1:2] == ["proc"] and len(parts) > 2 and parts[2].isdigit():
            if parts[2] != self.process:
                raise failure(errno.EACCES)
            return None
        return os.readlink(name, dir_fd=folder)

    def _start(self, folder: int) -> int:
        name = "cwd" if folder == kernel.AT_FDCWD else f"fd/{folder}"
        try:
            return self.hold(os.open(f"/proc/{self.call.thread}/{name}", os.O_PATH))
        except FileNotFoundError:
            raise failure(errno.EBADF) from None


def _names(path: str) -> list[str]:
    """Splits a path into its components, last first. A final slash becomes `.`, which requires a folder."""
    return ["."] * path.endswith("/") + [name for name in reversed(path.split("/")) if name]

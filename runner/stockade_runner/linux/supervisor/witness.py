"""Notes which paths a launch reaches for, so that the host can say what was refused and what would help.

Nothing here enforces anything. Each call goes on as it would have, so a launch that races this code or hides
a path behind a link can only keep that path out of the notes.

A note is "KIND PATH", ended by a NUL. The kinds are look, read, write and run.
"""

import ctypes
import os
from contextlib import suppress

from . import kernel
from .calls import SystemCall
from .plan import LaunchPlan

# For each call: its kind, and the arguments that hold the folder and the path. The next argument
# says whether an open is a read or a write, and whether an access is a look or asks about writing.
_Form = tuple[bytes, int | None, int]
WRITES: dict[str, _Form] = {
    "open": (b"open", None, 0),
    "openat": (b"open", 0, 1),
    **dict.fromkeys(("creat", "mkdir", "unlink", "rmdir", "truncate"), (b"write", None, 0)),
    **dict.fromkeys(("mkdirat", "unlinkat"), (b"write", 0, 1)),
    **dict.fromkeys(("rename", "link", "symlink"), (b"write", None, 1)),
    **dict.fromkeys(("renameat", "renameat2", "linkat"), (b"write", 2, 3)),
    "symlinkat": (b"write", 1, 2),
    "access": (b"access", None, 0),
    **dict.fromkeys(("faccessat", "faccessat2"), (b"access", 0, 1)),
}
OTHERS: dict[str, _Form] = {
    "execve": (b"run", None, 0),
    **dict.fromkeys(("stat", "lstat", "chdir"), (b"look", None, 0)),
    **dict.fromkeys(("newfstatat", "statx"), (b"look", 0, 1)),
}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_MAX_BYTES = 4 << 20
_PATH_MAX = 4096


class Witness:
    """The keeper's notes for one launch."""

    def __init__(self, plan: LaunchPlan, file: str) -> None:
        forms = WRITES | OTHERS
        self._forms = {number: forms[name] for number, name in plan.calls.items() if name in forms}
        self._only_watched, self._once = frozenset(plan.only_watched), plan.notes_once
        self._unread, self._unwritten = (
            tuple(os.fsencode(path).rstrip(b"/") + b"/" for path in paths)
            for paths in (plan.unnoted_reads, plan.unnoted_writes)
        )
        self._file, self._size = os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CLOEXEC), 0
        self._noted: set[bytes] = set()
        self._buffer = ctypes.create_string_buffer(_PATH_MAX + 1)
        self._local = (ctypes.c_size_t * 2)(ctypes.addressof(self._buffer), _PATH_MAX)
        self._remote = (ctypes.c_size_t * 2)(0, _PATH_MAX)
        # Until both of its seccomp filters are on, the first process is still running the runner's own code.
        self._confined: int | None = int(kernel.fields("/proc/self/status")[b"Seccomp_filters"]) + 2

    def see(self, call: SystemCall) -> bool:
        """Notes the call's path. Returns True if the call was suspended for this alone."""
        if form := self._forms.get(call.number):
            with suppress(OSError, OverflowError):
                self._see(call, *form)
        return call.number in self._only_watched

    def _see(self, call: SystemCall, kind: bytes, folder: int | None, index: int) -> None:
        if self._confined is not None:
            if int(kernel.fields(f"/proc/{call.thread}/status")[b"Seccomp_filters"]) < self._confined:
                return
            self._confined = None
        self._remote[0] = call.args[index]
        if kernel.libc.process_vm_readv(call.thread, self._local, 1, self._remote, 1, 0) <= 0:
            return
        if not (path := self._buffer.value):
            return
        if kind == b"open":
            kind = b"write" if call.args[index + 1] & _WRITING else b"read"
        elif kind == b"access":
            kind = b"write" if call.args[index + 1] & os.W_OK else b"look"
        if not path.startswith(b"/"):
            start = kernel.AT_FDCWD if folder is None else call.integer(folder)
            name = b"cwd" if start == kernel.AT_FDCWD else b"fd/%d" % start
            path = os.readlink(b"/proc/%d/%s" % (call.thread, name)) + b"/" + path
        path = os.path.normpath(path)
        unnoted = self._unwritten if kind == b"write" else self._unread
        if (kind == b"run" and self._once) or not (path + b"/").startswith(unnoted):
            self._note(b"%s %s\0" % (kind, path))

    def _note(self, note: bytes) -> None:
        """With notes that are made once, a full file keeps the first ones. Otherwise it starts again."""
        if self._once:
            if note in self._noted or self._size > _MAX_BYTES:
                return
            self._noted.add(note)
            note += b"full \0" * (self._size + len(note) > _MAX_BYTES)
        elif self._size > _MAX_BYTES:
            os.ftruncate(self._file, 0)
            self._size = 0
        self._size += os.write(self._file, note)

"""Tells the host's referee which files a launch writes, and refers to it git's changes to protected files.

Nothing here enforces anything: the mounts do that. A call that is not referred goes on to the kernel as it
is, so a launch that races this code or lies to it can only lose an exception, never gain one. For the same
reason the referee trusts nothing that it is sent.

The referee is a folder. Its `journal` gets a record "TIME KIND PATH", ended by a NUL, before each write. Its
`socket` takes one request for each connection, "VERB\\0PATH\\0DATA", and answers with an error number.
"""

import _thread
import ctypes
import errno
import os
import socket
import stat
import time
from collections.abc import Callable
from contextlib import suppress

from . import kernel
from .calls import Handler, SystemCall, failure
from .lookup import Lookup

# For each call: what it does, and the arguments that hold the folder and the path of the entry that changes.
CALLS: dict[str, tuple[str, int | None, int]] = {
    "open": ("open", None, 0),
    "openat": ("open", 0, 1),
    "creat": ("write", None, 0),
    "link": ("write", None, 1),
    "linkat": ("write", 2, 3),
    "symlink": ("symlink", None, 1),
    "symlinkat": ("symlink", 1, 2),
    "rename": ("rename", None, 1),
    "renameat": ("rename", 2, 3),
    "renameat2": ("rename", 2, 3),
    "unlink": ("unlink", None, 0),
    "unlinkat": ("unlink", 0, 1),
    "mkdir": ("mkdir", None, 0),
    "mkdirat": ("mkdir", 0, 1),
}
_MAX_BYTES = 64 << 20
# The host believes a record for one second. One that took this long to deliver is made again, a few times.
_STALE_NS, _RECORD_ATTEMPTS = 250_000_000, 4
# Installing dependencies makes most of all writes, and nothing in these folders is protected.
_DEPENDENCIES = (b"/node_modules/", b"/site-packages/")


class Referrals:
    """The keeper's side of the referee, for one launch."""

    def __init__(
        self,
        calls: dict[int, str],
        rules: dict[str, str],
        dial: Callable[[], socket.socket],
        journal: str | None,
    ) -> None:
        """`rules` gives "write", "read" or "hidden" for the shared paths, and may be replaced later.

        With no `journal`, each record is sent as a request.
        """
        self._forms = {number: CALLS[name] for number, name in calls.items() if name in CALLS}
        self.rules, self._dial = rules, dial
        self._journal = os.open(journal, os.O_WRONLY | os.O_APPEND) if journal else None
        self._buffer = ctypes.create_string_buffer(4096)
        self._local = (ctypes.c_size_t * 2)(ctypes.addressof(self._buffer), 4096)
        # Git changes a file by removing it and making it again. The protected file stays where it is
        # meanwhile. This holds, for each thread of git, the path and the draft of its new content, if any.
        self._pending: dict[int, tuple[str, int | None]] = {}
        self._finishing = _thread.allocate_lock()

    def handlers(self) -> dict[str, Handler]:
        return dict.fromkeys(CALLS, self._handle)

    def passes(self, call: SystemCall) -> bool:
        """Returns True if the call can go on at once. Most can, which spares starting a thread for each."""
        form = self._forms.get(call.number)
        if form is None or self._pending or self._journal is None:
            return False
        remote = (ctypes.c_size_t * 2)(call.args[form[2]], 4096)
        if kernel.libc.process_vm_readv(call.thread, self._local, 1, remote, 1, 0) <= 0:
            return False
        named = self._buffer.value
        if _DEPENDENCIES[0] in named or _DEPENDENCIES[1] in named:
            return True
        try:
            path = _absolute(call, form[1], os.fsdecode(named))
            if (access := self._access(path)) == "write":
                self._record(form[0], path)
        except OSError:
            return True
        return access != "read"

    def _finish(self, thread: int) -> None:
        """Hands the referee the change that this thread has begun, and those of threads that have ended."""
        with self._finishing:
            for owner in [each for each in self._pending if each == thread or not _is_git(each)]:
                path, draft = self._pending[owner]
                with suppress(OSError):
                    if draft is None:
                        self._ask("remove", path)
                    else:
                        status = os.fstat(draft)
                        facts = b"%d %d\0" % (status.st_mode, status.st_mtime_ns)
                        self._ask("put", path, facts + _content(draft))
                del self._pending[owner]
                if draft is not None:
                    os.close(draft)

    def _handle(self, call: SystemCall) -> bool | int | None:
        action, folder, index = self._forms[call.number]
        try:
            path = _absolute(call, folder, call.text(index))
        except OSError:
            return True
        creates = action == "open" and call.integer(index + 1) & os.O_CREAT
        if creates and self._pending.get(call.thread) == (path, None):
            return self._draft(call, path, index)
        self._finish(call.thread)
        if action == "open" and not call.integer(index + 1) & os.O_ACCMODE:
            return True
        access = self._access(path)
        if access == "write":
            self._record(action, path)
        if access != "read":
            return True
        kernel.drop_thread_capabilities()
        if action == "rename":
            self._replace(call, path, folder)
            return None
        if not _is_git(call.thread) or os.path.lexists(path) != (action == "unlink"):
            return True
        if action == "mkdir":
            self._ask("mkdir", path)
        elif action == "symlink":
            self._ask("symlink", path, os.fsencode(call.text(0)))
        elif action == "unlink":
            self._ask("may-change", path)
            self._pending[call.thread] = path, None
        elif creates:
            self._ask("may-change", path)
            return self._draft(call, path, index)
        else:
            return True
        return None

    def _draft(self, call: SystemCall, path: str, index: int) -> int:
        """Gives git a file in memory to write, in place of the protected one."""
        draft = kernel.memory_file("draft")
        os.fchmod(draft, call.args[index + 2] & 0o755 | 0o600)
        self._pending[call.thread] = path, draft
        return call.give(draft, call.integer(index + 1))

    def _replace(self, call: SystemCall, path: str, folder: int | None) -> None:
        """Stands in for a rename onto a protected file, which is how git saves its config."""
        with Lookup(call) as lookup:
            start, named = (kernel.AT_FDCWD, 0) if folder is None else (call.integer(0), 1)
            parent, name, source = lookup.entry(call.text(named), start)
            if source is None or not stat.S_ISREG(os.fstat(source).st_mode) or kernel.is_in_proc(source):
                raise failure(errno.EBUSY)
            self._ask("replace", path, _content(source))
            os.unlink(name, dir_fd=parent)

    def _access(self, path: str) -> str | None:
        while path and path not in self.rules:
            path = path.rpartition("/")[0]
        return self.rules.get(path)

    def _record(self, action: str, path: str) -> None:
        if action in ("unlink", "mkdir") or "/node_modules/" in path:
            return
        for _ in range(_RECORD_ATTEMPTS):
            record = b"%d %s %s\0" % (now := time.time_ns(), action.encode(), os.fsencode(path))
            if self._journal is None:
                self._ask("journal", "", record)
            else:
                os.write(self._journal, record)
            if time.time_ns() - now < _STALE_NS:
                return

    def _ask(self, verb: str, path: str, data: bytes = b"") -> None:
        with self._dial() as referee:
            referee.sendall(b"\0".join((verb.encode(), os.fsencode(path), data)))
            referee.shutdown(socket.SHUT_WR)
            if number := int(referee.recv(16) or errno.EROFS):
                raise failure(number)


def _absolute(call: SystemCall, folder: int | None, path: str) -> str:
    if not path.startswith("/"):
        start = kernel.AT_FDCWD if folder is None else call.integer(folder)
        name = "cwd" if start == kernel.AT_FDCWD else f"fd/{start}"
        path = f"{os.readlink(f'/proc/{call.thread}/{name}')}/{path}"
    return os.path.normpath(path)


def _is_git(thread: int) -> bool:
    """Only git expects a removed file to be made again. Any process can take this name, and gains nothing."""
    try:
        return kernel.read(f"/proc/{thread}/comm") == b"git\n"
    except OSError:
        return False


def _content(handle: int) -> bytes:
    with open(f"/proc/self/fd/{handle}", "rb") as file:
        if len(data := file.read(_MAX_BYTES + 1)) > _MAX_BYTES:
            raise failure(errno.EFBIG)
    return data

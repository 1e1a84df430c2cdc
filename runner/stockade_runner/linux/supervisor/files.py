"""Opens and changes files for a launch whose shared folders are protected by name.

A mount or a Landlock rule protects only the file that existed when the launch started, so it would miss a
`.env` that is saved later. For such a launch, the keeper makes each call on files itself. It resolves the
path to a handle, judges the name that the file has at that moment, and then acts on the same handle.

For a path outside the shared folders, the keeper's thread first gives up every right that the launch lacks,
and leaves the decision to the kernel.
"""

import _thread
import errno
import os
import stat
from collections.abc import Callable

from . import kernel, metadata
from .calls import Handler, SystemCall, failure
from .lookup import Lookup, where
from .plan import LaunchPlan

# The tables below rewrite each call as its most general form, such as `open` as `openat`. In a form, a number
# is the index of one of the original arguments, and a one-item tuple holds a constant.
_HERE, _REMOVE_FOLDER, _FOLLOW = (kernel.AT_FDCWD,), 0x200, 0x400
_Form = tuple[int | tuple[int], ...]
OPENS: dict[str, tuple[str, _Form]] = {
    "open": ("open", (_HERE, 0, 1, 2)),
    "openat": ("open", (0, 1, 2, 3)),
    "creat": ("open", (_HERE, 0, (os.O_CREAT | os.O_WRONLY | os.O_TRUNC,), 1)),
}
CHANGES: dict[str, tuple[str, _Form]] = {
    "rename": ("rename", (_HERE, 0, _HERE, 1, (0,))),
    "renameat": ("rename", (0, 1, 2, 3, (0,))),
    "renameat2": ("rename", (0, 1, 2, 3, 4)),
    "link": ("link", (_HERE, 0, _HERE, 1, (0,))),
    "linkat": ("link", (0, 1, 2, 3, 4)),
    "symlink": ("symlink", (0, _HERE, 1)),
    "symlinkat": ("symlink", (0, 1, 2)),
    "unlink": ("unlink", (_HERE, 0, (0,))),
    "rmdir": ("unlink", (_HERE, 0, (_REMOVE_FOLDER,))),
    "unlinkat": ("unlink", (0, 1, 2)),
    "mkdir": ("mkdir", (_HERE, 0, 1)),
    "mkdirat": ("mkdir", (0, 1, 2)),
    "mknod": ("mknod", (_HERE, 0, 1)),
    "mknodat": ("mknod", (0, 1, 2)),
}
# A process may read the first of these lists about itself in /proc, and the second about any process that it
# sees.
OWN_ENTRIES = ("cgroup", "cmdline", "fd", "limits", "maps", "stat", "statm", "status")
_PUBLIC_ENTRIES = ("cmdline", "comm", "stat", "statm", "status")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC


class NameRules:
    """Decides from a path's name whether the launch may read it, write it, or do neither."""

    def __init__(self, plan: LaunchPlan) -> None:
        # Importing `re` is slow, and most launches do not need it.
        import re

        self._rules, self._shared = plan.rules, plan.shared
        self._hidden, self._frozen = (
            re.compile("|".join(f"(?:{each})" for each in patterns) or "(?!)", re.I | re.S)
            for patterns in (plan.hidden_names, plan.frozen_names)
        )

    def access(self, path: str, *, folder: bool) -> str | None:
        """Returns "hidden", "read" or "write", or None for a path outside the shared folders."""
        steps = [path]
        while steps[-1].startswith("/") and steps[-1] != "/":
            steps.append(os.path.dirname(steps[-1]))
        by_name = next((self._shared[step] for step in steps if step in self._shared), None)
        if by_name is None:
            return None
        access = next((self._rules[step] for step in steps if step in self._rules), "hidden")
        spelling = path + "/" * folder
        if by_name and self._hidden.search(spelling):
            return "hidden"
        return "read" if by_name and access == "write" and self._frozen.search(spelling) else access


class FileCalls:
    """The keeper's handlers for the calls that open, create, rename, link and remove files."""

    def __init__(
        self, plan: LaunchPlan, restrain: Callable[[], object], prepare: Callable[[], object]
    ) -> None:
        """Takes two functions that restrict the thread which handles a call.

        `prepare` runs before every call, and `restrain` before a call on a path outside the shared folders.
        """
        self._names, self._fixed = NameRules(plan), frozenset(plan.fixed)
        self._restrain, self._prepare = restrain, prepare
        self._stand_ins, self._unhidden = plan.stand_ins, plan.unhidden
        self._changing = _thread.allocate_lock()
        # The first process installs two seccomp filters before it executes the launch's program. Until both
        # are on, it is still running the runner's own code, and its calls go ahead unjudged.
        self._confined = int(kernel.fields("/proc/self/status")[b"Seccomp_filters"]) + 2
        os.umask(0)

    def handlers(self, permits_metadata: Callable[[str], bool] = lambda path: True) -> dict[str, Handler]:
        def general(action: Callable[..., int | None], form: _Form) -> Handler:
            def act(lookup: Lookup) -> int | None:
                args = lookup.call.args
                args[:] = [args[each] if isinstance(each, int) else each[0] for each in form]
                return action(lookup)

            return self._handler(act)

        def permits(handle: int) -> bool:
            self._judge_file(handle, writing=True)
            return permits_metadata(where(handle))

        found = {
            name: general(getattr(self, f"_{to}"), form) for name, (to, form) in (OPENS | CHANGES).items()
        }
        return found | {name: self._handler(act) for name, act in metadata.actions(permits).items()}

    def _handler(self, act: Callable[[Lookup], int | None]) -> Handler:
        def handle(call: SystemCall) -> bool | int | None:
            with Lookup(call) as lookup:
                if lookup.filters < self._confined:
                    return True
                self._prepare()
                return act(lookup)

        return handle

    def _judge(self, path: str, *, folder: bool, writing: bool) -> bool:
        """Raises if the path may not be used in this way.

        Otherwise returns whether it is in a shared folder.
        """
        access = self._names.access(path, folder=folder)
        if access == "hidden" or (writing and access == "read"):
            raise failure(errno.EACCES)
        return access is not None

    def _judge_file(self, handle: int, *, writing: bool) -> bool:
        return self._judge(where(handle), folder=_is_folder(handle), writing=writing)

    def _judge_entry(self, parent: int, name: str, *, folder: bool) -> bool:
        """Like `_judge`, for creating, replacing or removing the entry `name` in the folder `parent`."""
        path = os.path.join(where(parent), name)
        if path in self._fixed:
            raise failure(errno.EBUSY)
        # The name is judged as a folder's too, because the entry could be a symlink to a folder.
        return self._judge(path, folder=True, writing=True) and self._judge(path, folder=folder, writing=True)

    def _last_checks(self, lookup: Lookup, *shared: bool) -> None:
        """Makes the last checks before the keeper acts for the caller.

        `shared` says of each path in the call whether it is in a shared folder. One call cannot have paths of
        both kinds, since only the keeper judges the first and only the kernel judges the second.
        """
        if len(set(shared)) > 1:
            raise failure(errno.EXDEV)
        lookup.call.confirm()
        if not shared[0]:
            self._restrain()

    def _open(self, lookup: Lookup) -> int:
        call = lookup.call
        flags, mode = call.integer(2), call.args[3] & 0o777 & ~lookup.umask
        if flags & os.O_PATH:
            # An O_PATH handle gives no access to the content until it is opened again, and that is judged.
            return True
        path, exclusive = call.text(1), flags & os.O_CREAT and flags & os.O_EXCL
        follow = not (flags & os.O_NOFOLLOW or exclusive)
        parent, name, found = lookup.walk(path, call.integer(0), follow=follow)
        if found is None:
            if not flags & os.O_CREAT:
                raise failure(errno.ENOENT)
            self._last_checks(lookup, self._judge_entry(parent, name, folder=False))
            try:
                opened = os.open(name, flags | os.O_EXCL | os.O_NOCTTY, mode, dir_fd=parent)
                return call.give(lookup.hold(opened), flags)
            except FileExistsError:
                # Another process created the file meanwhile, so it is judged as an existing file.
                found = lookup.hold(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent))
        if exclusive:
            raise failure(errno.EEXIST)
        kind, writing = stat.S_IFMT(os.fstat(found).st_mode), bool(flags & _WRITING)
        if kind == stat.S_IFLNK:
            raise failure(errno.ENOTDIR if flags & os.O_DIRECTORY else errno.ELOOP)
        if kind == stat.S_IFREG and not writing and (copy := self._readable_copy(found)) is not None:
            return call.give(lookup.hold(copy), flags)
        shared = self._judge_file(found, writing=writing)
        # Only plain files and folders are opened. A FIFO would connect the launch to a process outside, and a
        # /proc that is mounted here would open with the keeper's rights.
        if shared and (kind not in (stat.S_IFREG, stat.S_IFDIR) or kernel.is_in_proc(found)):
            raise failure(errno.EACCES)
        self._last_checks(lookup, shared or _is_own_entry(lookup, where(found), writing=writing))
        # Reopening the handle gives the very file that was judged, whatever has happened to its path since.
        opened = os.open(f"/proc/self/fd/{found}", flags & ~os.O_NOFOLLOW | os.O_NOCTTY, mode)
        return call.give(lookup.hold(opened), flags)

    def _readable_copy(self, found: int) -> int | None:
        """Returns a file in memory with what the launch may read of a hidden file, if there is anything."""
        if (path := where(found)) in self._stand_ins:
            data = os.fsencode(self._stand_ins[path])
        elif path in self._unhidden:
            # The time is checked after the copy is made, so nothing that is saved later can be in it.
            data = kernel.read(f"/proc/self/fd/{found}")
            if os.fstat(found).st_ctime_ns != self._unhidden[path]:
                return None
        else:
            return None
        copy = kernel.memory_file("copy")
        with open(copy, "wb", closefd=False) as file:
            file.write(data)
        os.lseek(copy, 0, os.SEEK_SET)
        return copy

    def _entry(self, lookup: Lookup, first: int) -> tuple[int, str, int | None]:
        return lookup.entry(lookup.call.text(first + 1), lookup.call.integer(first))

    def _rename(self, lookup: Lookup) -> None:
        with self._changing:
            ends = self._entry(lookup, 0), self._entry(lookup, 2)
            folder = any(_is_folder(found) for _, _, found in ends)
            shared = [self._judge_entry(parent, name, folder=folder) for parent, name, _ in ends]
            if folder and any(shared):
                # Renaming a folder would change the path of every file in it without judging them.
                # This error makes programs copy the files one by one.
                raise failure(errno.EXDEV)
            self._last_checks(lookup, *shared)
            kernel.call("renameat2", *ends[0][:2], *ends[1][:2], lookup.call.integer(4))

    def _link(self, lookup: Lookup) -> None:
        call = lookup.call
        source = lookup.file(call.text(1), call.integer(0), follow=bool(call.integer(4) & _FOLLOW))
        with self._changing:
            parent, name, _ = self._entry(lookup, 2)
            shared = self._judge_file(source, writing=True), self._judge_entry(parent, name, folder=False)
            self._last_checks(lookup, *shared)
            kernel.call("linkat", kernel.AT_FDCWD, f"/proc/self/fd/{source}", parent, name, _FOLLOW)

    def _symlink(self, lookup: Lookup) -> None:
        text = lookup.call.text(0)
        self._make(lookup, 1, lambda parent, name: os.symlink(text, name, dir_fd=parent))

    def _mkdir(self, lookup: Lookup) -> None:
        mode = lookup.call.args[2] & 0o1777 & ~lookup.umask
        self._make(lookup, 0, lambda parent, name: os.mkdir(name, mode, dir_fd=parent), folder=True)

    def _mknod(self, lookup: Lookup) -> None:
        mode = lookup.call.args[2] & 0o170777 & ~lookup.umask
        self._make(lookup, 0, lambda parent, name: os.mknod(name, mode, dir_fd=parent))

    def _make(
        self, lookup: Lookup, first: int, make: Callable[[int, str], None], *, folder: bool = False
    ) -> None:
        with self._changing:
            parent, name, found = self._entry(lookup, first)
            if found is not None:
                raise failure(errno.EEXIST)
            self._last_checks(lookup, self._judge_entry(parent, name, folder=folder))
            make(parent, name)

    def _unlink(self, lookup: Lookup) -> None:
        with self._changing:
            parent, name, found = self._entry(lookup, 0)
            if found is None:
                raise failure(errno.ENOENT)
            flags = lookup.call.integer(2)
            self._last_checks(lookup, self._judge_entry(parent, name, folder=bool(flags & _REMOVE_FOLDER)))
            kernel.call("unlinkat", parent, name, flags)


def _is_folder(handle: int | None) -> bool:
    return handle is not None and stat.S_ISDIR(os.fstat(handle).st_mode)


def _is_own_entry(lookup: Lookup, path: str, *, writing: bool) -> bool:
    """Returns whether the path is one of the entries in /proc that the caller may read about itself.

    The kernel would judge an open in /proc/PID by the keeper's identity and not the caller's, so this
    function raises for what the caller may not open there.
    """
    match path.split("/"):
        case ["", "proc", process, *_, name] if process.isdigit():
            if writing or (process != lookup.process and name not in _PUBLIC_ENTRIES):
                raise failure(errno.EACCES)
            return process == lookup.process and path.count("/") == 3 and name in OWN_ENTRIES
    return False

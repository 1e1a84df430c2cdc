"""Makes the changes to a file that Landlock does not restrict: its mode, owner, times and length."""

import errno
import os
from collections.abc import Callable

from . import kernel
from .calls import Handler, SystemCall, failure
from .lookup import Lookup, where

_Change = Callable[[SystemCall, str, int], object]


def _mode(call: SystemCall, file: str, first: int) -> None:
    os.chmod(file, call.args[first] & 0o7777)


def _owner(call: SystemCall, file: str, first: int) -> None:
    os.chown(file, call.integer(first), call.integer(first + 1))


def _times(call: SystemCall, file: str, first: int) -> None:
    kernel.call("utimensat", kernel.AT_FDCWD, file, call.memory(first, 32) if call.args[first] else None, 0)


def _length(call: SystemCall, file: str, first: int) -> None:
    os.truncate(file, call.args[first])


# Each row holds the change, how the call names its file ("both" is a folder's descriptor and a path), and the
# index of its flags argument.
CALLS: dict[str, tuple[_Change, str, int | None]] = {
    "chmod": (_mode, "path", None),
    "fchmod": (_mode, "descriptor", None),
    "fchmodat": (_mode, "both", None),
    "chown": (_owner, "path", None),
    "lchown": (_owner, "link", None),
    "fchown": (_owner, "descriptor", None),
    "fchownat": (_owner, "both", 4),
    "utimensat": (_times, "both", 3),
    "truncate": (_length, "path", None),
}


def actions(permits: Callable[[int], bool]) -> dict[str, Callable[[Lookup], None]]:
    """Returns an action for each call. The change is made only if `permits` accepts a handle on the file."""

    def action(change: _Change, naming: str, flags: int | None) -> Callable[[Lookup], None]:
        def act(lookup: Lookup) -> None:
            call = lookup.call
            found = _locate(lookup, naming, 0 if flags is None else call.integer(flags))
            if not permits(found):
                raise failure(errno.EACCES)
            call.confirm()
            change(call, f"/proc/self/fd/{found}", 2 if naming == "both" else 1)

        return act

    return {name: action(*how) for name, how in CALLS.items()}


def handlers(permits: Callable[[str], bool]) -> dict[str, Handler]:
    def handler(act: Callable[[Lookup], None]) -> Handler:
        def handle(call: SystemCall) -> None:
            with Lookup(call) as lookup:
                act(lookup)

        return handle

    return {name: handler(act) for name, act in actions(lambda found: permits(where(found))).items()}


def _locate(lookup: Lookup, naming: str, flags: int) -> int:
    call = lookup.call
    if naming == "descriptor" or (naming == "both" and not call.args[1]):
        return lookup.file("", call.integer(0))
    path = call.text(1 if naming == "both" else 0)
    if not path and not flags & kernel.AT_EMPTY_PATH:
        raise failure(errno.ENOENT)
    follow = naming != "link" and not flags & kernel.AT_SYMLINK_NOFOLLOW
    return lookup.file(path, call.integer(0) if naming == "both" else kernel.AT_FDCWD, follow=follow)

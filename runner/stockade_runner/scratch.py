"""Where sandboxes on this machine have their temporary folders, and who owns a sandbox's own folders."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

_SHORT_PATH = 48  # leaves room for a socket's name in the temporary folder


def scratch_folder() -> str:
    """The folder that holds the temporary folders of all this user's sandboxes."""
    base = os.path.realpath(tempfile.gettempdir())
    if len(os.fsencode(base)) > _SHORT_PATH and os.access("/tmp", os.W_OK):
        base = os.path.realpath("/tmp")
    return os.path.join(base, f"stockade-sandboxes-{os.geteuid()}")


def give_folder(folder: Path, uid: int, gid: int) -> None:
    """Gives a sandbox's own folder and what it holds to another user. Only root can.

    A sandbox chose the content, so no symlink is followed. A file with a second name keeps its owner, since
    that name may be outside the folder.
    """
    if folder.stat().st_uid == uid:
        return
    for _, folders, files, parent in os.fwalk(folder):
        for name in (*folders, *files):
            with suppress(FileNotFoundError):
                found = os.stat(name, dir_fd=parent, follow_symlinks=False)
                if stat.S_ISDIR(found.st_mode) or found.st_nlink == 1:
                    os.chown(name, uid, gid, dir_fd=parent, follow_symlinks=False)
    # The folder comes last, so that work which was cut short is done again.
    os.chown(folder, uid, gid)

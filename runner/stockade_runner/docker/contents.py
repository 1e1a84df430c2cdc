"""The archives that fill a container's volumes."""

import os
import stat
import tarfile
from collections.abc import Container
from io import BytesIO
from pathlib import Path


def code(source: Path, name: str, left_out: Container[Path]) -> bytes:
    """Returns an archive of the code, owned by root and readable by all, so the launch cannot change it."""
    data = BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=tarfile.GNU_FORMAT) as archive:
        pending = [(source, name)]
        while pending:
            path, name = pending.pop()
            info = path.lstat()
            entry = tarfile.TarInfo(name)
            # Python uses cached bytecode only if the source still has the same modification time.
            entry.mtime = int(info.st_mtime)
            entry.mode = 0o555 if info.st_mode & 0o111 else 0o444
            if stat.S_ISLNK(info.st_mode):
                entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path)
                archive.addfile(entry)
            elif stat.S_ISDIR(info.st_mode):
                entry.type = tarfile.DIRTYPE
                archive.addfile(entry)
                pending += [
                    (child, f"{name}/{child.name}") for child in path.iterdir() if child not in left_out
                ]
            elif stat.S_ISREG(info.st_mode):
                entry.size = info.st_size
                with path.open("rb") as file:
                    archive.addfile(entry, file)
    return data.getvalue()


def owned_folder(name: str, uid: int, gid: int) -> bytes:
    entry = tarfile.TarInfo(name)
    entry.type, entry.mode, entry.uid, entry.gid = tarfile.DIRTYPE, 0o700, uid, gid
    return entry.tobuf() + bytes(2 * tarfile.BLOCKSIZE)

"""What fills a container's volumes."""

import hashlib
import os
import secrets
import stat
import tarfile
from collections.abc import Container
from contextlib import suppress
from io import BytesIO
from pathlib import Path

_MARK = ".stockade-volume"


def code(source: Path, name: str, left_out: Container[Path]) -> bytes:
    data = BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=tarfile.GNU_FORMAT) as archive:
        add_code(archive, source, name, left_out)
    return data.getvalue()


def add_code(archive: tarfile.TarFile, source: Path, name: str, left_out: Container[Path]) -> None:
    """Adds the code as owned by root and readable by all, so that the launch cannot change it."""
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
            pending += [(child, f"{name}/{child.name}") for child in path.iterdir() if child not in left_out]
        elif stat.S_ISREG(info.st_mode):
            entry.size = info.st_size
            with path.open("rb") as file:
                archive.addfile(entry, file)


def owned_folder(name: str, uid: int, gid: int) -> bytes:
    entry = tarfile.TarInfo(name)
    entry.type, entry.mode, entry.uid, entry.gid = tarfile.DIRTYPE, 0o700, uid, gid
    return entry.tobuf() + bytes(2 * tarfile.BLOCKSIZE)


def private_volume(folder: Path) -> str:
    """Returns the name of the volume that stands in for a private folder.

    The name depends on a random mark that is kept in the folder. A folder that was deleted and made again, or
    one with the same path on another machine, therefore gets an empty volume.
    """
    with suppress(FileExistsError):
        (folder / _MARK).symlink_to(secrets.token_hex(16))
    identity = os.fsencode(folder) + b"\0" + os.fsencode(os.readlink(folder / _MARK))
    return f"stockade-private-{hashlib.sha256(identity).hexdigest()[:32]}"

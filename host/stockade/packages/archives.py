"""Unpacks archives that strangers made."""

import gzip
import io
import posixpath
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from stockade.base.errors import Refused, UsageError
from stockade.base.text import one_line
from stockade.boundary.code import snapshot

_HEADER_BYTES = 2048


class _Hostile(Exception):
    pass


@dataclass(frozen=True)
class Member:
    name: str
    content: IO[bytes] | None = None  # with neither this nor a link, it is a folder
    link: str | None = None
    executable: bool = False


def unpack(archive: Path, target: Path, what: str, strip: int = 0) -> None:
    """A zip, a gzipped tar or, if it is named so, a plain one. `strip` drops that many leading folders."""
    place(_zip(archive) if archive.suffix in (".zip", ".whl") else _tar(archive), target, what, strip)


def place(members: Iterable[Member], target: Path, what: str, strip: int = 0) -> None:
    try:
        _place(members, target, strip)
    except _Hostile as reason:
        raise Refused(f"{what} was refused: {reason}. Tell its author.") from None
    except (FileExistsError, NotADirectoryError, IsADirectoryError):
        raise Refused(f"{what} was refused: it uses one name for two things. Tell its author.") from None
    except (
        tarfile.TarError,
        zipfile.BadZipFile,
        gzip.BadGzipFile,
        zlib.error,
        EOFError,
        RuntimeError,
    ) as error:
        raise UsageError(f"{what} is a damaged archive: {one_line(str(error))}. Try again.") from None


def _place(members: Iterable[Member], target: Path, strip: int) -> None:
    room, links = snapshot.MAX_BYTES, {}
    for count, member in enumerate(members):
        parts = [part for part in member.name.split("/") if part not in ("", ".")]
        shown = one_line(member.name)
        if member.name.startswith("/") or ".." in parts or "\0" in member.name:
            raise _Hostile(f"its file {shown} would land outside its folder")
        if count >= snapshot.MAX_FILES or len(parts) > snapshot.MAX_DEPTH:
            raise _too_large()
        if not (parts := parts[strip:]) or (member.content is None and member.link is None):
            continue
        path = target.joinpath(*parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        if member.link is not None:
            leads = posixpath.normpath(posixpath.join(*parts[:-1], member.link))
            if not member.link or "\0" in leads or leads.split("/")[0] in ("", ".."):
                raise _Hostile(f"{shown} is a link that leads out of its folder")
            links[path] = member.link
        elif member.content:
            with open(path, "wb") as file:
                while chunk := member.content.read(1 << 20):
                    if (room := room - len(chunk)) < 0:
                        raise _too_large()
                    file.write(chunk)
            path.chmod(0o755 if member.executable else 0o644)
    # Last, and every folder exists by now, so nothing is ever written through a link.
    for path, link in links.items():
        path.symlink_to(link)
    for path in links:
        if not Path(posixpath.realpath(path)).is_relative_to(target.resolve()):
            raise _Hostile(
                f"{one_line(str(path.relative_to(target)))} is a link that leads out of its folder"
            )


def _too_large() -> _Hostile:
    return _Hostile(
        f"it expands to over {snapshot.MAX_BYTES >> 20} MiB, {snapshot.MAX_FILES:,} files "
        f"or {snapshot.MAX_DEPTH} folders deep"
    )


class _Capped(io.RawIOBase):
    """tarfile reads a header of any size into memory, so the limit has to lie below it."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream, self._room = stream, snapshot.MAX_BYTES + snapshot.MAX_FILES * _HEADER_BYTES

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(buffer)
        self._room -= count
        if self._room < 0:
            raise _too_large()
        return count


def _tar(archive: Path) -> Iterator[Member]:
    with (
        open(archive, "rb") if archive.suffix == ".tar" else gzip.open(archive) as stream,
        tarfile.open(fileobj=_Capped(stream), mode="r|") as tar,
    ):
        for info in tar:
            if info.size > snapshot.MAX_BYTES:
                raise _too_large()
            if not (info.isfile() or info.isdir() or info.issym()):
                raise _Hostile(f"{one_line(info.name)} is a hard link, a device or a pipe")
            content = tar.extractfile(info) if info.isfile() else None
            yield Member(info.name, content, info.linkname if info.issym() else None, bool(info.mode & 0o100))


def _zip(archive: Path) -> Iterator[Member]:
    with zipfile.ZipFile(archive) as file:
        if sum(info.file_size for info in file.infolist()) > snapshot.MAX_BYTES:
            raise _too_large()
        for info in file.infolist():
            mode = info.external_attr >> 16
            # zipfile expands the other methods without bound before it counts.
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise _Hostile(f"{one_line(info.filename)} is not compressed with deflate")
            with file.open(info) as content:
                if stat.S_ISLNK(mode):
                    yield Member(info.filename, link=content.read(4096).decode(errors="replace"))
                else:
                    yield Member(info.filename, None if info.is_dir() else content, None, bool(mode & 0o100))

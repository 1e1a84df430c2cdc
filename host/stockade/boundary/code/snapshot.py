"""Hashes an extension's code, and copies it to where nothing in the workspace can change it."""

import hashlib
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from stockade.base.errors import UsageError
from stockade.boundary.code import expiry, seal
from stockade.boundary.files.credentials import Credentials
from stockade.config.lock import locked
from stockade.config.paths import Paths, private_folder

MAX_BYTES = 256 << 20
MAX_FILES = 50_000
MAX_DEPTH = 64

_CLUTTER = re.compile(
    r"\.(git|hg|svn|jj|venv|tox|nox|cache|hypothesis|stockade|DS_Store|(mypy|ruff|pytest)_cache)|__pycache__|.*\.pyc"
)


def digest_of(origin: Path, paths: Paths, *, whole: bool = False, without: str = "") -> str:
    """The hash of each name, content, link and executable bit that a snapshot would hold.

    `without` names a plain file at the top to leave out: a signature cannot cover itself.
    """
    with _explained(origin):
        return _scan(origin, paths, None, whole=whole, without=without)


def take(origin: Path, paths: Paths, bundles: bool = False) -> tuple[str, Path]:
    """Copies the code to the cache, and returns its digest and the copy. `bundles` keeps node_modules."""
    with _explained(origin):
        store = private_folder(paths.cache / "snapshots")
        digest = _scan(origin, paths, None, bundles=bundles)
        keep(digest, paths)
        if _is_intact(store, digest, paths):
            return digest, _folder(store, digest)
        with tempfile.TemporaryDirectory(dir=store, prefix=".draft-") as scratch:
            draft = Path(scratch, Path(scratch).name)  # Random, so that no link can name it.
            draft.mkdir()
            draft.chmod(0o755)
            # Hash again while copying, because the origin may have changed since the first scan.
            digest = _scan(origin, paths, draft, bundles=bundles)
            keep(digest, paths)
            with locked(store / ".lock"):
                if not _is_intact(store, digest, paths):
                    shutil.rmtree(_folder(store, digest), ignore_errors=True)
                    draft.rename(_folder(store, digest))
        return digest, _folder(store, digest)


def stored(digest: str, paths: Paths) -> Path | None:
    """The snapshot with this digest, if the cache has it and it is intact."""
    store = paths.cache / "snapshots"
    try:
        keep(digest, paths)
        return _folder(store, digest) if _is_intact(store, digest, paths) else None
    except (OSError, UsageError):
        return None


def keep(digest: str, paths: Paths) -> None:
    """Counts the snapshot as used, so that it does not expire."""
    if re.fullmatch("sha256:[0-9a-f]{64}", digest):
        expiry.keep(_folder(paths.cache / "snapshots", digest))


@cache
def _credentials() -> Credentials:
    return Credentials()


@contextmanager
def _explained(origin: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise UsageError(
            f"Cannot copy the extension {origin}: {where}{error.strerror}. "
            "Check its permissions, and those and the free space of the cache folder."
        ) from None


def _folder(store: Path, digest: str) -> Path:
    return store / digest.removeprefix("sha256:")


def _is_intact(store: Path, digest: str, paths: Paths) -> bool:
    """Whether the snapshot still matches its digest, since cache cleaners can remove single files."""
    folder = _folder(store, digest)
    if not re.fullmatch("[0-9a-f]{64}", folder.name) or not folder.is_dir():
        return False
    before = seal.of(folder)
    if seal.recorded(folder) == before:
        return True
    if intact := _scan(folder, paths, None, whole=True) == digest:
        seal.record(folder, before)
    return intact


def _scan(
    origin: Path,
    paths: Paths,
    copy: Path | None,
    *,
    whole: bool = False,
    bundles: bool = False,
    without: str = "",
) -> str:
    """Hashes the code, and writes it to `copy` if given. `whole` skips no name, for checking a snapshot."""
    root, only = (origin, None) if origin.is_dir() else (origin.parent, origin.name)
    own = {paths.config, paths.state, paths.cache}
    if origin in own:
        raise UsageError(f"{origin} is stockade's own folder. Give the extension a folder of its own.")

    def skipped(path: Path) -> bool:
        return not whole and bool(
            _CLUTTER.fullmatch(path.name)
            or _credentials().match_usual(str(path))
            or path in own
            or (path.name == "node_modules" and not bundles)
            or os.path.exists(path / "pyvenv.cfg")
        )

    total, links, room = hashlib.sha256(b"stockade snapshot 1\0"), [], MAX_BYTES
    top = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for count, (folder, path, status) in enumerate(_walk(top, root, skipped, only)):
            room -= status.st_size
            relative = path.relative_to(root)
            if room < 0 or count >= MAX_FILES or len(relative.parts) > MAX_DEPTH:
                raise UsageError(
                    f"{origin} is over an extension's limit: {MAX_BYTES >> 20} MiB, {MAX_FILES:,} files, "
                    f"{MAX_DEPTH} folders deep. Give it a folder that holds only its code."
                )
            if stat.S_ISDIR(status.st_mode) or (stat.S_ISREG(status.st_mode) and str(relative) == without):
                continue
            if stat.S_ISLNK(status.st_mode):
                mode, content = 0, os.fsencode(_link_target(folder, path, root))
                links.append(relative)
            else:
                mode, content = 0o555 if status.st_mode & 0o100 else 0o444, _read(folder, path, status)
            total.update(b"%s\0%o\0%s" % (os.fsencode(relative), mode, hashlib.sha256(content).digest()))
            if copy:
                _write(copy / relative, mode, content)
    finally:
        os.close(top)
    # Check the links again in the finished copy, because one link can lead out by way of another.
    for link in links:
        if copy and not Path(os.path.realpath(copy / link)).is_relative_to(os.path.realpath(copy)):
            raise _outward(root / link)
    return f"sha256:{total.hexdigest()}"


def _walk(
    folder: int, path: Path, skipped: Callable[[Path], bool], only: str | None
) -> Iterator[tuple[int, Path, os.stat_result]]:
    """Walks by file descriptors, so that swapping a folder for a link cannot lead the walk elsewhere."""
    for name in [only] if only else sorted(os.listdir(folder)):
        if not only and skipped(path / name):
            continue
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
        yield folder, path / name, status
        if stat.S_ISDIR(status.st_mode):
            inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            try:
                yield from _walk(inner, path / name, skipped, None)
            finally:
                os.close(inner)


def _read(folder: int, path: Path, status: os.stat_result) -> bytes:
    if not stat.S_ISREG(status.st_mode):
        raise UsageError(f"{path} is a socket, pipe or device, which an extension cannot hold. Remove it.")
    with open(os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
        return file.read(status.st_size) or b""


def _link_target(folder: int, path: Path, root: Path) -> str:
    target = os.readlink(path.name, dir_fd=folder)
    if not Path(os.path.normpath(path.parent / target)).is_relative_to(root):
        raise _outward(path)
    return os.path.relpath(target, path.parent) if os.path.isabs(target) else target


def _outward(link: Path) -> UsageError:
    return UsageError(f"{link} is a link that leads out of the extension's folder. Replace it with a copy.")


def _write(path: Path, mode: int, content: bytes) -> None:
    _make_folder(path.parent)
    if mode:
        with open(path, "xb") as file:
            file.write(content)
        path.chmod(mode)
    else:
        path.symlink_to(os.fsdecode(content))


def _make_folder(path: Path) -> None:
    """Makes folders that everyone can read whatever the umask, because a container runs as another user."""
    if not path.is_dir():
        _make_folder(path.parent)
        path.mkdir()
        path.chmod(0o755)

"""Looks through folders for what must be protected in them now."""

import glob
import os
import site
import stat
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from stockade.boundary.files import gitconfig
from stockade.boundary.files.credentials import Credentials, glob_pattern
from stockade.boundary.files.descriptors import real
from stockade.boundary.files.git import Repository
from stockade.boundary.files.protection import (
    KERNEL_FOLDERS,
    PROJECT_FOLDER,
    Inode,
    Protection,
    is_kernel,
    outermost,
    within,
)
from stockade.boundary.files.scan import Listing, Scanner
from stockade.config.paths import Paths, bundled
from stockade.policy import git_config

MAX_FOLDERS = 200_000
_MARKERS = {".git", PROJECT_FOLDER, "head", "commondir", "site-packages"}
_MAX_MEMBERS = 500  # of one protected folder, looked at for links that lead out of it
_TOOLCHAIN_DEPTH = 2


class Surveyor:
    def __init__(self, root: Path, paths: Paths, hidden: Sequence[str]) -> None:
        self._root, self._paths = root, paths
        entries = [os.path.expanduser(entry).rstrip("/") for entry in hidden if entry.strip("/")]
        self._patterns = [entry for entry in entries if "/" in entry]
        self._credentials = Credentials(entry for entry in entries if "/" not in entry)
        self._scanner = Scanner(lambda name: name.lower() in _MARKERS or self._credentials.may_match(name))
        # Remembered, so that one command cannot disguise something for the next to read or tamper with.
        self._linked_credentials: set[Path] = set()
        self._repositories: set[Repository] = set()
        self._lock = threading.Lock()

    def survey(self, roots: Sequence[Path], toolchains: Sequence[Path] = ()) -> Protection:
        """Blocks. Toolchains are large and read-only, so only their top is looked through."""
        with self._lock:
            return self._survey(roots, toolchains)

    def _survey(self, roots: Sequence[Path], toolchains: Sequence[Path]) -> Protection:
        hidden = {*self._credentials.of_user(), self._paths.config, self._paths.state, *self._users_hidden()}
        trusted = set(_policies())
        skip = {str(real(path)) for path in (*hidden, *KERNEL_FOLDERS) if os.path.isdir(path)}
        skip.add(str(self._paths.cache))

        walk = self._scanner.walk(map(str, outermost(roots)), skip)
        listings = dict(self._sift(islice(walk, MAX_FOLDERS), hidden, skip))
        complete = next(walk, None) is None
        tops = self._scanner.walk(map(str, toolchains), skip, _TOOLCHAIN_DEPTH)
        listings_of_toolchains = dict(self._sift(tops, hidden, skip))

        for root in roots:
            self._repositories.update(Repository.around(root))
        packages = self._note_markers(listings, trusted)
        secret_configs = self._note_git(trusted)
        hidden |= secret_configs

        hidden_targets = self._follow(hidden)
        hidden_links = _links(hidden_targets)
        self._linked_credentials.update(filter(os.path.isfile, hidden_links.values()))
        hidden = {*hidden_targets.values(), *self._linked_credentials}
        targets = {path: real(path) for path in _with_members(trusted)}
        frozen = {*targets.values(), real(self._paths.cache), *self._installation}
        hidden_inodes = _shared_inodes(hidden)
        hidden.update(_hard_links(hidden_inodes, listings | listings_of_toolchains))
        frozen.update(_hard_links(_shared_inodes(frozen), listings))
        frozen.update(self._shared_packages(packages))
        return Protection(
            credentials=self._credentials,
            hidden=frozenset(path for path in hidden if not is_kernel(path)),
            hidden_globs=tuple(
                glob_pattern(os.path.normpath(Path(glob.escape(str(self._root)), pattern)))
                for pattern in self._patterns
            ),
            hidden_inodes=frozenset(hidden_inodes),
            frozen=frozenset(frozen),
            trusted=frozenset(targets.values()),
            links=_links(targets),
            hidden_links=hidden_links,
            git_folders=frozenset(repository.folder for repository in self._repositories),
            secret_configs=frozenset(map(real, secret_configs)),
            complete=complete,
        )

    def _follow(self, hidden: set[Path]) -> dict[Path, Path]:
        """Where each hidden path, and each link in one, leads."""
        # Extensions write in the folders below these, so their links count for nothing.
        own = {self._paths.config, self._paths.state}
        members = (*_with_members(hidden - own), *_with_members(own, nested=False))
        targets = {path: real(path) for path in members}
        # Only the user's own paths may hide the whole workspace; a stray link in or to it may not.
        return {
            path: target
            for path, target in targets.items()
            if not self._root.is_relative_to(target) or (path in hidden and self._root not in path.parents)
        }

    def _sift(
        self, walk: Iterable[tuple[str, Listing | None]], hidden: set[Path], skip: set[str]
    ) -> Iterator[tuple[str, Listing]]:
        """Passes on the listings, and adds the credentials in them to `hidden` and `skip`."""
        for folder, listing in walk:
            if listing is None:
                # A command could make it listable again, and read what the survey missed.
                hidden.add(Path(folder))
                continue
            for name in listing.notable:
                if self._credentials.match(path := os.path.join(folder, name)):
                    hidden.add(Path(path))
                    skip.add(path)
            if listing.sockets:
                hidden.update(map(Path, listing.sockets))
            yield folder, listing

    def _note_markers(self, listings: dict[str, Listing], frozen: set[Path]) -> list[Path]:
        """Notes repositories and project folders, and returns the folders of Python packages."""
        packages = []
        for folder, listing in listings.items():
            for name in listing.notable:
                marker = name.lower()
                if marker == PROJECT_FOLDER:
                    frozen.add(Path(folder, name))
                elif marker == ".git":
                    self._repositories.add(Repository.at(Path(folder)))
                elif marker == "site-packages":
                    packages.append(Path(folder, name))
                elif marker == "head" and _is_git_folder(folder):
                    self._repositories.add(Repository(Path(folder)))
        return packages

    def _note_git(self, frozen: set[Path]) -> set[Path]:
        """Adds what git trusts to `frozen`, and returns its files that hold a token."""
        user = gitconfig.user_config()
        files = dict(user.files)
        shared = (*user.values("core.hookspath"), *user.values("init.templatedir"))
        frozen.update(Path(path) for path in map(os.path.expanduser, shared) if os.path.isabs(path))
        self._repositories = {
            repository
            for repository in self._repositories
            if os.path.lexists(repository.top / ".git" if repository.top else repository.folder)
        }
        for repository in self._repositories:
            config = repository.config()
            config.entries += user.entries
            files |= config.files
            frozen.update(repository.trusted(config))
        frozen.update(files)
        return {file for file, text in files.items() if git_config.tokens(text)}

    def _users_hidden(self) -> Iterator[Path]:
        for pattern in self._patterns:
            yield self._root / pattern
            found = glob.iglob(pattern, root_dir=self._root, recursive=True, include_hidden=True)
            yield from (self._root / path for path in found)

    def _shared_packages(self, folders: Iterable[Path]) -> Iterator[Path]:
        """uv installs by hard link, so a project's package can be the very files that the host imports."""
        for folder in folders:
            if within(folder, self._installation):
                continue
            for inner, listing in self._scanner.walk([str(folder)]):
                if listing is None or self._installed_inodes.isdisjoint(listing.inodes):
                    continue
                shared = (
                    path
                    for path, status in _files_in(inner)
                    if status.st_nlink > 1 and status.st_ino in self._installed_inodes
                )
                if inner == str(folder):
                    yield from shared
                elif any(shared):
                    yield folder / Path(inner).relative_to(folder).parts[0]

    @cached_property
    def _installed_inodes(self) -> frozenset[int]:
        walk = Scanner(lambda name: False).walk(str(real(Path(path))) for path in site.getsitepackages())
        return frozenset(inode for _, listing in walk if listing for inode in listing.inodes)

    @cached_property
    def _installation(self) -> frozenset[Path]:
        """All that the host imports or runs of its own."""
        places = [Path(sys.executable), Path(__file__).parents[2], bundled("extensions"), bundled("sdk")]
        places += [Path(sys.base_prefix, part) for part in ("bin", "lib", "lib64")]
        places += [Path(sys.prefix, part) for part in ("bin", "lib", "lib64", "pyvenv.cfg")]
        # A prefix such as /usr may hold the workspace.
        around = (Path(entry) for entry in (sys.prefix, *sys.path) if os.path.isabs(entry))
        places += [path for path in around if not self._root.is_relative_to(real(path))]
        return frozenset(map(real, places))


def _policies() -> Iterator[Path]:
    yield Path("/etc/stockade")
    if named := os.environ.get("STOCKADE_POLICY"):
        yield Path(named).expanduser().absolute()


def _links(targets: dict[Path, Path]) -> dict[Path, Path]:
    return {path: target for path, target in targets.items() if os.path.normpath(path) != str(target)}


def _is_git_folder(folder: str) -> bool:
    def has(name: str) -> bool:
        return os.path.lexists(os.path.join(folder, name))

    return has("commondir") or (has("objects") and has("refs"))


def _with_members(paths: Iterable[Path], *, nested: bool = True) -> Iterator[Path]:
    """The paths, and the links among their nearest members, whose other ends need the same protection."""
    for path in paths:
        yield path
        folders, seen = [str(path)], 0
        while folders and seen < _MAX_MEMBERS:
            with suppress(OSError, ValueError), os.scandir(folders.pop(0)) as entries:
                for entry in islice(entries, _MAX_MEMBERS):
                    seen += 1
                    if entry.is_dir(follow_symlinks=False):
                        folders += [entry.path] * nested
                    elif entry.is_symlink():
                        # A link back up, as to the project from its own settings, would protect everything.
                        if not real(path).is_relative_to(real(Path(entry.path))):
                            yield Path(entry.path)
                    elif entry.stat().st_nlink > 1:
                        yield Path(entry.path)


def _shared_inodes(paths: Iterable[Path]) -> set[Inode]:
    found = set()
    for path in paths:
        with suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
                found.add((status.st_dev, status.st_ino))
    return found


def _hard_links(inodes: set[Inode], listings: dict[str, Listing]) -> Iterator[Path]:
    if numbers := {number for _, number in inodes}:
        for folder, listing in listings.items():
            if not numbers.isdisjoint(listing.inodes):
                yield from (path for path, at in _files_in(folder) if (at.st_dev, at.st_ino) in inodes)


def _files_in(folder: str) -> list[tuple[Path, os.stat_result]]:
    found = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.is_file(follow_symlinks=False):
                    found.append((Path(entry.path), entry.stat(follow_symlinks=False)))
    return found

"""Lists big trees once, and then keeps the listings current from the kernel's news of changes."""

import os
import stat
from array import array
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from stockade.boundary.files.credentials import Credentials
from stockade.boundary.files.inotify import Inotify

# What is installed in these folders is not the user's, so they are neither searched nor watched.
DEPENDENCIES = ("node_modules", "site-packages")
# A change can alter which files look like credentials, or the rest of what a survey finds, or nothing.
Effect = Literal["secrets", "layout"] | None


@dataclass(slots=True)
class FolderListing:
    """What matters of one folder's entries, by name."""

    folders: set[str] = field(default_factory=set)
    markers: set[str] = field(default_factory=set)
    credentials: set[str] = field(default_factory=set)
    sockets: set[str] = field(default_factory=set)  # Also FIFOs and devices: each leads to another process.
    inodes: "array[int]" = field(default_factory=lambda: array("Q"))
    # For each file that was judged by its content: its time of change then, and the verdict.
    verdicts: dict[str, tuple[int, bool]] = field(default_factory=dict)
    current: bool = True


class Scanner:
    """Remembers the listing of each folder that it has walked. It is not safe for threads."""

    def __init__(self, markers: Container[str], credentials: Credentials) -> None:
        """`markers` are the names, in lower case, that a listing notes whatever their content."""
        self._markers, self._credentials = markers, credentials
        self._listings: dict[str, FolderListing] = {}
        self.kernel = Inotify()

    def walk(
        self, roots: Iterable[str], skip: Container[str] = (), depth: int | None = None
    ) -> Iterator[tuple[str, FolderListing | None]]:
        """Each folder, shallowest first, with None if it cannot be listed. Links are not followed."""
        queue = deque((root, 1) for root in roots)
        while queue:
            folder, level = queue.popleft()
            if folder in skip:
                continue
            try:
                listing = self._list(folder)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                yield folder, None
                continue
            yield folder, listing
            if level != depth:
                start = folder.rstrip("/")
                queue.extend([(f"{start}/{name}", level + 1) for name in listing.folders])

    def __len__(self) -> int:
        return len(self._listings)

    def knows(self, folder: str) -> bool:
        return folder in self._listings

    def distrust(self) -> None:
        """Has every folder listed again, after changes were missed."""
        for listing in self._listings.values():
            listing.current = False

    def update(
        self,
        folder: str,
        name: str,
        came_or_went: bool,
        skip: Container[str],
        protected: Callable[[int], bool],
    ) -> Effect:
        """Looks again at one entry, and returns what its change could alter in a survey.

        `protected` says whether an inode is a protected file's, to which the entry would be a hard link.
        """
        if (listing := self._listings.get(folder)) is None:
            return None
        path, was = os.path.join(folder, name), (name in listing.markers, name in listing.sockets)
        if not came_or_went and path in self._listings and os.access(path, os.R_OK | os.X_OK):
            return None
        secret, inside = name in listing.credentials, self._forget(path) if name in listing.folders else []
        for names in (listing.folders, listing.markers, listing.credentials, listing.sockets):
            names.discard(name)
        listing.verdicts.pop(name, None)
        with suppress(OSError):
            status = os.lstat(path)
            self._note(listing, folder, name, stat.S_IFMT(status.st_mode), status.st_ino)
            if status.st_nlink > 1 and protected(status.st_ino) and not secret:
                return "layout"
        inside += [each for _, each in self.walk([path], skip)] if name in listing.folders else []
        if was != (name in listing.markers, name in listing.sockets) or any(
            each is None or each.markers or each.sockets or any(map(protected, each.inodes))
            for each in inside
        ):
            return "layout"
        secret |= name in listing.credentials or any(each and each.credentials for each in inside)
        return "secrets" if secret else None

    def _forget(self, folder: str) -> list[FolderListing | None]:
        """Drops the listings of a folder and all below it, and returns them."""
        pending, dropped = [folder], []
        while pending:
            dropped.append(listing := self._listings.pop(folder := pending.pop(), None))
            pending += [os.path.join(folder, name) for name in listing.folders] if listing else []
        return dropped

    def _list(self, folder: str) -> FolderListing:
        if (old := self._listings.get(folder)) and old.current:
            return old
        self._listings.pop(folder, None)
        if not stat.S_ISDIR(os.lstat(folder).st_mode):
            raise NotADirectoryError(folder)
        # Through "." this also fails for a folder whose names can be listed but not examined.
        os.lstat(os.path.join(folder, "."))
        # The watch comes first, so that a file which the listing misses is announced.
        self.kernel.watch(folder)
        listing = FolderListing(verdicts=old.verdicts if old else {})
        with os.scandir(folder) as entries:
            for entry in entries:
                self._note(listing, folder, entry.name, _kind(entry), entry.inode())
        self._listings[folder] = listing
        return listing

    def _note(self, listing: FolderListing, folder: str, name: str, kind: int, inode: int) -> None:
        if kind == stat.S_IFREG:
            listing.inodes.append(inode)
        elif kind == stat.S_IFDIR:
            if name not in DEPENDENCIES and not (name == "objects" and folder.endswith("/.git")):
                listing.folders.add(name)
        elif kind != stat.S_IFLNK:
            listing.sockets.add(name)
        if name.lower() in self._markers:
            listing.markers.add(name)
        if self._credentials.may_match(name):
            with suppress(OSError):
                changed = os.lstat(path := os.path.join(folder, name)).st_ctime_ns
                if kind != stat.S_IFREG or listing.verdicts.get(name, (None,))[0] != changed:
                    listing.verdicts[name] = changed, is_credential(self._credentials, path)
                if listing.verdicts[name][1]:
                    listing.credentials.add(name)


def is_credential(credentials: Credentials, path: str) -> bool:
    """Git's own files hold hashes, which a search of their content could take for keys."""
    return credentials.match_usual(path) if "/.git/" in path else credentials.match(path)


def _kind(entry: os.DirEntry[str]) -> int:
    """The entry's type, which the listing itself gives without a system call for each."""
    if entry.is_file(follow_symlinks=False):
        return stat.S_IFREG
    if entry.is_dir(follow_symlinks=False):
        return stat.S_IFDIR
    return stat.S_IFLNK if entry.is_symlink() else stat.S_IFSOCK

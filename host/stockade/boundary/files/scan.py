"""Walks big trees again and again, listing only the folders that changed."""

import os
import stat
import time
from array import array
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass

# A change within one tick of the filesystem's clock may leave a folder's stamp as it was.
_SETTLED_NS = 2_000_000_000


@dataclass(frozen=True, slots=True)
class Listing:
    stamp: tuple[int, ...] | None
    folders: tuple[str, ...]
    notable: tuple[str, ...]
    sockets: tuple[str, ...]  # also FIFOs and devices: each is a way to talk to something else
    inodes: "array[int]"


class Scanner:
    def __init__(self, notable: Callable[[str], bool]) -> None:
        self._notable = notable
        self._listings: dict[str, Listing] = {}

    def walk(
        self, roots: Iterable[str], skip: Container[str] = (), depth: int | None = None
    ) -> Iterator[tuple[str, Listing | None]]:
        """Each folder, shallowest first, with None if it cannot be listed. Links are not followed.

        The caller may add to `skip` as it goes.
        """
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
                queue.extend([(inner, level + 1) for inner in listing.folders])

    def _list(self, folder: str) -> Listing:
        status = os.lstat(folder)
        if not stat.S_ISDIR(status.st_mode):
            raise NotADirectoryError(folder)
        stamp = (status.st_dev, status.st_ino, status.st_ctime_ns, status.st_mtime_ns)
        if (known := self._listings.get(folder)) and known.stamp == stamp:
            return known
        settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
        folders, notable, sockets, inodes = [], [], [], array("Q")
        # Through "." it also fails for a folder whose names can be listed but not examined.
        os.lstat(os.path.join(folder, "."))
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_file(follow_symlinks=False):
                    inodes.append(entry.inode())
                elif entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif not entry.is_symlink():
                    sockets.append(entry.path)
                if self._notable(entry.name):
                    notable.append(entry.name)
        listing = Listing(stamp if settled else None, tuple(folders), tuple(notable), tuple(sockets), inodes)
        self._listings[folder] = listing
        return listing

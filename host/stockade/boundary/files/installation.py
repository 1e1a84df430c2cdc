"""Finds stockade's own code, which no sandbox may change because the host runs it."""

import os
import site
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from stockade.boundary.files.descriptors import real
from stockade.boundary.files.protection import within
from stockade.config.paths import bundled


class Installation:
    """The host's code, as the workspace at `root` could reach it. It is not safe for threads."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._packages: dict[Path, tuple[int, set[Path]]] = {}

    def shared_packages(self, folders: Iterable[Path]) -> Iterator[Path]:
        """uv installs by hard link, so a project's package can be the very files that the host imports."""
        for folder in folders:
            if within(folder, self.places):
                continue
            with suppress(OSError):
                # The folder is searched again only when a package has been added or removed.
                if self._packages.get(folder, (None,))[0] != (changed := os.lstat(folder).st_ctime_ns):
                    self._packages[folder] = changed, set(self._shared_in(folder))
                yield from self._packages[folder][1]

    def _shared_in(self, folder: Path) -> Iterator[Path]:
        for entry in _entries_below([str(folder)]):
            if entry.inode() in self._installed_inodes and entry.stat(follow_symlinks=False).st_nlink > 1:
                yield folder / Path(entry.path).relative_to(folder).parts[0]

    @cached_property
    def _installed_inodes(self) -> frozenset[int]:
        return frozenset(entry.inode() for entry in _entries_below(site.getsitepackages()))

    @cached_property
    def places(self) -> frozenset[Path]:
        """All that the host imports or runs of its own."""
        places = [Path(sys.executable), Path(__file__).parents[2], bundled("extensions"), bundled("sdk")]
        places += [Path(sys.base_prefix, part) for part in ("bin", "lib", "lib64")]
        places += [Path(sys.prefix, part) for part in ("bin", "lib", "lib64", "pyvenv.cfg")]
        # A prefix such as /usr may hold the workspace.
        around = (Path(entry) for entry in (sys.prefix, *sys.path) if os.path.isabs(entry))
        places += [path for path in around if not self._root.is_relative_to(real(path))]
        return frozenset(map(real, places))


def _entries_below(folders: Iterable[str]) -> Iterator[os.DirEntry[str]]:
    """The regular files at any depth."""
    pending = list(folders)
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif entry.is_file(follow_symlinks=False):
                    yield entry

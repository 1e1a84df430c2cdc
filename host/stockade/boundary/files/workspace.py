"""The folder that the agent works in."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

import anyio

from stockade.base.errors import Refused, UsageError
from stockade.base.settings import Settings
from stockade.base.text import decode_typed
from stockade.boundary.files.descriptors import open_regular, real
from stockade.boundary.files.exposure import Exposure, WritableFolders
from stockade.boundary.files.files import FileError, Files, View
from stockade.boundary.files.git import Repository
from stockade.boundary.files.protection import Protection, within
from stockade.boundary.files.reach import Reach, lasting, plan, refuse_unsafe
from stockade.boundary.files.survey import Surveyor
from stockade.config.paths import Paths, private_folder

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
_MAX_INSTRUCTION_BYTES = 1 << 20


class Workspace:
    def __init__(self, root: Path, paths: Paths, settings: Settings, writable: WritableFolders) -> None:
        self.root = real(root)
        if not self.root.is_dir():
            raise UsageError(f"The workspace {root} is not a folder. Start stockade in your project.")
        self._paths = paths
        self._surveyor = Surveyor(self.root, paths, settings.sandbox.hidden)
        self._writable = writable
        # The folders that this workspace's own sandboxes can write, as opposed to another workbench's.
        self._own = WritableFolders(paths)
        self._admit((), [self.root])
        try:
            read, write = self._admit(settings.sandbox.read, settings.sandbox.write)
        except Refused as refusal:
            raise UsageError(f"In sandbox.read or sandbox.write: {refusal}") from None
        # What the built-in tools reach: the workspace, and what settings add.
        self.files = Files(
            root=self.root,
            readable=read,
            writable=(self.root, *write),
            surveyor=self._surveyor,
            staging=real(paths.state) / "staging",
            queues=WeakValueDictionary(),
        )

    @property
    def exposure(self) -> Exposure:
        return self._writable.now

    def files_for(self, read: Sequence[Path], write: Sequence[Path]) -> Files:
        """The same files and queues for a caller with these grants. Raises Refused."""
        readable, writable = self._admit(read, write)
        return replace(self.files, readable=readable, writable=writable)

    async def reach(self, read: Sequence[Path], write: Sequence[Path]) -> Reach:
        """What a long-lived launch with these grants gets. Raises Refused."""
        if not read and not write:
            return Reach()
        return lasting(*await self.inspect(read, write))

    async def inspect(
        self, read: Sequence[Path], write: Sequence[Path], toolchains: Sequence[Path] = ()
    ) -> tuple[Reach, Protection]:
        """What one command gets as things stand, less the credentials in `toolchains`, and the survey."""
        return await anyio.to_thread.run_sync(self._inspect, read, write, toolchains, abandon_on_cancel=True)

    def instructions(self, warn: Callable[[str], None]) -> list[tuple[Path, str]]:
        """The user's own instructions, then the project's from the repository's top down. Blocks.

        A file is given whole or not at all, and `warn` is told of each that is left out.
        """
        found = []
        for file, data in self._instruction_files():
            if len(data) > _MAX_INSTRUCTION_BYTES:
                warn(f"The model does not get {file}: it is over the limit of 1 MB. Shorten it.")
                continue
            try:
                found.append((file, decode_typed(data)))
            except UnicodeError:
                warn(f"The model does not get {file}: it is not UTF-8 text. Save it as UTF-8.")
        return [(file, text) for file, text in found if text.strip()]

    def _instruction_files(self) -> Iterator[tuple[Path, bytes]]:
        for name in _INSTRUCTION_FILES:
            with suppress(OSError), open_regular(real(self._paths.config / name)) as opened:
                yield self._paths.config / name, opened.read(_MAX_INSTRUCTION_BYTES + 1)
                break
        top = next((repository.top for repository in Repository.around(self.root)), None) or self.root
        view = View(self.files.limited_to([top], []), self._surveyor.survey([self.root]))
        for folder in reversed([f for f in (self.root, *self.root.parents) if f.is_relative_to(top)]):
            for name in _INSTRUCTION_FILES:
                with suppress(Refused, FileError):
                    target = view.resolve(folder / name)
                    # The repository above the workspace is out of reach, but for its instructions.
                    if target.is_relative_to(self.root) or target.suffix == ".md":
                        with view.open(target) as opened:
                            yield folder / name, opened.read(_MAX_INSTRUCTION_BYTES + 1)
                        break

    def _admit(
        self, read: Iterable[str | Path], write: Iterable[str | Path]
    ) -> tuple[tuple[Path, ...], tuple[Path, ...]]:
        """The real paths. Raises Refused for one that a sandbox could have pointed elsewhere."""
        reads, writes = ([self.root / os.path.expanduser(path) for path in paths] for paths in (read, write))
        admitted = self._writable.admit(reads, writes)
        self._own.admit((), admitted[1])
        return admitted

    def _inspect(
        self, read: Sequence[Path], write: Sequence[Path], toolchains: Sequence[Path]
    ) -> tuple[Reach, Protection]:
        read, write = self._admit(read, write)
        toolchains = tuple(map(real, toolchains))
        repository = Repository.at(self.root)
        if not self._own.now.covers(repository.folder) and (git_folder := repository.outside_folder()):
            if self.root in write:
                write = (*write, git_folder)
            elif self.root in read:
                read = (*read, git_folder)
        for path in (*read, *write):
            refuse_unsafe(path)
        # Only what exists can be protected, and nobody else may be the one to make these.
        for own in (self._paths.config, self._paths.state, self._paths.cache):
            if within(own, (*read, *write)):
                private_folder(own)
        protection = self._surveyor.survey([*read, *write], toolchains)
        return plan(read, write, toolchains, protection), protection

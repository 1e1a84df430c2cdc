"""The folder that the agent works in."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

import anyio

from stockade.base.errors import Refused, UsageError
from stockade.base.settings import ProjectSettings, Settings
from stockade.base.text import decode_typed
from stockade.boundary.files import toolchains
from stockade.boundary.files.descriptors import open_regular, real
from stockade.boundary.files.exposure import Exposure, WritableFolders
from stockade.boundary.files.files import FileError, Files, View
from stockade.boundary.files.git import Repository
from stockade.boundary.files.openings import Openings
from stockade.boundary.files.origins import Origins
from stockade.boundary.files.protection import within
from stockade.boundary.files.reach import Reach, lasting, plan, refuse_unsafe
from stockade.boundary.files.survey import Surveyor
from stockade.boundary.files.user_programs import user_environment
from stockade.boundary.files.view import FileView
from stockade.config.paths import Paths, private_folder

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
_MAX_INSTRUCTION_BYTES = 1 << 20


class Workspace:
    """The project's folder: what may be reached in and around it, and what is protected there."""

    def __init__(
        self,
        root: Path,
        paths: Paths,
        settings: Settings,
        writable: WritableFolders,
        scrub: Callable[[str], None] = lambda value: None,
        borrowed: Sequence[Path] = (),
    ) -> None:
        """`scrub` is given each value that is found in the user's secret files.

        `borrowed` are folders of git objects that its repository needs, and which are only ever read.
        """
        self.root = real(root)
        if not self.root.is_dir():
            raise UsageError(f"The workspace {root} is not a folder. Start stockade in your project.")
        self._paths, self._writable = paths, writable
        # The folders that this workspace's own sandboxes can write, as opposed to another workbench's.
        self._own = WritableFolders(paths)
        self._admit((), [self.root])
        try:
            read, write = self._admit(settings.sandbox.read, settings.sandbox.write)
        except Refused as refusal:
            raise UsageError(f"In sandbox.read or sandbox.write: {refusal}") from None
        self._borrowed = self._admit(borrowed, ())[0]
        self._top = self._working_tree()
        # Git can make links anywhere in the working tree, so the host must follow none of them.
        writable.admit((), [self._top])
        project = _key(self.root)
        origins = Origins(self._top, paths.state / "origins" / _key(self._top))
        self.openings = Openings(self.root, settings.projects.get(str(self.root), ProjectSettings()))
        self.surveyor = Surveyor(self.root, paths, settings.sandbox.hidden, origins, self.openings, scrub)
        around = None if within(self._top, (self.root, *write)) else self._top
        # These are bash's home folder, and where this project's long output is saved.
        self.home = real(paths.cache) / "bash" / "v1" / project / "home"
        self.saved_output = real(paths.state) / "overflow" / project
        self._view = FileView(
            read=(*read, *self._borrowed, *filter(None, [around])),
            write=(self.root, *write),
            repository=around,
            home=self.home,
            saved=self.saved_output,
        )
        self._toolchains_stamp: object = None
        self.files = Files(
            root=self.root,
            readable=self._view.read,
            writable=self._view.write,
            surveyor=self.surveyor,
            staging=real(paths.state) / "staging",
            queues=WeakValueDictionary(),
        )

    @property
    def exposure(self) -> Exposure:
        return self._writable.now

    def use_temporary(self, folder: Path) -> None:
        """Makes this the folder that commands and the file tools know as /tmp."""
        self._admit((), [folder])
        self._view = replace(self._view, temporary=folder)

    def view(self) -> FileView:
        """What the built-in tools reach. It is the same object until a toolchain changes. Blocks."""
        environ = user_environment()
        if (stamp := toolchains.stamp(self.root, environ)) != self._toolchains_stamp:
            writable = (*self._view.changeable, *self._view.own)
            self._view = replace(
                self._view, toolchains=toolchains.detect(self.root, writable, self.exposure, environ)
            )
            self._toolchains_stamp = stamp
        return self._view

    def files_for(self, read: Sequence[Path], write: Sequence[Path]) -> Files:
        """The same files and queues for a caller with these grants. Raises Refused."""
        readable, writable = self._admit(read, write)
        return replace(self.files, readable=readable, writable=writable)

    async def reach(self, read: Sequence[Path], write: Sequence[Path]) -> Reach:
        """What an extension's launch with these grants gets. Raises Refused."""
        if not read and not write:
            return Reach()

        def work() -> Reach:
            roots = self.roots(read, write)
            if any(within(self._top, [each]) or within(each, [self._top]) for each in roots[1]):
                # The extension could make commits, so git's history no longer shows what the user has had.
                self.surveyor.origins.facts.add("history")
            protection = self.surveyor.survey([*roots[0], *roots[1]])
            return lasting(plan(*roots, (), protection), protection)

        return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)

    def roots(self, read: Sequence[Path], write: Sequence[Path]) -> tuple[tuple[Path, ...], tuple[Path, ...]]:
        """The real paths of a launch's shared folders, with git's own. Blocks, and raises Refused."""
        read, write = self._admit(read, write)
        if self.root in (*read, *write):
            read = tuple(dict.fromkeys((*read, *self._borrowed)))
        repository = Repository.at(self._top)
        if within(self._top, (*read, *write)) and not self._own.now.covers(repository.folder):
            inside = repository.folder if repository.folder == self._top / ".git" else None
            if git_folder := inside or repository.outside_folder():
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
        return read, write

    def _working_tree(self) -> Path:
        """The top of the repository that the workspace is in, or else the workspace itself.

        A repository that holds the whole home folder, or is somebody else's, is not the project's.
        """
        for repository in Repository.around(self.root)[:1]:
            if (top := repository.top) and not real(Path.home()).is_relative_to(top):
                with suppress(Refused, OSError):
                    refuse_unsafe(top)
                    if (repository.folder / "HEAD").stat().st_uid == self.root.stat().st_uid:
                        return top
        return self.root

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
        view = View(self.files.limited_to([top], []), self.surveyor.survey([self.root]))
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


def _key(folder: Path) -> str:
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]

"""Asks ripgrep, where the user has it, which files cannot match, so that grep need not read them.

Nothing that ripgrep prints reaches the model. grep opens each remaining file through the view and searches it
itself, so the result is the same with or without ripgrep. ripgrep gets no environment, reads no config or
ignore file, and is given only files that are not hidden.
"""

import os
import shutil
import subprocess
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from stockade.boundary.files.descriptors import real
from stockade.boundary.files.files import View
from stockade.boundary.files.protection import within
from stockade.boundary.files.user_programs import search_path
from stockade.tools.patterns import Deadline
from stockade.tools.walk import Folder, FolderStamps

# The first batch is small, because most searches reach their limit early. A smaller one needs no process.
FIRST_BATCH_FILES = 200
_MOST_BATCH_FILES = 16_000
_MOST_ARGUMENT_BYTES = 400_000
_OPTIONS = """
    --no-config --no-ignore --hidden --max-depth=1 --no-mmap --no-unicode --text --encoding=none
    --files-with-matches --null --no-messages
""".split()  # noqa: SIM905


def candidates(
    view: View,
    top: Path,
    folders: Iterable[Folder],
    stamps: FolderStamps,
    sieve: str | None,
    deadline: Deadline,
) -> Generator[tuple[Folder, Iterable[str]]]:
    """Each folder, with the names of its files that may match `sieve`, a pattern in ripgrep's syntax."""
    program = sieve and view.protection.complete and _program(view)
    if not program or not sieve:
        yield from ((folder, folder.files) for folder in folders)
        return
    with ExitStack() as processes:
        # ripgrep works on one batch while the next is listed.
        previous: _Batch | None = None
        for some in _batches(folders):
            batch = _Batch(top, some)
            if previous or sum(len(folder.files) for folder in some) >= FIRST_BATCH_FILES:
                batch.start([program, *_OPTIONS, "--regexp", sieve], processes)
            if previous:
                yield from previous.results(stamps, deadline)
            previous = batch
        if previous:
            yield from previous.results(stamps, deadline)


def _program(view: View) -> str | None:
    found = shutil.which("rg", path=search_path(view.files.root))
    return None if not found or within(real(Path(found)), view.files.writable) else found


def _batches(folders: Iterable[Folder]) -> Iterator[list[Folder]]:
    batch: list[Folder] = []
    wanted, files, size = FIRST_BATCH_FILES, 0, 0
    for folder in folders:
        batch.append(folder)
        files += len(folder.files)
        size += (len(folder.path) + 32) * (1 if folder.whole else len(folder.files))
        if files >= wanted or size > _MOST_ARGUMENT_BYTES:
            yield batch
            batch, wanted, files, size = [], min(wanted * 8, _MOST_BATCH_FILES), 0, 0
    if batch:
        yield batch


class _Batch:
    """Some folders, and the ripgrep process that searches them. If it fails, every file is a candidate."""

    def __init__(self, top: Path, folders: list[Folder]) -> None:
        self._top, self._folders = top, folders
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, command: list[str], processes: ExitStack) -> None:
        paths = []
        for folder in self._folders:
            place = self._relative(folder)
            paths += (
                [place] if folder.whole and folder.files else [f"{place}/{name}" for name in folder.files]
            )
        if paths:
            with suppress(OSError):
                self._process = subprocess.Popen(
                    [*command, "--", *paths],
                    cwd=self._top,
                    env={},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                )
                processes.enter_context(self._process)
                processes.callback(self._process.kill)

    def results(self, stamps: FolderStamps, deadline: Deadline) -> Iterator[tuple[Folder, Iterable[str]]]:
        found = self._found(deadline)
        # A running command could swap a file or a folder for a link while ripgrep reads. Its answer
        # would tell something of the link's target, so its word counts only for folders that did not change.
        steady = stamps.unchanged(folder.path for folder in self._folders) if found is not None else set()
        for folder in self._folders:
            if found is None or folder.path not in steady:
                yield folder, folder.files
            else:
                names = found.get(self._relative(folder))
                yield folder, names.intersection(folder.files) if names else ()

    def _found(self, deadline: Deadline) -> dict[str, set[str]] | None:
        if not self._process:
            return None
        output = None
        while output is None:
            with suppress(subprocess.TimeoutExpired):
                output = self._process.communicate(timeout=min(deadline.left(), 0.1))[0]
        found: dict[str, set[str]] = {}
        for path in os.fsdecode(output).split("\0"):
            place, _, name = path.rpartition("/")
            found.setdefault(place, set()).add(name)
        return found if self._process.returncode in (0, 1) else None

    def _relative(self, folder: Folder) -> str:
        return "." + folder.path.removeprefix(str(self._top).rstrip("/"))

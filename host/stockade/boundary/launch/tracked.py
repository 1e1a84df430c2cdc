"""Stand-ins for the credential files that git tracks, such as a test's key.

Hidden, such a file looks modified to git and breaks the tests that need it. So a command sees in its
place what `git show :PATH` would give it anyway. The real file is never read or compared: a command can
write the index, and a comparison would tell it whether it had guessed the content.
"""

import hashlib
import io
import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio

from stockade.boundary.files import descriptors, replacing
from stockade.boundary.files.git import Repository
from stockade.boundary.launch import Launch
from stockade.boundary.launch.launcher import OpenSandbox

_SCRIPT = 'printf ":%s\\n" "$@" | git cat-file --batch 2>/dev/null'
_HEADER = re.compile(rb"[0-9a-f]{40,64} \w+ (\d{1,9})\n")
_MAX_FILES, _MAX_BYTES, _SECONDS = 1000, 16 << 20, 20


class StandIns:
    """Gets git's copy of each hidden file that it tracks, and caches those copies in `folder`."""

    def __init__(self, root: Path, folder: Path, shell: str) -> None:
        self._root, self._folder, self._shell = root, folder, shell
        self._known: dict[Repository, tuple[object, Mapping[Path, Path]]] = {}

    async def find(self, sandbox: OpenSandbox, launch: Launch) -> dict[Path, Path]:
        """Maps hidden files to their stand-ins. Git runs only if an index or the hidden files changed."""
        found: dict[Path, Path] = {}
        for repository, stamp, files in await anyio.to_thread.run_sync(self._candidates, launch.hidden):
            if self._known.get(repository, (None,))[0] != stamp:
                assert repository.top
                output = await self._ask_git(sandbox, launch, repository.top, list(files))
                self._known[repository] = stamp, await anyio.to_thread.run_sync(self._store, files, output)
            found |= self._known[repository][1]
        return found

    def _candidates(self, hidden: Sequence[Path]) -> list[tuple[Repository, object, dict[Path, int]]]:
        """Each repository, with a stamp that changes when git's answer may, and its hidden files' modes."""
        modes: dict[Repository, dict[Path, int]] = {}
        for path in sorted(hidden, key=lambda path: len(path.parts))[:_MAX_FILES]:
            with suppress(OSError):
                mode = os.lstat(path).st_mode
                if stat.S_ISREG(mode) and path.is_relative_to(self._root) and str(path).isprintable():
                    for repository in Repository.around(path.parent)[:1]:
                        modes.setdefault(repository, {})[path] = 0o400 | mode & 0o100
        found: list[tuple[Repository, object, dict[Path, int]]] = []
        for repository, files in modes.items():
            with suppress(OSError):
                index = os.stat(repository.folder / "index")
                kept = [os.path.exists(path) for path in self._known.get(repository, (0, {}))[1].values()]
                if not all(kept):  # the cache was cleared
                    self._known.pop(repository, None)
                found.append((repository, (index.st_ino, index.st_ctime_ns, files), files))
        return found

    async def _ask_git(self, sandbox: OpenSandbox, launch: Launch, top: Path, files: Sequence[Path]) -> bytes:
        names = (str(path.relative_to(top)) for path in files)
        argv = (self._shell, "-c", _SCRIPT, "bash", *names)
        return (await sandbox.run(replace(launch, argv=argv, cwd=top, proxy=None), _SECONDS, _MAX_BYTES))[0]

    def _store(self, files: Mapping[Path, int], output: bytes) -> dict[Path, Path]:
        stored = {}
        for (path, mode), content in zip(files.items(), _answers(output), strict=False):
            if content is not None:
                file = descriptors.real(self._folder / f"{hashlib.sha256(content).hexdigest()}-{mode:o}")
                if not file.exists():
                    replacing.update(file, partial(bytes, content), ())
                file.chmod(mode)
                stored[path] = file
        return stored


def _answers(output: bytes) -> Iterator[bytes | None]:
    """What `git cat-file --batch` said of each name: its content, or None if it is not tracked."""
    stream = io.BytesIO(output)
    while line := stream.readline():
        if header := _HEADER.fullmatch(line):
            content = stream.read(int(header[1]))
            if stream.read(1) != b"\n":
                return
            yield content
        else:
            yield None

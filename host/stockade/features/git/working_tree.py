"""Reads and stages changes, leaving out the user's secret files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from stockade.base.errors import Refused, UsageError
from stockade.base.text import one_line, well_formed
from stockade.boundary.files.descriptors import real
from stockade.boundary.files.files import Files, View
from stockade.features.git.sandboxed import GitError, SandboxedGit
from stockade.tools.edits import diff as diff_of
from stockade.tools.listing import is_text, name_of
from stockade_protocol import pb

_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--relative")
_SUBMODULES = ("--submodule=short", "--ignore-submodules=dirty")
_BATCH = 200
_MAX_PATHS = 1000
_MAX_NEW_FILE_BYTES = 1 << 20
_MAX_NEW_BYTES = 16 << 20


class WorkingTree:
    def __init__(self, git: SandboxedGit, files: Files) -> None:
        self._git, self._files, self._root = git, files, git.root

    async def changes(self) -> list[pb.ChangedFile]:
        base, everything = await self._base(), self._pathspecs([])
        counted = await self._git.run(
            *_DIFF, *_SUBMODULES, "--no-renames", "--numstat", "-z", base, *everything
        )
        unmerged = await self._git.run("ls-files", "-z", "--unmerged")
        conflicted = {row.partition("\t")[2] for row in unmerged.split("\0")}
        found = {}
        for added, deleted, name in (row.split("\t", 2) for row in counted.split("\0") if row):
            if self._shown(name):
                counts = [int(count) if count.isdecimal() else 0 for count in (added, deleted)]
                found[name] = pb.ChangedFile(path=name, additions=counts[0], deletions=counts[1])
        for name in filter(self._shown, conflicted):
            found.setdefault(name, pb.ChangedFile(path=name)).conflicted = True
        for name, text in (await self._untracked([])).items():
            found[name] = pb.ChangedFile(path=name, additions=len((text or "").splitlines()), untracked=True)
        return [found[name] for name in sorted(found)]

    async def diff(self, paths: Sequence[str] = (), commit: str = "", staged: bool = False) -> str:
        """With no paths, of every file."""
        names = self._names(paths)
        if commit:
            if not (found := await self._commit(commit)):
                raise UsageError(f"{one_line(commit)} names no commit.")
            between = [await self._base(f"{found}^"), found]
        else:
            between = [*(["--cached"] if staged else []), await self._base()]
        command = (*_DIFF, *_SUBMODULES, *between)
        changed = await self._listed(*command, "--no-renames", "--name-only", "-z", *self._pathspecs(names))
        parts = [await self._git.run(*command, "--find-renames", *batch) for batch in _batches(changed)]
        if not commit and not staged:
            for name, text in (await self._untracked(names)).items():
                shown = one_line(name, 4096)
                parts.append(diff_of(shown, None, text) + "\n" if text else f"New file {shown}\n")
        return well_formed("".join(parts))

    async def add(self, paths: Sequence[str]) -> None:
        """With no paths, every change."""
        names = self._names(paths)
        listing = ("ls-files", "-z", "--others", "--exclude-standard")
        known = await self._listed(*listing, "--cached", *self._pathspecs(names))
        for name in names:
            if name != "." and not any(f"{each}/".startswith(f"{name}/") for each in known):
                raise UsageError(f"Cannot stage {one_line(name)}: there is no such file, or git ignores it.")
        for batch in _batches(await self._listed(*listing, "--modified", *self._pathspecs(names))):
            await self._git.run("add", "--all", *batch)

    async def has_staged(self) -> bool:
        return bool(await self._git.run(*_DIFF, "--cached", "--name-only", await self._base()))

    async def _base(self, revision: str = "HEAD") -> str:
        """That commit; before the first one, the empty tree."""
        if found := await self._commit(revision):
            return found
        await self._git.run("rev-parse", "--git-dir")
        return (await self._git.run("hash-object", "-t", "tree", "/dev/null")).strip()

    async def _commit(self, revision: str) -> str | None:
        if revision.startswith("-") or "\0" in revision or ":" in revision or len(revision) > 1000:
            return None
        with suppress(GitError):
            found = (
                await self._git.run("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")
            ).strip()
            return found if found.isalnum() else None
        return None

    async def _untracked(self, names: Sequence[str]) -> dict[str, str | None]:
        """Each with its text, unless it is binary, long or a link."""
        found = await self._listed(
            "ls-files", "-z", "--others", "--exclude-standard", *self._pathspecs(names)
        )

        def read(view: View) -> dict[str, str | None]:
            texts: dict[str, str | None] = dict.fromkeys(found)
            room = _MAX_NEW_BYTES
            for name in found:
                with suppress(OSError, Refused), view.open_real(self._root / name) as file:
                    size = min(room, _MAX_NEW_FILE_BYTES)
                    if len(data := file.read(size + 1)) <= size and b"\0" not in data:
                        texts[name], room = data.decode(errors="replace"), room - len(data)
            return texts

        return await self._files.use(read) if found else {}

    async def _listed(self, *arguments: str) -> list[str]:
        return list(filter(self._shown, dict.fromkeys((await self._git.run(*arguments)).split("\0"))))

    def _shown(self, name: str) -> bool:
        # The index is the workspace's to write, so a name in it may be anything.
        plain = bool(name) and is_text(name) and not name.startswith("/") and ".." not in name.split("/")
        return plain and not self._git.protection.hides(self._root / name)

    def _names(self, paths: Sequence[str]) -> list[str]:
        if len(paths) > _MAX_PATHS:
            raise UsageError(f"Name at most {_MAX_PATHS} paths at once, or their folder.")
        names = []
        for path in paths:
            named = self._root / os.path.normpath(self._files.absolute(path))
            # git records a link itself, so the last step is not followed.
            target = real(named.parent) / named.name
            if not target.is_relative_to(self._root):
                raise Refused(f"{one_line(path)} is outside the workspace, so git cannot reach it.")
            if self._git.protection.hides(target):
                raise Refused(
                    f"{one_line(path)} is protected: it may hold credentials. Ask the user instead."
                )
            names.append(name_of(target, self._root))
        return names

    def _pathspecs(self, names: Sequence[str]) -> list[str]:
        """Less the hidden files, since git stops at one that it cannot open."""
        hidden = (name_of(path, self._root) for path in self._git.launch.hidden if self._root in path.parents)
        wanted = [f":(literal){name}" if name != "." else name for name in names or ["."]]
        return ["--", *wanted, *(f":(exclude,literal){name}" for name in hidden)]


def _batches(names: Sequence[str]) -> Iterator[list[str]]:
    for start in range(0, len(names), _BATCH):
        yield ["--", *(f":(literal){name}" for name in names[start : start + _BATCH])]

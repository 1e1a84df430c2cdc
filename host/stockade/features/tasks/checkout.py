"""The git steps behind tasks. Each runs in a sandbox that can write to only one existing working tree.

A task is a repository of its own, which borrows the project's objects read-only. A linked worktree would not
do, because it must write to the project's refs and objects, and so could move or destroy the user's branch.
Commits travel from a task to the project as a bundle, so no git that can write to the project ever obeys a
task's config.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.text import one_line
from stockade.boundary.files import Workspace
from stockade.boundary.files.git import Repository
from stockade.features.git import Git
from stockade.features.git.sandboxed import GitError, SandboxedGit
from stockade.features.git.working_tree import WorkingTree

_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--submodule=short")
_SNAPSHOT = "refs/stockade/snapshot"
_CARRIED_KEYS = r"^(user\.(name|email)|core\.(autocrlf|eol))$"
_STAND_IN_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "stockade"), ("EMAIL", "stockade@localhost"))
}


class Checkout:
    """One working tree, the project's or a task's, and the sandboxed git that works in it."""

    def __init__(self, git: Git, workspace: Workspace) -> None:
        self._git, self._workspace = git, workspace

    @property
    def repository(self) -> Repository:
        if not (found := Repository.around(self._workspace.root)):
            raise UsageError("Tasks need a git repository. Run `git init`, and make a first commit.")
        return found[0]

    @property
    def top(self) -> Path:
        assert self.repository.top
        return self.repository.top

    async def head(self) -> str:
        async with self._open() as git:
            return await _head(git)

    async def clone_into(self, folder: Path, name: str, branch: str, base: str, carried: str = "") -> None:
        """Fills an empty folder with `base`, and with the files of `carried` as uncommitted changes."""
        async with self._open(write=[folder]) as git:
            # The ref keeps git from pruning the objects that the task borrows.
            await git.run("update-ref", _ref_of(name), carried or base)
            await git.run("clone", "--quiet", "--shared", "--no-checkout", str(self.top), str(folder))
            inside = replace(git, launch=replace(git.launch, cwd=folder))
            await inside.run("remote", "remove", "origin")
            for entry in (
                await _or_nothing(git, "config", "-z", "--local", "--get-regexp", _CARRIED_KEYS)
            ).split("\0"):
                if entry:
                    await inside.run("config", *entry.partition("\n")[::2])
            exclude = str(self.repository.common / "info/exclude")
            await git.copy(exclude, str(folder / ".git/info/exclude"))
            await inside.run("checkout", "--quiet", "-B", branch, carried or base)
            if carried:
                await inside.run("reset", "--quiet", base)

    async def snapshot(self, message: str) -> tuple[str, str]:
        """Gives HEAD, and a commit that also holds the uncommitted work. The index and the branch stay.

        Ignored files and the user's secrets are left out.
        """
        async with self._open() as git:
            head = await _head(git)
            merging = (await _or_nothing(git, "rev-parse", "--quiet", "--verify", "MERGE_HEAD")).split()
            if conflicted := await _conflicted(git):
                raise UsageError(_unresolved(conflicted))
            index = str(self.repository.folder / "stockade-index")
            await git.run("read-tree", "-m", f"--index-output={index}", await _line(git, "write-tree"))
            aside = _with(git, GIT_INDEX_FILE=index)
            await WorkingTree(aside, self._workspace.files).add([])
            tree = await _line(aside, "write-tree")
            if merging:
                await _refuse_markers(git, head, merging[0], tree)
            elif tree == await _line(git, "rev-parse", "HEAD^{tree}"):
                return head, head
            return head, await _commit(git, tree, [head, *merging], message)

    async def bundle(self, tip: str, base: str) -> Path | None:
        """Writes the commits that the project lacks to a file, if there are any."""
        file = self.repository.folder / "stockade.bundle"
        async with self._open() as git:
            if await _is_ancestor(git, tip, base):
                return None
            await git.run("update-ref", _SNAPSHOT, tip)
            await git.run("bundle", "create", "--quiet", str(file), _SNAPSHOT, f"^{base}")
        return file

    async def fetch(self, name: str, bundle: Path, folder: Path) -> str:
        """Takes in a task's bundle, which lies in `folder`, and gives its commit."""
        async with self._open(read=[folder]) as git:
            options = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
            await git.run("fetch", *options, str(bundle), f"+{_SNAPSHOT}:{_ref_of(name)}")
            return await _line(git, "rev-parse", "--verify", f"{_ref_of(name)}^{{commit}}")

    async def diff(self, tip: str, since: str = "") -> tuple[str, str]:
        """A summary and a patch of what `tip` adds to `since`, or else to the branch that is checked out."""
        between = (since, tip) if since else (f"HEAD...{tip}",)
        async with self._open() as git:
            summary = await _line(git, *_DIFF, "--shortstat", *between, "--")
            return summary, await git.run(*_DIFF, "--no-relative", "--find-renames", *between, "--")

    async def merge(self, tip: str, message: str) -> str | None:
        """Moves the branch that is checked out, or changes nothing at all.

        It gives None when that is done. If the two sides conflict, it gives the branch's commit.
        """
        async with self._open() as git:
            if not await _or_nothing(git, "symbolic-ref", "--quiet", "HEAD"):
                raise UsageError("No branch is checked out, so there is none to merge into. Switch to one.")
            if await _is_ancestor(git, tip, head := await _head(git)):
                return None
            if not await _is_ancestor(git, head, tip):
                # This merges in memory. A git older than 2.38 cannot, which counts as a conflict.
                if not (tree := await _or_nothing(git, "merge-tree", "--write-tree", head, tip)):
                    return head
                tip = await _commit(git, tree.split()[0], [head, tip], message)
            await self._refuse_protected(git, head, tip)
            try:
                await git.run("merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", tip)
            except GitError as error:
                raise UsageError(f"Nothing was merged, and no file has changed. {error}") from None
        return None

    async def apply(self, since: str, tip: str) -> None:
        """Makes those changes in the working tree without committing them: all of them, or none."""
        patch = str(self.repository.folder / "stockade.patch")
        async with self._open() as git:
            await self._refuse_protected(git, since, tip)
            await git.run("diff-tree", "--patch", "--binary", f"--output={patch}", since, tip)
            try:
                await git.run("apply", "--whitespace=nowarn", patch)
            except GitError as error:
                raise UsageError(f"Nothing was applied, and no file has changed. {error}") from None

    async def catch_up(self, snapshot: str, theirs: str) -> list[str]:
        """Commits the work as `snapshot` has it, merges `theirs` into it, and names the files in conflict."""
        async with self._open() as git:
            await git.run("reset", "--quiet", snapshot)
            try:
                await (await _identified(git)).run(
                    "merge", "--no-edit", "--no-gpg-sign", "--no-overwrite-ignore", theirs
                )
            except GitError:
                if not (conflicted := await _conflicted(git)):
                    raise
                return conflicted
        return []

    async def publish(self, branch: str, tip: str, before: str) -> str:
        """Puts a branch at `tip`, and gives its name. It is a new one if the user has used this one."""
        async with self._open() as git:
            now = (await _or_nothing(git, "rev-parse", "--quiet", "--verify", f"refs/heads/{branch}")).strip()
            if now in ("", before):
                # Git refuses to move a branch that is checked out anywhere.
                with suppress(GitError):
                    await git.run("branch", "--force", "--no-track", branch, tip)
                    return branch
            if now != tip:
                await git.run("branch", "--force", "--no-track", branch := f"{branch}-{tip[:7]}", tip)
        return branch

    async def forget(self, name: str, merged_branch: str = "") -> None:
        async with self._open() as git:
            await _or_nothing(git, "update-ref", "-d", _ref_of(name))
            if merged_branch:
                await _or_nothing(git, "branch", "--delete", merged_branch)

    async def _refuse_protected(self, git: SandboxedGit, old: str, new: str) -> None:
        """A sandbox cannot write these, so git would stop half way. They also deserve a second look."""
        changed = (await git.run("diff-tree", "-r", "--name-only", "-z", old, new)).split("\0")
        paths = {name: self.top / name for name in changed if name}
        protected = [
            name
            for name, path in paths.items()
            if git.protection.hides(path)
            or git.protection.runs_by_itself(path)
            or not path.is_relative_to(self._workspace.root)
        ]
        if protected:
            raise Refused(
                f"Nothing was changed, because the task changes {listed(protected)}. What runs by itself, "
                "holds a secret or lies outside the workspace is yours to change. Keep the task, look at its "
                "branch, and run `git merge` yourself."
            )

    @asynccontextmanager
    async def _open(
        self, read: Sequence[Path] = (), write: Sequence[Path] = ()
    ) -> AsyncIterator[SandboxedGit]:
        async with self._git.sandboxed(also_read=read, also_write=write) as git:
            no_hooks = {"GIT_CONFIG_KEY_0": "core.hooksPath", "GIT_CONFIG_VALUE_0": "/dev/null"}
            yield _with(git, GIT_CONFIG_COUNT="1", GIT_NO_REPLACE_OBJECTS="1", **no_hooks)


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 10} more" * (len(names) > 10)
    return ", ".join(one_line(name) for name in names[:10]) + more


def _ref_of(name: str) -> str:
    return f"refs/stockade/tasks/{name}"


def _with(git: SandboxedGit, **variables: str) -> SandboxedGit:
    return replace(git, launch=replace(git.launch, env={**git.launch.env, **variables}))


async def _line(git: SandboxedGit, *arguments: str) -> str:
    return (await git.run(*arguments)).strip()


async def _or_nothing(git: SandboxedGit, *arguments: str) -> str:
    with suppress(GitError):
        return await git.run(*arguments)
    return ""


async def _head(git: SandboxedGit) -> str:
    await git.run("rev-parse", "--git-dir")
    if not (head := (await _or_nothing(git, "rev-parse", "--quiet", "--verify", "HEAD^{commit}")).strip()):
        raise UsageError("A task starts from a commit, and this repository has none. Make one first.")
    if not head.isalnum():
        raise StockadeError("git gave no commit's name for HEAD.")
    return head


async def _is_ancestor(git: SandboxedGit, older: str, newer: str) -> bool:
    return not await _line(git, "rev-list", "--max-count=1", older, f"^{newer}", "--")


async def _identified(git: SandboxedGit) -> SandboxedGit:
    """Git makes no commit for somebody who has not told it their name."""
    return git if await _or_nothing(git, "var", "GIT_COMMITTER_IDENT") else _with(git, **_STAND_IN_IDENTITY)


async def _commit(git: SandboxedGit, tree: str, parents: Sequence[str], message: str) -> str:
    options = [word for parent in parents for word in ("-p", parent)]
    return await _line(await _identified(git), "commit-tree", *options, "-m", message, tree)


async def _conflicted(git: SandboxedGit) -> list[str]:
    rows = (await git.run("ls-files", "-z", "--unmerged", "--full-name", ":/")).split("\0")
    return list(dict.fromkeys(row.partition("\t")[2] for row in rows if row))


async def _refuse_markers(git: SandboxedGit, ours: str, theirs: str, tree: str) -> None:
    """`git add` calls a file resolved even if the markers are still in it."""
    found = [
        set((await git.run("diff-tree", "-r", "--name-only", "-z", "-G^<<<<<<< ", side, tree)).split("\0"))
        for side in (ours, theirs)
    ]
    if marked := sorted(found[0] & found[1] - {""}):
        raise UsageError(_unresolved(marked))


def _unresolved(names: Sequence[str]) -> str:
    return (
        f"The conflicts in {listed(names)} are not resolved yet. Have them resolved and staged with git add."
    )

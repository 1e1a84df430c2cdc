"""What git would run or trust, found by reading its files."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from stockade.boundary.files import gitconfig
from stockade.boundary.files.descriptors import peek, real
from stockade.boundary.files.gitconfig import Config, locate
from stockade.policy.git_config import local_path

# Keys whose value is a command line.
_COMMAND = re.compile(
    r"core\.(fsmonitor|sshcommand|editor|pager|askpass|gitproxy)|sequence\.editor|diff\.external|alias\..*"
    r"|(filter|diff|merge|hook|gpg|credential|difftool|mergetool)\.(.*\.)?"
    r"(clean|smudge|process|textconv|command|cmd|driver|program|helper)"
)
_NAMES_A_REMOTE = re.compile(r"branch\..+\.(push)?remote|remote\.pushdefault")


@dataclass(frozen=True)
class Repository:
    folder: Path  # what git calls the git directory
    top: Path | None = None  # its working tree, where that is known

    @classmethod
    def at(cls, top: Path) -> "Repository":
        """The repository that `top/.git` is, or points to."""
        dot_git = top / ".git"
        return cls(_pointer(dot_git, "gitdir: ") or real(dot_git), top)

    @classmethod
    def around(cls, path: Path) -> "list[Repository]":
        """Those whose working tree holds the path, nearest first."""
        return [cls.at(top) for top in (path, *path.parents) if os.path.lexists(top / ".git")]

    @property
    def common(self) -> Path:
        return _pointer(self.folder / "commondir") or self.folder

    def config(self) -> Config:
        return Config().load(self.common / "config").load(self.folder / "config.worktree")

    def trusted(self, config: Config) -> Iterator[Path]:
        """Hooks, pointers and the programs that `config` names, whether or not they exist."""
        yield from (self.common / "hooks", self.folder / "commondir", self.folder / "gitdir")
        if self.top:
            # If .git is a link to a folder, the way through it to the config is what holds it in place.
            yield self.top / (".git/config" if os.path.isdir(self.top / ".git") else ".git")
        # Hooks run in the working tree, but in the git directory during a push or if there is none.
        bases = [locate(value, self.folder) for value in config.values("core.worktree")]
        bases += [self.top, self.folder] if self.top else [self.folder]
        for base in bases:
            for value in config.values("core.hookspath"):
                hooks = locate(value, base)
                yield hooks
                if hooks.name == "_":  # husky's stubs, which run their namesakes one folder up
                    yield hooks.parent
        for key, value in config.entries:
            if _COMMAND.fullmatch(key):
                words = (word for word in re.findall(r"""[^\s"'!;|&]+""", value) if "/" in word)
                named = (locate(word, base) for word in words for base in bases)
                yield from (path for path in named if os.path.isfile(path))

    def local_remotes(self, config: Config, names: set[str]) -> Iterator[Path]:
        """The folders where the user's next push could find a repository on this machine, and run its hooks.

        `names` are those of remotes that there are or have been. Git takes one with no address for a path.
        """
        urls = {key: value for key, value in config.entries if re.fullmatch(r"remote\..+\.(push)?url", key)}
        names.update(key.removeprefix("remote.").rpartition(".")[0] for key in urls)
        names.update(value for key, value in config.entries if _NAMES_A_REMOTE.fullmatch(key))
        addresses = [value for key, value in config.entries if key in urls]
        for name in {"origin", *names} - {"."}:
            if f"remote.{name}.url" not in urls:
                # These two folders hold an older form of a remote's address.
                older = (peek(self.common / kind / name, 8192) or "" for kind in ("remotes", "branches"))
                addresses += [name, *re.findall(r"(?m)^(?:URL:\s*)?([^#\n]+)", "\n".join(older))]
        for path in filter(None, map(local_path, addresses)):
            yield from (locate(path.rstrip("/ ") + end, self.top or self.folder) for end in ("", ".git"))

    def outside_folder(self) -> Path | None:
        """The folder elsewhere that git needs for a linked worktree or a submodule.

        The workspace can forge a pointer to any repository, so that repository must point back.
        """
        if self.top is None or self.folder.is_relative_to(self.top):
            return None
        if _pointer(self.folder / "gitdir") == self.top / ".git":
            common = self.common  # read once, so that what is checked is what is returned
            return common if self.folder.parent == common / "worktrees" else None
        trees = self.config().values("core.worktree")
        return self.folder if trees and real(locate(trees[-1], self.folder)) == self.top else None


def remote_of(folder: Path) -> str:
    """The address of the repository that holds the folder, less any login or token. Empty if it has none."""
    for repository in Repository.around(folder)[:1]:
        config = repository.config()
        others = [value for key, value in config.entries if re.fullmatch(r"remote\..*\.url", key)]
        for address in [*config.values("remote.origin.url"), *others]:
            return re.sub(r"(?s)(?<=://).*@|[?#].*", "", address)
    return ""


def _pointer(file: Path, prefix: str = "") -> Path | None:
    text = peek(file, 8192)
    if not text or not text.startswith(prefix):
        return None
    return real(file.parent / text.removeprefix(prefix).partition("\0")[0].rstrip("\r\n"))


def users_settings(root: Path) -> list[tuple[str, str]]:
    """The entries of the system's and the user's config that git would obey in this folder."""
    repositories = Repository.around(root)[:1]

    def applies(condition: str) -> bool:
        kind, _, pattern = condition.partition(":")
        pattern = os.path.expanduser(pattern) + ("*" if pattern.endswith("/") else "")
        pattern = pattern if pattern.startswith("/") else f"*/{pattern}"
        fold = str.lower if kind == "gitdir/i" else str
        return kind.startswith("gitdir") and any(
            fnmatchcase(fold(str(repository.folder)), fold(pattern)) for repository in repositories
        )

    return gitconfig.user_config(applies).entries

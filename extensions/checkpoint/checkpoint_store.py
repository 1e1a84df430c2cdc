"""Snapshots in a git directory of the extension's own, so the user's repository is never written."""

import hashlib
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

KEEP_DAYS = 30
# The sandbox hides only the credentials that were there when it started, and .stockade cannot be restored.
EXCLUDED = ".env\n.env.*\n!.env.example\n.envrc\n*.key\n.stockade/\n"
# Files go in and come out byte for byte, whatever .gitattributes says.
ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"


class Store:
    """Every method blocks."""

    def __init__(self, workspace: Path) -> None:
        self.workspace = workspace
        self.folder = Path.home() / f"v1-{hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]}.git"
        self.index = Path(tempfile.gettempdir()) / f"{self.folder.stem}.index"
        self.lock = threading.Lock()

    def save(self) -> str:
        """Gives the id of a tree that holds every file that git does not ignore."""
        with self.opened():
            return self.snapshot()

    def differences(self, old: str, new: str) -> list[str]:
        return self.git("diff-tree", "-r", "-z", "--name-only", old, new).split("\0")[:-1]

    def restore(self, tree: str) -> None:
        """Files that the last snapshot has and this one lacks are deleted."""
        with self.opened():
            self.git("read-tree", "--reset", "-u", tree)

    def forget_old(self) -> None:
        with self.opened():
            self.snapshot()
            refs = self.git("for-each-ref", "--format=%(refname)", "refs/days").split()
            old = [ref for ref in refs if int(ref.split("/")[2]) < today() - KEEP_DAYS]
            for ref in old:
                self.git("update-ref", "-d", ref)
            if old:
                self.git("prune", "--expire=1.day.ago")

    def snapshot(self) -> str:
        # Status 1 is for the protected files, which cannot be read and are left out.
        self.git("add", "--all", "--ignore-errors", tolerated=1)
        tree = self.git("write-tree").strip()
        self.git("update-ref", f"refs/days/{today()}/{tree}", tree)
        return tree

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Several hosts may share the folder, so each works on a copy of the index, which is only a cache."""
        with self.lock:
            if not (self.folder / "info/attributes").exists():
                self.git("init", "--quiet", "--template=")
                (self.folder / "info").mkdir(exist_ok=True)
                (self.folder / "info/exclude").write_text(EXCLUDED)
                (self.folder / "info/attributes").write_text(ATTRIBUTES)
            shared = self.folder / "index"
            if not self.index.exists() and shared.exists():
                copy(shared, self.index)
            yield
            if self.index.exists():
                copy(self.index, shared)

    def git(self, *arguments: str, tolerated: int = 0) -> str:
        env = {"GIT_DIR": self.folder, "GIT_WORK_TREE": self.workspace, "GIT_INDEX_FILE": self.index}
        options = ["-c", "safe.directory=*", "-c", "advice.addEmbeddedRepo=false"]
        if os.access(excludes := self.workspace / ".git/info/exclude", os.R_OK):
            options += ["-c", f"core.excludesFile={excludes}"]
        try:
            done = subprocess.run(
                ["git", *options, *arguments],
                cwd=self.workspace,
                env={
                    **os.environ,
                    **{name: str(path) for name, path in env.items()},
                    "GIT_CONFIG_NOSYSTEM": "1",
                },
                capture_output=True,
                text=True,
                errors="replace",
            )
        except FileNotFoundError:
            raise RuntimeError("Checkpoints need git, and the sandbox has none. Install it.") from None
        if done.returncode not in (0, tolerated):
            raise RuntimeError(f"git {arguments[0]} failed: {done.stderr.strip()}")
        return done.stdout


def copy(source: Path, target: Path) -> None:
    """Atomic. It keeps the file's time, by which git knows which entries it cannot trust."""
    status, partial = source.stat(), target.with_suffix(f".{os.urandom(6).hex()}")
    shutil.copyfile(source, partial)
    os.utime(partial, ns=(status.st_atime_ns, status.st_mtime_ns))
    partial.replace(target)


def today() -> int:
    return int(time.time() // 86400)

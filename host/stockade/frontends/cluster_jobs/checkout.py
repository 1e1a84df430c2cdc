"""A task's working tree in its pod: fetches it, and afterwards makes a patch of what changed."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from stockade.base.errors import StockadeError
from stockade.boundary.launch import Launch
from stockade.boundary.launch.launcher import Launcher
from stockade.frontends.cluster_jobs.order import GIT_CREDENTIALS, Order

_HISTORY = 100
_FETCH_SECONDS = _DIFF_SECONDS = 1800
# The file is read-only, and git's own helper would try to save the credentials again after it has used them.
_HELPER = f'!f() {{ test "$1" != get || git credential-store --file={GIT_CREDENTIALS} get; }}; f'
# Git would record a repository inside the tree as a link to one of its commits, and leave out its files.
# An ignored file belongs in the patch if the agent added it to its own index with --force.
_DIFF = """
find . -mindepth 2 -name .git -prune -exec rm -rf {} + &&
git add --all &&
GIT_INDEX_FILE=.git/index git ls-files -z --cached --ignored --exclude-standard |
  git update-index --add --remove -z --stdin &&
git diff --cached --binary --output="$GIT_DIR/changes" "$0" &&
git diff --cached --name-only --no-renames -z --output="$GIT_DIR/names" "$0"
"""


@dataclass(frozen=True)
class PodCheckout:
    tree: Path
    # A copy of .git as it was fetched, which no command of the agent's can reach.
    pristine: Path
    order: Order

    def fetch(self) -> None:
        """Git runs unconfined here, before anything in the tree could have been chosen by the agent."""
        self.tree.mkdir()
        source = ("--", self.order.repository, self.order.commit)
        self._git("init", "--quiet", "--initial-branch=task")
        self._git("-c", f"credential.helper={_HELPER}", "fetch", "--quiet", f"--depth={_HISTORY}", *source)
        self._git("reset", "--quiet", "--hard", self.order.commit)
        # The audit records take the repository's name from here.
        self._git("config", "remote.origin.url", self.order.repository)
        self._git("config", "user.name", "stockade")
        self._git("config", "user.email", "stockade@localhost")
        shutil.copytree(self.tree / ".git", self.pristine)

    def _git(self, *arguments: str) -> None:
        failure = f"Cannot fetch {self.order.commit[:10]} from {self.order.repository}"
        env = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
        try:
            done = subprocess.run(
                ["git", *arguments], cwd=self.tree, env=env, capture_output=True, timeout=_FETCH_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise StockadeError(f"{failure} within {_FETCH_SECONDS // 60} minutes.") from None
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())
            raise StockadeError(f"{failure} ({said}). A private repository needs the Secret stockade-git.")

    async def changes(self, launcher: Launcher) -> tuple[bytes, list[str]]:
        """The patch from the commit to the tree, whether or not the agent committed, and the paths in it.

        The agent has had the tree, so git now runs in a sandbox, and with the pristine config.
        """
        launch = Launch(
            argv=("sh", "-c", _DIFF, self.order.commit),
            cwd=self.tree,
            env={"GIT_DIR": str(self.pristine), "GIT_WORK_TREE": str(self.tree)},
            write=(self.tree, self.pristine),
        )
        async with (await launcher.choose(launch)).open("patch") as sandbox:
            output, status = await sandbox.run(launch, _DIFF_SECONDS, 1 << 24)
        if status != 0:
            raise StockadeError(f"No patch could be made: {output[-1000:].decode(errors='replace').strip()}")
        names = (self.pristine / "names").read_bytes().decode(errors="replace").split("\0")[:-1]
        return (self.pristine / "changes").read_bytes(), names

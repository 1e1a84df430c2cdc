"""Works out which commit of which repository a job's tasks start from."""

import re
from collections.abc import Callable
from urllib.parse import urlsplit

from stockade.base.errors import UsageError
from stockade.base.text import one_line
from stockade.features.git.sandboxed import GitError, SandboxedGit
from stockade.host import Options, open_workbench

_FULL_HASH = re.compile(r"[0-9a-f]{40}")
_SCP_STYLE = re.compile(r"(?:[\w.-]+@)?([\w.-]{2,}):(?!//)/?([^:@]+)")


async def locate(repository: str | None, commit: str, warn: Callable[[str], None]) -> tuple[str, str]:
    """Gives the repository's URL and the commit's full hash. The current folder supplies what is missing."""
    if repository and _FULL_HASH.fullmatch(commit):
        return cloneable(repository), commit
    options = Options(only=(), front_end="job")
    async with open_workbench(options, preload=False) as workbench, workbench.features.git.reading() as git:
        return await _from_checkout(git, repository, commit, warn)


async def _from_checkout(
    git: SandboxedGit, repository: str | None, commit: str, warn: Callable[[str], None]
) -> tuple[str, str]:
    try:
        full = (await git.run("rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}")).strip()
    except GitError:
        raise UsageError(
            f"This folder has no commit {one_line(commit)}. Run this in the project's clone, or give "
            "--repository and the commit's full hash."
        ) from None
    if not repository:
        try:
            repository = (await git.run("config", "--get", "remote.origin.url")).strip()
        except GitError:
            raise UsageError("This project has no remote named origin. Give --repository URL.") from None
        if not await git.run("for-each-ref", "--count=1", f"--contains={full}", "refs/remotes/origin"):
            raise UsageError(
                f"The commit {full[:10]} is on no branch of origin, so the cluster cannot fetch it. Push it, "
                "or name another with --commit."
            )
    if commit == "HEAD" and await git.run("status", "--porcelain", "--untracked-files=no"):
        warn(f"The tasks start from {full[:10]}, without your uncommitted changes.")
    return cloneable(repository), full


def cloneable(address: str) -> str:
    """The URL that a pod fetches from. It has no SSH key, and a password here would be shown to the team."""
    if scp := _SCP_STYLE.fullmatch(address):
        return f"https://{scp[1]}/{scp[2]}"
    try:
        url = urlsplit(address)
    except ValueError:
        url = urlsplit("")
    if url.scheme == "ssh" and url.hostname:
        return f"https://{url.hostname}{url.path}"
    if url.scheme in ("https", "http", "git") and url.hostname:
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    raise UsageError("The cluster cannot fetch from that repository. Give --repository with an https:// URL.")

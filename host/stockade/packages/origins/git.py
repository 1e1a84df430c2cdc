"""Fetches one commit. There is never a checkout, so no hook, filter or submodule gets a turn."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import anyio
import anyio.to_thread

from stockade.base.errors import StockadeError, UsageError
from stockade.base.settings import NetworkSettings
from stockade.boundary.code import snapshot
from stockade.boundary.files.user_programs import search_path
from stockade.packages import archives, building
from stockade.packages.fetcher import Fetcher
from stockade.policy.spec import Spec

_PASSED = (
    *("HOME", "USER", "LOGNAME", "TMPDIR", "DISPLAY", "DBUS_", "XDG_", "SSH_", "SSL_CERT_", "GH_", "GCM_"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "CURL_CA_BUNDLE", "GITHUB_TOKEN"),
    *("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_TERMINAL_PROMPT", "GIT_CONFIG_", "GIT_EXEC_PATH"),
)
_SETTINGS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false")
# These outrank the package's own .gitattributes.
_ATTRIBUTES = "* -filter -text -eol -ident -export-subst -export-ignore -working-tree-encoding\n"


async def download(spec: Spec, folder: Path, fetcher: Fetcher) -> Spec:
    repository = folder.with_name("repository.git")
    env = _environment(fetcher.settings.network)
    if not (program := shutil.which("git", path=env["PATH"])):
        raise UsageError(f"{spec} needs git, which is not on PATH. Install git.")

    async def git(*arguments: str, own: bool = False) -> str:
        """`own` leaves out the user's config, which only the fetch needs."""
        bare = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": "0"}
        done = await anyio.run_process(
            [program, *(word for each in _SETTINGS for word in ("-c", each)), *arguments],
            cwd=folder.parent,
            env=env | {"GIT_DIR": str(repository)} | (bare if own else {}),
            stdin=subprocess.DEVNULL,
            check=False,
        )
        if done.returncode:
            detail = re.sub(r"(?<=://)[^/\s]+@", "", done.stderr.decode(errors="replace")).strip()[-1000:]
            raise StockadeError(f"Cannot fetch {spec}. Check its address and ref, and your access.\n{detail}")
        return done.stdout.decode(errors="replace")

    await git("init", "--quiet", "--bare", "--template=", own=True)
    (repository / "info").mkdir(exist_ok=True)
    (repository / "info/attributes").write_text(_ATTRIBUTES)
    fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
    try:
        await git(*fetch, "--depth=1", "--", spec.name, spec.ref or "HEAD")
        wanted = "FETCH_HEAD"
    except StockadeError:
        if not re.fullmatch("[0-9a-f]{7,40}", spec.ref):
            raise
        # Not every server hands over a commit by its hash, and none by a short one.
        await git(*fetch, "--", spec.name, "+refs/heads/*:refs/all/heads/*", "+refs/tags/*:refs/all/tags/*")
        wanted = spec.ref
    commit = (await git("rev-parse", "--verify", f"{wanted}^{{commit}}", own=True)).strip()
    if spec.exact and commit != spec.ref:
        raise StockadeError(f"{spec} led to another commit, {commit}. Name that one if you mean it.")
    sizes = [line.split()[3] for line in (await git("ls-tree", "-r", "-l", commit, own=True)).splitlines()]
    if sum(int(size) for size in sizes if size.isdecimal()) > snapshot.MAX_BYTES:
        raise UsageError(f"{spec} is over an extension's limit of {snapshot.MAX_BYTES >> 20} MiB.")
    tar = folder.with_name("package.tar")
    await git("archive", "--format=tar", f"--output={tar}", commit, own=True)
    await anyio.to_thread.run_sync(archives.unpack, tar, folder, str(spec))
    await building.build_if_needed(spec, folder, fetcher)
    return spec.at(commit)


def _environment(network: NetworkSettings) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if name.upper().startswith(_PASSED)}
    env |= {"PATH": search_path(), "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file", "GIT_NO_LAZY_FETCH": "1"}
    if not os.isatty(0):
        env.setdefault("GIT_TERMINAL_PROMPT", "0")
    if network.proxy:
        env |= dict.fromkeys(("http_proxy", "https_proxy", "HTTPS_PROXY"), network.proxy)
    if bundle := network.ca_bundle or env.get("GIT_SSL_CAINFO") or env.get("SSL_CERT_FILE"):
        env["GIT_SSL_CAINFO"] = str(Path(bundle).expanduser().absolute())
    return env

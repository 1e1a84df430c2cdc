"""Installs npm packages into the cache, once, without running any of their code."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from platform import machine

import anyio

from stockade.base.errors import StockadeError
from stockade.base.settings import NetworkSettings
from stockade.boundary.files.user_programs import search_path
from stockade.boundary.launch import Platform
from stockade.config.paths import bundled
from stockade.packages.runtimes import npm_project
from stockade.packages.runtimes.cache import cached
from stockade.packages.runtimes.node_installation import Node

_PASSED = {
    *("HOME", "TMPDIR", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "SYSTEMROOT", "TEMP"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "NODE_EXTRA_CA_CERTS", "NPM_TOKEN", "NODE_AUTH_TOKEN"),
}
_OPTIONS = (
    *("--ignore-scripts", "--no-bin-links", "--omit=dev", "--legacy-peer-deps", "--install-strategy=hoisted"),
    *("--package-lock", "--lockfile-version=3", "--omit-lockfile-registry-resolved", "--save"),
    *("--no-global", "--no-dry-run", "--no-package-lock-only", "--no-audit", "--no-fund"),
    *("--no-update-notifier", "--no-color", "--loglevel=error"),
)
WITH_PEERS = "--no-legacy-peer-deps"
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s]+@")


@dataclass(frozen=True)
class Npm:
    """`locked` and `resolved` return a folder that holds node_modules."""

    node: Node
    cache: Path
    network: NetworkSettings
    progress: Callable[[str], None]
    platform: Platform | None = None  # None for the host's own
    command: Sequence[str] = ()  # in place of npm

    async def locked(self, project: Path, what: str) -> Path:
        """Exactly what the lock file names, for a project of stockade's own."""
        files = [project / "package.json", project / "package-lock.json"]

        async def build(folder: Path) -> None:
            self.progress(f"Installing {what}; this happens once")
            for file in files:
                shutil.copyfile(file, folder / file.name)
            await self.run(what, folder, "ci", "--prefer-offline", WITH_PEERS)

        digest = hashlib.sha256(files[1].read_bytes()).hexdigest()
        return await cached(self.cache, "npm-locked", [digest, self._target()], build)

    async def resolved(self, owner: str, needs: npm_project.NpmNeeds, peers: bool = False) -> Path:
        """An extension's packages, at the versions in its lock file if it has one. `peers` adds theirs."""

        async def build(folder: Path) -> None:
            self.progress(f"Installing {', '.join(needs.names)} for {owner}")
            await self._apply(owner, needs, folder, "ci" if needs.exact else "install", *[WITH_PEERS] * peers)

        return await cached(
            self.cache, "npm-packages", [astuple(needs), self._target(), *[True] * peers], build
        )

    async def lock(self, owner: str, needs: npm_project.NpmNeeds, folder: Path, peers: bool = False) -> Path:
        """Writes a package-lock.json in `folder`, from what the registry has today. It installs nothing."""
        await self._apply(owner, needs, folder, "install", "--package-lock-only", *[WITH_PEERS] * peers)
        return folder / "package-lock.json"

    async def _apply(self, owner: str, needs: npm_project.NpmNeeds, folder: Path, *command: str) -> None:
        (folder / "package.json").write_text(json.dumps(needs.package))
        lock = {"lockfileVersion": 3, "packages": {"": needs.package, **needs.locked}}
        (folder / "package-lock.json").write_text(json.dumps(lock))
        await self.run(f"the dependencies of {owner}", folder, *command)
        npm_project.check_installed(owner, folder)

    def _target(self) -> list[str]:
        if self.platform is None:
            return [sys.platform, machine()]
        cpu = {"x86_64": "x64", "aarch64": "arm64"}.get(self.platform.machine, self.platform.machine)
        return ["--os=linux", f"--cpu={cpu}", f"--libc={'glibc' if self.platform.glibc else 'musl'}"]

    async def run(self, what: str, folder: Path, action: str, *options: str) -> bytes:
        """One npm command in a folder of the caller's own making. Returns what it printed."""
        env = environment(os.environ, self.network)
        env["PATH"] = os.pathsep.join([str(self.node.program.parent), search_path()])
        guard = json.dumps(str(bundled("sdk") / "typescript/childless.cjs"), ensure_ascii=False)
        env["NODE_OPTIONS"] = f"--require {guard}"
        target = self._target() if self.platform else []
        npm = self.command or [str(self.node.npm())]
        command = [*npm, action, f"--prefix={folder}", *_OPTIONS, *target, *options]
        done = await anyio.run_process(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, check=False)
        if done.returncode:
            detail = _URL_PASSWORD.sub("", done.stderr.decode(errors="replace")).strip()[:2000]
            if "code EALLOW" in detail:
                raise npm_project.foreign(f"One of {what}", "a URL, a repository or a path")
            raise StockadeError(
                f"Cannot install {what}. Check the packages' names, npm's registry, and the settings "
                f"network.proxy and network.ca_bundle.\n{detail}"
            )
        return done.stdout


def environment(environ: Mapping[str, str], network: NetworkSettings) -> dict[str, str]:
    """The user's registry, proxy and certificates, and nothing else. stockade's settings win over npm's."""
    env = {
        name.lower() if name.startswith("NPM_CONFIG_") and ":" not in name else name: value
        for name, value in environ.items()
        if name.upper() in _PASSED or name.upper().startswith("NPM_CONFIG_")
    }
    # An npm that knows these refuses such a dependency before it fetches anything.
    env |= {f"npm_config_allow_{kind}": "none" for kind in ("git", "remote", "file", "directory")}
    if network.proxy:
        env |= dict.fromkeys(("npm_config_proxy", "npm_config_https_proxy"), network.proxy)
    if bundle := network.ca_bundle or env.get("NODE_EXTRA_CA_CERTS") or environ.get("SSL_CERT_FILE"):
        env["NODE_EXTRA_CA_CERTS"] = str(Path(bundle).expanduser().absolute())
    return env

"""The certificates with which one proxy reads TLS, and the bundle that makes its sandbox trust them."""

import ssl
from pathlib import Path

import anyio

from stockade.base.lazy import lazy_module
from stockade.boundary.network.trust import system_roots

_authority = lazy_module("stockade.boundary.network.authority")


class ProxyCertificates:
    """Hosts can be added while the proxy runs. Launches that have started keep the bundle that they got."""

    def __init__(self, folder: Path, roots: str) -> None:
        """`roots` are the user's own CAs as PEM, or empty."""
        self._folder, self._trusted = folder, roots
        self.contexts: dict[str, ssl.SSLContext] = {}
        self.bundle = self._write() if roots else None

    async def add(self, hosts: set[str]) -> None:
        if new := sorted(hosts - self.contexts.keys()):
            ca, context = await anyio.to_thread.run_sync(lambda: _authority.issue(new, self._folder))
            self._trusted = ca + (self._trusted or system_roots())
            self.contexts |= dict.fromkeys(new, context)
            self.bundle = self._write()

    def _write(self) -> Path:
        file = self._folder / f"ca-{len(self.contexts)}.pem"
        file.write_text(self._trusted)
        file.chmod(0o644)  # A container's user is not the folder's owner.
        return file

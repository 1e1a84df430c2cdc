"""The certificates with which one proxy reads TLS, and the bundle that makes its sandbox trust them."""

import ssl
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Protocol, cast

import anyio

from stockade.base.lazy import lazy_module
from stockade.boundary.network.trust import java_trust_store, system_roots

_authority = lazy_module("stockade.boundary.network.authority")

_HOSTS_KEPT = 256


class _Issuer(Protocol):
    pem: str

    def server_context(self, hosts: list[str], folder: Path) -> ssl.SSLContext: ...


class ProxyCertificates:
    """The CA is made when it is first needed. A launch that has started keeps the bundle that it got."""

    def __init__(self, folder: Path, roots: str, *, for_java: bool) -> None:
        """`roots` are the user's own CAs as PEM, or empty. `for_java` says that Java must trust them too."""
        self._folder, self._roots = folder, roots
        self._authority: _Issuer | None = None
        self._lock = anyio.Lock()
        self._issue: Callable[[str], ssl.SSLContext] = lru_cache(_HOSTS_KEPT)(self._new_context)
        self.bundle = self._write("roots.pem", roots.encode()) if roots else None
        self.java_store = self._write("roots.jks", java_trust_store(roots)) if for_java else None

    async def enable(self) -> None:
        """Makes the CA, and puts it in the bundle."""
        async with self._lock:
            if not self._authority:
                self._authority = made = await anyio.to_thread.run_sync(_new_authority)
                trusted = made.pem + (self._roots or system_roots())
                self.bundle = self._write("ca.pem", trusted.encode())
                self.java_store = self._write("ca.jks", java_trust_store(trusted))

    async def server_context(self, host: str) -> ssl.SSLContext:
        await self.enable()
        async with self._lock:
            return await anyio.to_thread.run_sync(self._issue, host)

    def _new_context(self, host: str) -> ssl.SSLContext:
        assert self._authority
        return self._authority.server_context([host], self._folder)

    def _write(self, name: str, content: bytes) -> Path:
        file = self._folder / name
        file.write_bytes(content)
        file.chmod(0o644)  # A container's user is not the folder's owner.
        return file


def _new_authority() -> _Issuer:
    """A function of its own, so that the slow import happens in the thread too."""
    return cast(_Issuer, _authority.CertificateAuthority())

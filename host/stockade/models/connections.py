"""Connections to providers, through the user's proxy and with the user's CA bundle."""

import os
import ssl
from collections.abc import Callable
from typing import TYPE_CHECKING

import anyio

from stockade.base.errors import UsageError
from stockade.base.settings import NetworkSettings
from stockade.boundary.network.trust import client_context, user_roots
from stockade.boundary.network.upstream import upstream_for
from stockade.models.loading import import_httpx
from stockade.policy.destination import Destination
from stockade.policy.proxy_failure import Failure

if TYPE_CHECKING:
    import httpx

# A connection outlives a turn's tool calls, which saves the next turn a TLS handshake.
_KEEP_ALIVE_SECONDS = 60


class Connections:
    """A pool for each server. Making one loads nothing, and many `Models` can share it."""

    def __init__(self, settings: NetworkSettings, check: Callable[[str], None] = lambda url: None) -> None:
        """`check` raises for an address that the team does not allow, a proxy's included."""
        self._settings, self._check = settings, check
        self._pools: dict[tuple[str, bytes], httpx.AsyncHTTPTransport] = {}

    def to(self, url: "httpx.URL") -> "httpx.AsyncHTTPTransport":
        self._check(str(url))
        origin = (url.scheme, url.netloc)
        if origin not in self._pools:
            library = import_httpx()
            # Loading the roots is slow, and plain HTTP has no use for them.
            trust = self.trust() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            limits = library.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_SECONDS)
            self._pools[origin] = library.AsyncHTTPTransport(trust, proxy=self._proxy(url), limits=limits)
        return self._pools[origin]

    def trust(self) -> ssl.SSLContext:
        """The first call loads the trusted roots, which is slow enough to be worth a thread."""
        return client_context(user_roots(self._settings, os.environ))

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            while self._pools:
                await self._pools.popitem()[1].aclose()

    def _proxy(self, url: "httpx.URL") -> "httpx.Proxy | None":
        to = Destination(url.host, url.port or (443 if url.scheme == "https" else 80))
        try:
            upstream = upstream_for(to, url.scheme, self._settings, os.environ)
        except Failure as failure:
            raise UsageError(str(failure)) from None
        if not upstream:
            return None
        scheme, trust = ("https", self.trust()) if upstream.tls else ("http", None)
        address = f"{scheme}://{upstream.at}"
        self._check(address)
        proxy: httpx.Proxy = import_httpx().Proxy(address, headers=upstream.headers, ssl_context=trust)
        return proxy

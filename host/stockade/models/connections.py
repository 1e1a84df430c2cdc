"""Connections to providers, through the user's proxy and with the user's CA bundle."""

import os
import ssl
from collections.abc import Callable

import httpx

from stockade.base.errors import UsageError
from stockade.base.settings import NetworkSettings
from stockade.boundary.network.trust import client_context, user_roots
from stockade.boundary.network.upstream import upstream_for
from stockade.policy.destination import Destination
from stockade.policy.proxy_failure import Failure

# A connection outlives a turn's tool calls, which saves the next turn a TLS handshake.
_LIMITS = httpx.Limits(max_connections=None, keepalive_expiry=60)


class Connections:
    def __init__(self, settings: NetworkSettings, check: Callable[[str], None] = lambda url: None) -> None:
        """`check` raises for an address that the team does not allow, a proxy's included."""
        self._settings, self._check = settings, check
        self._pools: dict[tuple[str, bytes], httpx.AsyncHTTPTransport] = {}

    def to(self, url: httpx.URL) -> httpx.AsyncHTTPTransport:
        self._check(str(url))
        origin = (url.scheme, url.netloc)
        if origin not in self._pools:
            # Loading the roots is slow, and plain HTTP has no use for them.
            trust = self._trust() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._pools[origin] = httpx.AsyncHTTPTransport(trust, proxy=self._proxy(url), limits=_LIMITS)
        return self._pools[origin]

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    def _proxy(self, url: httpx.URL) -> httpx.Proxy | None:
        to = Destination(url.host, url.port or (443 if url.scheme == "https" else 80))
        try:
            upstream = upstream_for(to, url.scheme, self._settings, os.environ)
        except Failure as failure:
            raise UsageError(str(failure)) from None
        if not upstream:
            return None
        scheme, trust = ("https", self._trust()) if upstream.tls else ("http", None)
        self._check(f"{scheme}://{upstream.at}")
        return httpx.Proxy(f"{scheme}://{upstream.at}", headers=upstream.headers, ssl_context=trust)

    def _trust(self) -> ssl.SSLContext:
        return client_context(user_roots(self._settings, os.environ))

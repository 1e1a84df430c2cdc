"""Connections to providers, through the user's proxy and with the user's CA bundle."""

import ipaddress
import os
import ssl
import urllib.request

import httpx

from stockade.config.settings import NetworkSettings
from stockade.errors import UsageError

_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
# A connection outlives a turn's tool calls, which saves the next turn a TLS handshake.
_LIMITS = httpx.Limits(max_connections=None, keepalive_expiry=60)


class Connections:
    def __init__(self, settings: NetworkSettings) -> None:
        self._settings = settings
        self._pools: dict[tuple[str, bytes], httpx.AsyncHTTPTransport] = {}

    def to(self, url: httpx.URL) -> httpx.AsyncHTTPTransport:
        origin = (url.scheme, url.netloc)
        if origin not in self._pools:
            self._pools[origin] = self._pool(url)
        return self._pools[origin]

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    def _pool(self, url: httpx.URL) -> httpx.AsyncHTTPTransport:
        # Loading the roots is slow, and plain HTTP has no use for them.
        trust = self._trust() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            return httpx.AsyncHTTPTransport(verify=trust, proxy=self._proxy(url), limits=_LIMITS)
        except (ValueError, ImportError, httpx.InvalidURL):
            # The address is not shown: it may hold a password.
            raise UsageError(
                "The proxy's address cannot be used. Set network.proxy or HTTPS_PROXY to http://HOST:PORT."
            ) from None

    def _proxy(self, url: httpx.URL) -> httpx.Proxy | None:
        usual = urllib.request.getproxies()
        address = self._settings.proxy or usual.get(url.scheme) or usual.get("all")
        if not address or _is_loopback(url.host) or urllib.request.proxy_bypass(url.netloc.decode()):
            return None
        trust = self._trust() if address.startswith("https://") else None
        return httpx.Proxy(address if "://" in address else f"http://{address}", ssl_context=trust)

    def _trust(self) -> ssl.SSLContext:
        """The bundled roots, the system's, and the user's."""
        context = httpx.create_ssl_context(trust_env=False)
        context.load_default_certs()
        sources = {"network.ca_bundle": self._settings.ca_bundle} | {v: os.getenv(v) for v in _CA_VARIABLES}
        for source, path in sources.items():
            if path:
                try:
                    context.load_verify_locations(os.path.expanduser(path))
                except OSError as error:
                    raise UsageError(
                        f"{source} names {path}, which cannot be read as PEM certificates: {error.strerror}"
                    ) from None
                break
        return context


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"

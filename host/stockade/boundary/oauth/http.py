"""The requests of a sign-in. They follow no redirect, and need TLS unless they stay on this machine."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio
import httpx

from stockade.base.errors import Refused, StockadeError
from stockade.base.text import one_line
from stockade.policy.capabilities import LOCAL_HOSTS

_SECONDS = 30
_MAX_BYTES = 4 << 20


@dataclass(frozen=True)
class JsonReply:
    host: str
    status: int
    headers: Mapping[str, str]
    data: dict[str, Any] = field(repr=False)  # empty unless the body is a JSON object

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def error(self) -> str:
        """OAuth's code for what went wrong. Some servers put it inside an object."""
        error = self.data.get("error")
        return str((error.get("code") if isinstance(error, dict) else error) or "")

    def explain(self) -> str:
        error = self.data.get("error")
        words = error.get("message") if isinstance(error, dict) else self.data.get("error_description")
        said = one_line(": ".join(str(each) for each in (self.error, words) if each), 300).rstrip(".")
        return f"{self.host} answered {self.status}{f' ({said})' * bool(said)}."


class Http:
    """Sends each request over the transport that `transport_for` gives for its address."""

    def __init__(self, transport_for: Callable[[httpx.URL], httpx.AsyncBaseTransport]) -> None:
        self._transport_for = transport_for

    async def request(
        self,
        method: str,
        url: str,
        *,
        form: Mapping[str, str] | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
    ) -> JsonReply:
        """Raises StockadeError if there is no answer. Its text holds nothing of the request."""
        address, content = checked(url), bytearray()
        usual = {"User-Agent": "stockade", "Accept": "application/json", "Accept-Encoding": "identity"}
        request = httpx.Request(method, address, data=form, json=body, headers=usual | dict(headers or {}))
        try:
            with anyio.fail_after(_SECONDS):
                response = await self._transport_for(address).handle_async_request(request)
                try:
                    # A stream of events never ends, and only its status matters here.
                    if "event-stream" not in response.headers.get("content-type", ""):
                        async for piece in response.aiter_raw():
                            if len(content := content + piece) > _MAX_BYTES:
                                raise StockadeError(f"The answer of {address.host} is too large.")
                finally:
                    await response.aclose()
        except (httpx.HTTPError, TimeoutError) as error:
            raise StockadeError(
                f"Cannot reach {address.host} ({type(error).__name__}). Check the network, and the settings "
                "network.proxy and network.ca_bundle."
            ) from None
        try:
            data = json.loads(content)
        except (ValueError, RecursionError):
            data = None
        return JsonReply(
            address.host, response.status_code, response.headers, data if isinstance(data, dict) else {}
        )


class ThroughProxy(httpx.AsyncHTTPTransport):
    """Hands each request to one of stockade's proxies, which judges it, audits it and connects."""

    def __init__(self, socket: Path) -> None:
        super().__init__(verify=False, uds=str(socket))  # The proxy does the TLS, and verifies it.

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        request.extensions = {
            **request.extensions,
            "target": str(request.url.copy_with(fragment=None)).encode(),
        }
        request.url = httpx.URL("http://proxy/")
        response = await super().handle_async_request(request)
        if (reason := response.reason_phrase).startswith("stockade: "):
            await response.aclose()
            kind = Refused if response.status_code == 403 else StockadeError
            raise kind(one_line(reason.removeprefix("stockade: "), 2000))
        return response


def checked(url: object) -> httpx.URL:
    """Raises Refused for an address that a code or token must not go to."""
    try:
        address = httpx.URL(url) if isinstance(url, str) else httpx.URL()
        host = address.host
    except (httpx.InvalidURL, ValueError):
        address, host = httpx.URL(), ""
    secure = address.scheme == "https" or (address.scheme == "http" and host in LOCAL_HOSTS)
    if not secure or not host or address.userinfo:
        raise Refused(f"A sign-in needs an https address, and '{one_line(str(url), 200)}' is not one.")
    return address

"""Where a secret may go, and how it takes its placeholder's place in a request."""

import base64
import binascii
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol
from urllib.parse import quote, unquote

from stockade.policy.destination import Destination
from stockade.policy.requests import RequestPattern

AUTHENTICATION_HEADERS = frozenset(
    {
        *("authorization", "x-authorization", "private-token", "ocp-apim-subscription-key"),
        *("api-key", "apikey", "x-api-key", "x-apikey", "x-goog-api-key"),
        *("x-api-token", "x-auth-token", "x-access-token", "x-subscription-token"),
    }
)


class Placement(Protocol):
    """A header or query parameter that a manifest names for a secret, besides the usual headers."""

    @property
    def header(self) -> str | None: ...

    @property
    def query(self) -> str | None: ...


@dataclass(frozen=True)
class SecretBinding:
    """The grant of one secret for one host, without the secret's value."""

    name: str
    host: str
    port: int | None = None  # any
    header: str | None = None
    query: str | None = None
    # Asked at each request, so that revoking the grant takes effect at once.
    granted: Callable[[], bool] = field(default=lambda: True, compare=False)
    requests: RequestPattern = field(default_factory=RequestPattern)

    def covers(self, to: Destination) -> bool:
        return self.host == to.host and self.port in (None, to.port)


class TokenSource(Protocol):
    """Gives a secret that is renewed from time to time."""

    async def value(self) -> str:
        """Raises Failure if there is none."""

    def rejected(self, value: str) -> None:
        """The server has answered 401 to this value."""


@dataclass(frozen=True)
class BoundSecret:
    """A binding with the secret's value, and the placeholder that the sandbox holds in its place."""

    binding: SecretBinding
    placeholder: str
    value: str = field(repr=False)
    source: TokenSource | None = field(default=None, repr=False)  # with one, `current` fills in the value

    async def current(self) -> "BoundSecret":
        return replace(self, value=await self.source.value()) if self.source else self

    def in_header(self, name: str, value: bytes) -> bytes:
        """The header's value with the secret in place, if it is a header that may carry it."""
        if name not in AUTHENTICATION_HEADERS and name != (self.binding.header or "").lower():
            return value
        placeholder, secret = self.placeholder.encode(), self.value.encode("utf-8", "surrogateescape")
        if (plain := basic_credentials(value)) is not None and placeholder in plain:
            return b"Basic " + base64.b64encode(plain.replace(placeholder, secret, 1))
        return value.replace(placeholder, secret, 1)

    def in_query(self, path: str) -> str:
        """The path with the secret in place, if the named parameter is exactly the placeholder."""
        start, mark, query = path.partition("?")
        parameters = query.split("&")
        for index, parameter in enumerate(parameters):
            name, _, value = parameter.partition("=")
            if unquote(name) == self.binding.query and value == self.placeholder:
                parameters[index] = f"{name}={quote(self.value, safe='', errors='surrogateescape')}"
                break
        return start + mark + "&".join(parameters)


def basic_credentials(value: bytes) -> bytes | None:
    scheme, _, token = value.partition(b" ")
    try:
        return base64.b64decode(token.strip(), validate=True) if scheme.lower() == b"basic" else None
    except binascii.Error:
        return None

"""The addresses to which a policy lets model requests go."""

import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Endpoint:
    """The address of a model request, or a policy's rule that such addresses are compared with."""

    scheme: str
    host: str  # a rule's may start with *.
    port: int
    path: str = ""

    @classmethod
    def of(cls, url: str) -> "Endpoint":
        parts = urlsplit(url)
        port = parts.port or _PORTS.get(parts.scheme, 0)
        return cls(parts.scheme, (parts.hostname or "").removesuffix("."), port, parts.path.rstrip("/"))

    @classmethod
    def parse(cls, text: str) -> "Endpoint":
        """Parses a policy's rule. One with no scheme means https."""
        url = text if "://" in text else f"https://{text}"
        host = r"((\*\.)?[\w-]+(\.[\w-]+)*\.?|\[[0-9a-f:.]+\])"
        if not re.fullmatch(rf"(?ai)https?://{host}(:\d{{1,5}})?(/[\w.~:/-]*)?", url):
            # The error does not quote the address, since it may hold a password.
            raise ValueError('write an address such as "https://llm.example.com/v1" or "*.example.com".')
        return cls.of(url)

    def covers(self, other: "Endpoint") -> bool:
        host = other.host.endswith(self.host[1:]) if self.host.startswith("*.") else other.host == self.host
        # A server may decode and resolve `..` after this check, and so leave the allowed path.
        climbs = bool(re.search(r"(^|[/\\])\.\.([/\\;]|$)", unquote(unquote(other.path))))
        below = not self.path or (f"{other.path}/".startswith(f"{self.path}/") and not climbs)
        return host and below and (self.scheme, self.port) == (other.scheme, other.port)

    @property
    def origin(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}{f':{self.port}' * (self.port != _PORTS.get(self.scheme))}"

    def __str__(self) -> str:
        return self.origin + self.path

"""Gives each host and address one spelling, so that the one that is checked is the one that is dialled."""

import re
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from stockade.policy.proxy_failure import Failure

Address = IPv4Address | IPv6Address

_AUTHORITY = re.compile(
    r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*)\.?)(?::([0-9]{1,5}))?"
)
# Resolvers read 2130706433, 0x7f.1 and 0177.0.0.1 as addresses, and do not all agree on which.
_NUMERIC = re.compile(r"(?:.*\.)?(?:[0-9]+|0x[0-9a-f]*)")
_URL = re.compile(r"(https?)://([^/?#]*)([^#]*)", re.IGNORECASE)

_CARRY_IPV4 = (ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96"))
_UNICAST_IPV6 = ip_network("2000::/3")
# Some versions of Python call these global, but they are relays, tunnels or a cloud's own address.
_NOT_PUBLIC = tuple(
    map(
        ip_network,
        ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "2002::/16", "3fff::/20"),
    )
)


@dataclass(frozen=True)
class Destination:
    """A host and port that a sandbox wants to reach."""

    host: str  # lower case, with no final dot and no brackets
    port: int
    # For an address: the name that led to it, which a question must mention.
    resolved_from: str = field(default="", compare=False)

    @classmethod
    def parse(cls, authority: str, default_port: int = 0) -> "Destination":
        found = _AUTHORITY.fullmatch(authority.lower()) if authority.isascii() else None
        port = int(found[3] or default_port) if found else 0
        if not found or not 0 < port < 65536 or len(found[2] or "") > 253:
            raise Failure(400, "The request does not name a host and a port.")
        try:
            if found[1]:
                return cls(str(IPv6Address(found[1])), port)
            if _NUMERIC.fullmatch(found[2]):
                return cls(str(IPv4Address(found[2])), port)
        except ValueError:
            raise Failure(403, "An address must be written the usual way, as in 192.0.2.1.") from None
        return cls(found[2], port)

    @property
    def address(self) -> Address | None:
        """The host, if it is a literal address."""
        try:
            return ip_address(self.host)
        except ValueError:
            return None

    @property
    def is_private(self) -> bool:
        """Whether it is an address that is not public. Only a rule that names such an address opens it."""
        return self.address is not None and not is_public(self.address)

    @property
    def unmapped(self) -> "Destination":
        """The IPv4 destination that an IPv6 one stands for, or else the same."""
        if self.address and any(self.address in network for network in _CARRY_IPV4):
            return Destination(str(IPv4Address(self.address.packed[-4:])), self.port)
        return self

    @property
    def is_loopback(self) -> bool:
        return bool(self.address and self.address.is_loopback)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Target:
    """What one HTTP request asks for."""

    to: Destination
    tls: bool
    path: str

    @classmethod
    def parse(cls, url: str) -> "Target":
        if not (found := _URL.fullmatch(url)):
            raise Failure(400, "This is a proxy: ask it for a whole http or https URL, or use CONNECT.")
        tls = found[1].lower() == "https"
        path = found[3] if found[3].startswith("/") else f"/{found[3]}"
        return cls(Destination.parse(found[2], 443 if tls else 80), tls, path)

    @property
    def authority(self) -> str:
        return str(self.to).removesuffix(":443" if self.tls else ":80")


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        if any(address in network for network in _CARRY_IPV4):
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _UNICAST_IPV6:
            return False
    special = any(address in network for network in _NOT_PUBLIC)
    return address.is_global and not address.is_multicast and not special

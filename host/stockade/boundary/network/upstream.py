"""The user's own proxy, where there is one."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_network
from urllib.parse import unquote_to_bytes, urlsplit

from stockade.base.settings import NetworkSettings
from stockade.policy.destination import Destination
from stockade.policy.proxy_failure import Failure


@dataclass(frozen=True)
class Upstream:
    """The address of the user's own proxy, and the headers that log in to it."""

    at: Destination
    tls: bool
    headers: Mapping[str, str] = field(repr=False)


def upstream_for(
    to: Destination, scheme: str, settings: NetworkSettings, environ: Mapping[str, str]
) -> Upstream | None:
    def variable(name: str) -> str:
        return environ.get(name) or environ.get(name.upper(), "")

    url = settings.proxy or variable(f"{scheme}_proxy") or variable("all_proxy")
    exempt = any(_exempts(entry, to) for entry in re.findall(r"[^,\s]+", variable("no_proxy").lower()))
    if not url or exempt or to.is_loopback or to.host == "localhost":
        return None
    try:
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError(parts.scheme)
        tls = parts.scheme == "https"
        at = Destination(parts.hostname, parts.port or (443 if tls else 80))
    except ValueError:
        raise Failure(502, f"network.proxy or {scheme.upper()}_PROXY is not an http or https URL.") from None
    if parts.username is None:
        return Upstream(at, tls, {})
    token = base64.b64encode(unquote_to_bytes(f"{parts.username}:{parts.password or ''}")).decode()
    return Upstream(at, tls, {"Proxy-Authorization": f"Basic {token}"})


def _exempts(entry: str, to: Destination) -> bool:
    """Whether one entry of NO_PROXY covers the destination."""
    entry = entry.removesuffix(f":{to.port}")
    if entry == "*":
        return True
    if not to.address:
        return f".{to.host}".endswith(f".{entry.strip('*.')}")
    try:
        return to.address in ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return False

"""The sign-in of one remote MCP server, as its proxy uses it."""

import hashlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from secrets import token_hex
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from stockade.base.errors import StockadeError
from stockade.base.lazy import lazy_module
from stockade.base.settings import Settings
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.network import NetworkAccess, SecretBinding, open_egress
from stockade.boundary.network.binding import BoundSecret
from stockade.boundary.network.gate import Resolver, system_resolver
from stockade.boundary.oauth.tokens import SignedOut, SignIns
from stockade.boundary.secrets import Secrets
from stockade.policy.capabilities import Capability, Grants
from stockade.policy.ceiling import Ceiling
from stockade.policy.destination import Destination
from stockade.policy.network import reaches
from stockade.policy.proxy_failure import Failure

if TYPE_CHECKING:
    from stockade.boundary.oauth import http
else:
    http = lazy_module("stockade.boundary.oauth.http")

# The variable in which the adapter finds the token's placeholder.
VARIABLE = "MCP_ACCESS_TOKEN"


def key_for(source_id: str) -> str:
    """Each extension has a sign-in of its own, even if another names the same server."""
    return f"mcp_{hashlib.sha256(source_id.encode()).hexdigest()[:20]}"


@dataclass(kw_only=True)
class RemoteServer:
    """Gives one extension's token to its proxy, and sends the host's requests about that sign-in."""

    name: str
    source_id: str
    url: str
    grants: Callable[[], Grants]
    sign_ins: SignIns
    secrets: Secrets
    settings: Settings
    ceiling: Ceiling
    audit: AuditLog
    resolver: Resolver = system_resolver
    _rejected: str = field(default="", repr=False)

    @property
    def key(self) -> str:
        return key_for(self.source_id)

    @property
    def destination(self) -> Destination:
        url = urlsplit(self.url)
        return Destination.parse(
            url.netloc if url.port else f"{url.netloc}:{443 if url.scheme == 'https' else 80}"
        )

    def forbidden(self) -> str | None:
        """To the team's policy, a token is a secret that is bound to the server."""
        to = self.destination
        return self.ceiling.forbids(Capability("secret", name=VARIABLE, host=to.host, port=to.port))

    async def bound_token(self) -> BoundSecret | None:
        """None unless the user has signed in to this very address, which an update may have changed."""
        sign_in = await self.sign_ins.get(self.key)
        if not sign_in or not sign_in.access_token or sign_in.server != self.url or self.forbidden():
            return None
        binding = SecretBinding(VARIABLE, self.destination.host, self.destination.port)
        return BoundSecret(binding, f"stockade-placeholder-{token_hex(16)}", "", source=self)

    async def value(self) -> str:
        """The token for the next request. Raises Failure."""
        try:
            sign_in = await self.sign_ins.current(self.key, self.open_http, self._rejected)
            # Since this process started, a newer version may have signed in to another address.
            if sign_in.server == self.url:
                return sign_in.access_token
            raise SignedOut("You are signed in to another address.")
        except StockadeError as error:
            raise Failure(401 if isinstance(error, SignedOut) else 502, str(error)) from None

    def rejected(self, value: str) -> None:
        self._rejected = value

    @asynccontextmanager
    async def open_http(self) -> AsyncIterator["http.Http"]:
        """The server chooses where these requests go, so they pass through a proxy, as its own do.

        They may reach a public host that the team allows, and a private one only if it was granted.
        """

        def allows(to: Destination) -> bool:
            return reaches(Grants([*self.grants(), "net:*"]), to)

        async def refused(to: Destination) -> str:
            fix = f"To allow that, run `stockade ext grant {self.name} net:{to}`."
            return f"The sign-in of {self.name} may not reach {to}. {fix}"

        async with (
            open_egress(
                actor=self.name,
                access=NetworkAccess(allows, refused),
                ceiling=self.ceiling,
                store=self.secrets,
                settings=self.settings,
                audit=self.audit,
                resolver=self.resolver,
            ) as egress,
            http.ThroughProxy(egress.socket) as transport,
        ):
            yield http.Http(lambda url: transport)

"""The proxy for an extension: its `net:` and `secret:` grants."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from stockade.base.cause import Cause
from stockade.base.errors import CapabilityDenied
from stockade.base.settings import Settings
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.network.binding import BoundSecret, Placement, SecretBinding
from stockade.boundary.network.egress import Egress, open_egress
from stockade.boundary.network.gate import NetworkAccess, Resolver, system_resolver
from stockade.boundary.network.ports import Ports
from stockade.boundary.secrets import Secrets
from stockade.policy.capabilities import Capability, Grants
from stockade.policy.ceiling import Ceiling
from stockade.policy.destination import Destination
from stockade.policy.network import RuleList, reaches


@asynccontextmanager
async def extension_egress(
    name: str,
    grants: Callable[[], Grants],
    placements: Mapping[str, Placement],
    remedy: Callable[[str], str],
    *,
    ceiling: Ceiling,
    causes: Callable[[], Sequence[Cause]] = tuple,
    store: Secrets,
    settings: Settings,
    audit: AuditLog,
    resolver: Resolver = system_resolver,
    authority: Callable[[str], str] | None = None,
    token: BoundSecret | None = None,
    served: Callable[[], Ports | None] = lambda: None,
) -> AsyncIterator[Egress]:
    """`grants` gives what it holds now, and `remedy` the sentence that says how to grant a capability.

    Hosts may be granted and revoked while it runs. A secret, method or path granted later needs a new launch.
    `token` is that of the user's sign-in to the extension's server. It opens no host by itself.
    `served` gives the servers in the sandbox of `bash`, which a grant of their port on localhost reaches.
    """

    async def refused(to: Destination) -> str:
        return str(CapabilityDenied(name, f"net:{to}", remedy(f"net:{to}")))

    def binding(secret: Capability) -> SecretBinding:
        place = placements.get(secret.name)
        header, query = (place.header, place.query) if place else (None, None)
        return SecretBinding(
            secret.name,
            secret.host,
            secret.port,
            header,
            query,
            lambda: grants().allows(secret),
            secret.requests,
        )

    def neighbours() -> Ports | None:
        """A command can take any free port, so it must not get a login meant for the user's own server."""
        return None if token or grants().of_kind("secret") or grants().of_kind("env") else served()

    def rules() -> RuleList:
        return RuleList("What it was granted", grants(), "`stockade ext grant` adds a rule.")

    async with open_egress(
        actor=name,
        access=NetworkAccess(lambda to: reaches(grants(), to), refused, rules, causes),
        ceiling=ceiling,
        secrets=[binding(secret) for secret in grants().of_kind("secret")],
        changing=lambda: [token] if token else [],
        store=store,
        settings=settings,
        audit=audit,
        resolver=resolver,
        authority=authority,
        neighbours=neighbours,
    ) as egress:
        variables = dict(egress.variables)
        if token:
            await egress.certificates.enable()
            variables[token.binding.name] = token.placeholder
        # Node's fetch heeds the proxy only when told to. Not for bash: Node 22 then warns at each start.
        yield replace(egress, variables={**variables, "NODE_USE_ENV_PROXY": "1"})

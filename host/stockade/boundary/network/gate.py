"""Decides where a sandbox may connect, and records each decision."""

import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address
from typing import Literal

import anyio

from stockade.base.settings import NetworkSettings
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.network.upstream import Upstream, upstream_for
from stockade.policy.capabilities import LOCAL_HOSTS, Capability, Grants
from stockade.policy.destination import Destination, is_public
from stockade.policy.proxy_failure import Failure

Allows = Callable[[Destination], bool]
# Called for a destination that is not allowed. Returns the refusal's text, or None if the user allows it.
OnUnlisted = Callable[[Destination], Awaitable[str | None]]
Resolver = Callable[[str], Sequence[str]]

_RESOLVE_SECONDS = 20


def system_resolver(host: str) -> list[str]:
    answers = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    # IPv4 first, since a network with broken IPv6 would make every connection wait.
    return sorted(dict.fromkeys(str(answer[4][0]) for answer in answers), key=lambda text: ":" in text)


@dataclass(frozen=True)
class AdmittedRoute:
    """A destination that the gate has admitted, and how to reach it."""

    to: Destination
    addresses: tuple[str, ...]  # the only ones that may be dialled for it
    upstream: Upstream | None
    relies_on: tuple[Destination, ...]  # the route lasts while each of these stays allowed


class NetworkGate:
    """Admits or refuses each destination that one sandbox asks for, and audits the decision."""

    def __init__(
        self,
        *,
        actor: str,
        allows: Allows,
        refused: OnUnlisted,
        resolver: Resolver,
        settings: NetworkSettings,
        environ: Mapping[str, str],
        audit: AuditLog,
    ) -> None:
        self._actor, self._allows, self._refused, self._resolver = actor, allows, refused, resolver
        self._settings, self._environ, self._audit = settings, environ, audit
        # The gate has its own threads, so that slow look-ups or a flood of records delay nothing else.
        self._resolving, self._recording = anyio.CapacityLimiter(8), anyio.CapacityLimiter(1)
        self._pace = {"allow": _Pace(per_second=100, burst=1000), "deny": _Pace(per_second=10, burst=200)}

    def with_rules(self, allows: Allows, refused: OnUnlisted) -> "NetworkGate":
        """A gate that decides by other rules, and shares this one's limits on look-ups and records."""
        other = copy(self)
        other._allows, other._refused = allows, refused
        return other

    async def admit(self, to: Destination, scheme: str) -> AdmittedRoute:
        """Raises Failure. A name that is not allowed is never looked up, since DNS is a way out too."""
        await self._require(to)
        upstream = upstream_for(to, scheme, self._settings, self._environ)
        answers = [to] if to.address else await self._resolve(to)
        if not answers and not upstream:
            raise Failure(502, f"Cannot find the address of {to.host}.")
        usable = [one for one in answers if one == to or not is_private(one) or self._allows(one)]
        if answers and not usable:
            usable = answers[:1]
            await self._require(
                usable[0], f"{to.host} is at {usable[0].host}, which is not a public address. "
            )
        relies_on = tuple(one for one in {to, *filter(is_private, usable)} if self._allows(one))
        return AdmittedRoute(to, tuple(one.host for one in usable), upstream, relies_on)

    def allows(self, to: Destination) -> bool:
        return self._allows(to)

    def holds(self, route: AdmittedRoute) -> bool:
        return all(map(self._allows, route.relies_on))

    def check(self, route: AdmittedRoute) -> None:
        """Raises Failure if the route was revoked. The proxy calls this before it passes on any bytes."""
        if not self.holds(route):
            raise Failure(403, f"{self._actor} may no longer reach {route.to}.")

    async def record(
        self, action: str, decision: Literal["allow", "deny"], subject: str, rule: str = "", **detail: str
    ) -> None:
        await self._pace[decision].wait()
        write = partial(
            self._audit.record, action, decision, actor=self._actor, subject=subject, rule=rule, **detail
        )
        await anyio.to_thread.run_sync(write, limiter=self._recording)

    async def _require(self, to: Destination, context: str = "") -> None:
        if not self._allows(to) and (refusal := await self._refused(to)) is not None:
            raise Failure(403, context + refusal)

    async def _resolve(self, to: Destination) -> list[Destination]:
        if to.host == "localhost":
            return [Destination("127.0.0.1", to.port), Destination("::1", to.port)]
        try:
            with anyio.fail_after(_RESOLVE_SECONDS):
                answers = await anyio.to_thread.run_sync(
                    self._resolver, to.host, abandon_on_cancel=True, limiter=self._resolving
                )
        except OSError:
            return []
        return [Destination(str(ip_address(answer.partition("%")[0])), to.port) for answer in answers]


def is_private(to: Destination) -> bool:
    """Whether the destination is an address that is not public. Only a grant that names it opens one."""
    return to.address is not None and not is_public(to.address)


def reaches(grants: Grants, to: Destination) -> bool:
    """Whether the grants open the destination. No wildcard opens an address that is not public."""
    wanted = Capability("net", host=to.host, port=to.port)
    if is_private(to) and to.host not in LOCAL_HOSTS:
        return any(held.host == to.host and held.covers(wanted) for held in grants)
    return grants.allows(wanted)


class _Pace:
    """Slows a flood of connections to what the audit log can bear."""

    def __init__(self, per_second: int, burst: int) -> None:
        self._interval, self._credit = 1 / per_second, burst / per_second
        self._due = float("-inf")

    async def wait(self) -> None:
        self._due = max(self._due, anyio.current_time() - self._credit) + self._interval
        await anyio.sleep_until(self._due)

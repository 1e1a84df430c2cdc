"""Decides where a sandbox may connect, and records each decision."""

import math
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address
from typing import Literal

import anyio

from stockade.base.cause import Cause
from stockade.base.settings import NetworkSettings
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.network.local_ports import is_own
from stockade.boundary.network.upstream import Upstream, upstream_for
from stockade.policy.capabilities import Grants
from stockade.policy.ceiling import Ceiling
from stockade.policy.destination import Destination
from stockade.policy.network import RuleList, beyond_ceiling, judge
from stockade.policy.proxy_failure import Failure
from stockade.policy.requests import JudgedRequest

Resolver = Callable[[str], Sequence[str]]

_NO_RULES = RuleList("", Grants(), "")
_RESOLVE_AGAIN_SECONDS = 30
_RESOLVE_SECONDS = 20


def system_resolver(host: str) -> list[str]:
    answers = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    # IPv4 first, since a network with broken IPv6 would make every connection wait.
    return sorted(dict.fromkeys(str(answer[4][0]) for answer in answers), key=lambda text: ":" in text)


@dataclass(frozen=True)
class NetworkAccess:
    """What the user has opened to the connections of one proxy socket, and on whose behalf they are made."""

    # Asked before any bytes are passed on, so it must be quick. It must allow an address that is not public
    # only if that very address was granted.
    allows: Callable[[Destination], bool]
    # Called for a destination that is not allowed. Gives the refusal's text, or None if the user allows it.
    refused: Callable[[Destination], Awaitable[str | None]]
    # The user's rules as they are now, some of which may be narrowed to methods and paths.
    rules: Callable[[], RuleList] = lambda: _NO_RULES
    # The work that the sandbox is doing now, for the audit log.
    causes: Callable[[], Sequence[Cause]] = tuple
    # Told of failures that a program may not print, because it gets only an error number.
    note: Callable[[str], None] = lambda text: None


@dataclass(frozen=True)
class AdmittedRoute:
    """A destination that the gate has admitted, and how to reach it."""

    to: Destination
    addresses: tuple[str, ...]  # the only ones that may be dialled for it
    upstream: Upstream | None
    relies_on: tuple[Destination, ...]  # the route lasts while each of these stays allowed
    judged_as: tuple[Destination, ...] = ()  # the names and addresses whose rules apply to its requests
    must_be_read: bool = False  # whether it leads to a server that has a method or path rule


class NetworkGate:
    """Admits or refuses each destination and request of one sandbox, and audits the decision."""

    def __init__(
        self,
        *,
        actor: str,
        access: NetworkAccess,
        ceiling: Ceiling,
        resolver: Resolver,
        settings: NetworkSettings,
        environ: Mapping[str, str],
        audit: AuditLog,
    ) -> None:
        self._actor, self.access, self._ceiling, self._resolver = actor, access, ceiling, resolver
        self._settings, self._environ, self._audit = settings, environ, audit
        # The gate has its own threads, so that slow look-ups or a flood of records delay nothing else.
        self._resolving, self._recording = anyio.CapacityLimiter(8), anyio.CapacityLimiter(1)
        self._pace = {"allow": _Pace(per_second=100, burst=1000), "deny": _Pace(per_second=10, burst=200)}
        # For each host that has a method or path rule: every address that it has had, and when it was asked.
        self._ruled_addresses: dict[str, set[str]] = {}
        self._resolved_at: dict[str, float] = {}

    def with_access(self, access: NetworkAccess) -> "NetworkGate":
        """A gate that decides by other rules, and shares this one's limits on look-ups and records."""
        other = copy(self)
        other.access = access
        return other

    @property
    def reads_requests(self) -> bool:
        """Whether any host has a method or path rule."""
        return any(each.rules.narrowed for each in self._lists())

    async def admit(self, to: Destination, scheme: str) -> AdmittedRoute:
        """Raises Failure. A name that is not allowed is never looked up, since DNS is a way out too."""
        # The team's list is about the name alone. Its private address still needs the user's grant, below.
        if reason := self._denial(to) or beyond_ceiling(self._ceiling.network, to):
            raise self._refusal(to, reason)
        await self._require(to)
        allows = self.access.allows
        upstream = upstream_for(to, scheme, self._settings, self._environ)
        answers = [to] if to.address else await self._resolve(to)
        if not answers and not upstream:
            raise Failure(502, f"Cannot find the address of {to.host}.")
        # One denied answer refuses the name, because the user's proxy would choose among them itself.
        for one in answers:
            if reason := self._denial(one):
                raise self._refusal(to, f"It is at {one.host}. {reason}")
        usable = [one for one in answers if one == to or not one.is_private or allows(one)]
        if answers and not usable:
            usable = answers[:1]
            await self._require(
                usable[0], f"{to.host} is at {usable[0].host}, which is not a public address. "
            )
        # A grant that ended during the look-up stays in here, so that the route does not hold.
        relies_on = tuple({to, *(one for one in usable if one.is_private)})
        # Dialling a ruled host's address gets that host's rules. Another name at that address is another
        # site, but is read too, so that the proxy writes the Host header and no request can slip across.
        addresses = [one.unmapped for one in usable]
        sharing = await self._ruled_hosts_at(addresses) if self.reads_requests else []
        by_address = [one for one in addresses if self._has_own_rule(one)]
        is_address = to.address or to.host == "localhost"
        judged_as = tuple(dict.fromkeys([to, *by_address, *(sharing if is_address else ())]))
        must_be_read = self._is_narrowed([*judged_as, *sharing])
        return AdmittedRoute(
            to, tuple(one.host for one in usable), upstream, relies_on, judged_as, must_be_read
        )

    def holds(self, route: AdmittedRoute) -> bool:
        narrowed_since = not route.must_be_read and self._is_narrowed(route.judged_as)
        return all(map(self.access.allows, route.relies_on)) and not narrowed_since

    def check(self, route: AdmittedRoute) -> None:
        """Raises Failure if the route was revoked. The proxy calls this before it passes on any bytes."""
        if not self.holds(route):
            raise Failure(403, f"{self._actor} may no longer reach {route.to}.")

    def judge(self, route: AdmittedRoute, request: JudgedRequest) -> str:
        """Gives the method and path rules that allow the request, or raises RefusedRequest."""
        return "; ".join(each.rule for each in judge(self._actor, self._lists(), route.judged_as, request))

    def calls(self) -> tuple[str, str]:
        """The session that the sandbox works for and the ids of its running calls, or empty text."""
        causes = [each for each in self.access.causes() if each.call]
        session = causes[0].session if causes else ""
        return session, " ".join(dict.fromkeys(each.call for each in causes))

    async def record(
        self, action: str, decision: Literal["allow", "deny"], subject: str, rule: str = "", **detail: str
    ) -> None:
        session, calls = self.calls()
        fields = {"actor": self._actor, "subject": subject, "rule": rule, "session": session, **detail}
        await self._pace[decision].wait()
        write = partial(self._audit.record, action, decision, **fields, **({"call": calls} if calls else {}))
        await anyio.to_thread.run_sync(write, limiter=self._recording)

    def _lists(self) -> list[RuleList]:
        return [*self._ceiling.network, self.access.rules()]

    def _denial(self, to: Destination) -> str | None:
        """The team's reason to deny it. A denial of `localhost` holds for every address of this machine."""
        if reason := self._ceiling.forbids_host(to):
            return reason
        local = self._ceiling.forbids_host(Destination("localhost", to.port))
        if local and to.address and is_own(to.unmapped.host):
            return f"That is an address of this machine. {local}"
        return None

    def _refusal(self, to: Destination, reason: str) -> Failure:
        self.access.note(text := f"{self._actor} may not reach {to}. {reason}")
        return Failure(403, text)

    def _is_narrowed(self, hosts: Sequence[Destination]) -> bool:
        return any(each.narrowing(to) for each in self._lists() for to in hosts)

    def _has_own_rule(self, address: Destination) -> bool:
        """Whether a method or path rule names this very address, and not by a wildcard."""
        rules = (rule for each in self._lists() for rule in each.narrowing(address))
        return any(rule.host != "*" for rule in rules)

    async def _ruled_hosts_at(self, addresses: Sequence[Destination]) -> list[Destination]:
        """The hosts with a method or path rule that are served from one of these addresses."""

        async def look_up(name: Destination) -> None:
            if anyio.current_time() >= self._resolved_at.get(name.host, -math.inf) + _RESOLVE_AGAIN_SECONDS:
                found = await self._resolve(name)
                self._ruled_addresses.setdefault(name.host, set()).update(one.unmapped.host for one in found)
                self._resolved_at[name.host] = anyio.current_time()

        hosts = {rule.host for each in self._lists() for rule in each.rules.narrowed if "*" not in rule.host}
        named = {Destination(host, one.port) for host in hosts for one in addresses}
        ruled = [name for name in named if not name.address and self._is_narrowed([name])]
        async with anyio.create_task_group() as tasks:
            for name in ruled:
                tasks.start_soon(look_up, name)
        return [name for name in ruled if self._ruled_addresses[name.host] & {one.host for one in addresses}]

    async def _require(self, to: Destination, context: str = "") -> None:
        if not self.access.allows(to) and (refusal := await self.access.refused(to)) is not None:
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
        return [
            Destination(str(ip_address(answer.partition("%")[0])), to.port, to.host) for answer in answers
        ]


class _Pace:
    """Slows a flood of connections to what the audit log can bear."""

    def __init__(self, per_second: int, burst: int) -> None:
        self._interval, self._credit = 1 / per_second, burst / per_second
        self._due = float("-inf")

    async def wait(self) -> None:
        self._due = max(self._due, anyio.current_time() - self._credit) + self._interval
        await anyio.sleep_until(self._due)

"""Decides on a host, port, method and path, and names the rule that decided."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from stockade.policy.capabilities import LOCAL_HOSTS, Capability, Grants
from stockade.policy.destination import Destination
from stockade.policy.proxy_failure import RefusedRequest
from stockade.policy.requests import JudgedRequest

_WEB_PORTS = (None, 80, 443)
_RULES_QUOTED = 10


def reaches(grants: Grants, to: Destination) -> bool:
    """Whether the grants open the destination to any request at all."""
    return any(_names(held, to) for held in grants)


def _names(rule: Capability, to: Destination) -> bool:
    """No wildcard names an address that is not public."""
    if not rule.host or (rule.host != to.host and to.host not in LOCAL_HOSTS and to.is_private):
        return False
    return rule.whole.covers(Capability("net", host=to.host, port=to.port))


def _closeness(rule: Capability) -> tuple[float, bool]:
    """A name is closer than a wildcard, and a port such as ssh's is closer than one that speaks HTTP."""
    return len(rule.host) if rule.host.startswith("*") else math.inf, rule.port not in _WEB_PORTS


@dataclass(frozen=True)
class RuleList:
    """One list of network rules: a team's `allow`, an extension's grants, or the hosts of `bash`.

    A request must pass every list that applies to its sandbox.
    """

    owner: str  # starts a sentence
    rules: Grants
    remedy: str

    def narrowing(self, to: Destination) -> list[Capability]:
        """The rules of which each request to the destination must fit one. Empty if any request may pass.

        A method or path rule wins over a rule for the whole host, unless that one names the host more
        closely. So `*.example.com` does not undo `GET api.example.com`. A narrowed secret limits where
        that secret goes, and so wins over nothing.
        """
        narrowed = [rule for rule in self.rules.narrowed if _names(rule, to)]
        if not narrowed:
            return []
        closest = max((_closeness(rule) for rule in narrowed if rule.kind == "net"), default=(0, False))
        whole = (rule for rule in self.rules if not rule.requests and _names(rule, to))
        return [] if any(_closeness(rule) > closest for rule in whole) else narrowed

    def quote(self, rules: Sequence[Capability]) -> str:
        more = f", and {len(rules) - _RULES_QUOTED} more" * (len(rules) > _RULES_QUOTED)
        return ", ".join(f'"{each.rule}"' for each in rules[:_RULES_QUOTED]) + more

    def naming(self, to: Destination) -> list[Capability]:
        return [rule for rule in self.rules if _names(rule, to)]


def beyond_ceiling(ceiling: Sequence[RuleList], to: Destination) -> str | None:
    """Gives the reason if one of the team's lists does not have the destination."""
    for each in ceiling:
        if not reaches(each.rules, to):
            return f"{each.owner} allows only: {each.quote(list(each.rules)) or 'nothing'}. {each.remedy}"
    return None


def judge(
    actor: str, lists: Sequence[RuleList], hosts: Sequence[Destination], request: JudgedRequest
) -> list[Capability]:
    """Gives the method and path rules that allow the request, or raises RefusedRequest.

    The first of `hosts` is the one that was asked for. The others are other names for the same server.
    """
    allowing = []
    for each in lists:
        for rules in filter(None, map(each.narrowing, hosts)):
            if not (fitting := [rule for rule in rules if rule.requests.admits(request)]):
                raise RefusedRequest(
                    f"{request.method} {hosts[0]}",
                    f"{actor} may not send this {request.method} request to {hosts[0]}. "
                    f"{each.owner} allows only: {each.quote(rules)}. {each.remedy}",
                )
            allowing.append(fitting[0])
    return list(dict.fromkeys(allowing))

"""Tries a request against the network rules without sending it, for `stockade policy explain`."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from stockade.base.errors import UsageError
from stockade.base.text import one_line
from stockade.policy.ceiling import Ceiling
from stockade.policy.destination import Destination, Target
from stockade.policy.network import RuleList, beyond_ceiling, judge, reaches
from stockade.policy.proxy_failure import Failure
from stockade.policy.requests import JudgedRequest

_WRITTEN = re.compile(r"(?:(?P<method>[A-Za-z]+)\s+)?(?P<scheme>\w+://)?(?P<rest>[^#\s]+)(#\S*)?")


@dataclass(frozen=True)
class RequestTrial:
    """A request that somebody typed. Each answer is whether it passes, and why."""

    to: Destination
    request: JudgedRequest

    @classmethod
    def parse(cls, text: str) -> "RequestTrial":
        problem = f"Cannot read the request '{one_line(text)}'. Write it as GET https://example.com/path."
        if not (found := _WRITTEN.fullmatch(text.strip())):
            raise UsageError(problem)
        try:
            target = Target.parse((found["scheme"] or "https://") + found["rest"])
        except Failure:
            raise UsageError(problem) from None
        # A client would encode what is not ASCII.
        path = re.sub(r"[^!-~]+", lambda other: quote(other[0], errors="surrogateescape"), target.path)
        return cls(target.to, JudgedRequest.of((found["method"] or "GET").upper(), path))

    def under_policy(self, ceiling: Ceiling) -> tuple[bool, str]:
        if reason := ceiling.forbids_host(self.to) or beyond_ceiling(ceiling.network, self.to):
            return False, reason
        answers = [self.under_list(each) for each in ceiling.network]
        allowed = all(passes for passes, _ in answers)
        reasons = [reason for passes, reason in answers if passes == allowed]
        return allowed, " ".join(reasons) or "No policy has a list under [network] allow."

    def under_list(self, rules: RuleList) -> tuple[bool, str]:
        if not reaches(rules.rules, self.to):
            return False, f"{rules.owner} does not have {self.to}, so you would be asked."
        try:
            allowing = judge("A sandbox", [rules], [self.to], self.request)
        except Failure as refusal:
            return False, refusal.text
        whole = [each for each in rules.naming(self.to) if not each.requests]
        return True, f"{rules.owner} has {rules.quote(allowing or whole)}."

    def __str__(self) -> str:
        return f"{self.request.methods[0]} {self.to}{self.request.path}"

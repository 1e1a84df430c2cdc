"""Judges a shell line by allow and deny patterns, one command at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

from stockade.policy.shell import everyday, patterns
from stockade.policy.shell.programs import analyse

__all__ = ["Judgement", "judge"]


@dataclass(frozen=True)
class Judgement:
    """What the allow and deny patterns say about a whole line."""

    denied_by: str | None = None
    doubt: str = ""  # why a deny rule might apply although none is seen to
    unresolved: str = ""  # why what the line runs cannot be known
    allowed: bool = False
    allowed_by: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # exact patterns for the commands that are not allowed
    rememberable: bool = False  # whether those say all that there is to approve
    worth_remembering: tuple[str, ...] = ()  # the same, each widened to a prefix where that is sensible
    only_looks: bool = False


def judge(line: object, allow: Sequence[str], deny: Sequence[str]) -> Judgement:
    found = analyse(line)
    unresolved = next(iter(found.problems), "")
    doubt = unresolved if deny else ""
    for rule in deny:
        if any(patterns.denies(rule, words) for words in found.suspects):
            return Judgement(denied_by=rule)
        if not doubt and any(patterns.might_deny(rule, words) for words in found.suspects):
            doubt = f"once its variables and wildcards are expanded, it could match '{rule}'"
    if unresolved:
        return Judgement(doubt=doubt, unresolved=unresolved)

    used: list[str] = []
    needs: list[str] = []
    wider: list[str] = []
    for chain in found.chains:
        if rules := patterns.allowing(allow, chain):
            used += rules
        else:
            needs.append(patterns.exact(chain))
            start = everyday.prefix(chain)
            wider.append(f"{start} *" if start else needs[-1])
    return Judgement(
        doubt=doubt,
        allowed=bool(used) and not needs and not doubt,
        allowed_by=tuple(dict.fromkeys(used)),
        needs=tuple(dict.fromkeys(needs)),
        rememberable=bool(needs) and not found.has_document,
        worth_remembering=tuple(dict.fromkeys(wider)),
        only_looks=everyday.only_looks(found),
    )

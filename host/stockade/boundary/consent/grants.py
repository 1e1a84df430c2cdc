"""Settles what each extension gets, and asks the user about what is undecided."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence

from stockade.base.errors import Refused
from stockade.base.questions import Asker, Choice, Question
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.consent.grant_store import GrantStore
from stockade.policy.applicant import Applicant
from stockade.policy.capabilities import BASIC, Capability, Grants
from stockade.policy.grants import (
    Decision,
    assign,
    ceiling_for,
    decide,
    describe,
    how_to_grant,
    listed,
    requested_by,
)

_LOG = logging.getLogger("stockade")
_NONE = Grants()
_CHOICES = (
    Choice("run", "Allow for this run"),
    Choice("always", "Always allow this code"),
    Choice("no", "No"),
    Choice("never", "Never"),
)


async def settle(
    requests: Sequence[Applicant],
    flags: Sequence[str],
    store: GrantStore,
    asker: Asker,
    audit: AuditLog,
    *,
    command_line: Collection[str] | None = None,
    notify: Callable[[str], None] = _LOG.warning,
    partial: bool = False,
    ceiling: Grants = _NONE,
    team: Mapping[str, Grants] | None = None,
) -> list[Grants | Refused]:
    """Gives each extension's grants, or why it cannot start.

    A flag with no name goes to the sources whose ids are in `command_line`; by default, to all.
    With `partial`, a flag may be meant for an extension that is not among these. `ceiling` is what the
    team denies, and `team` what it grants to the sources that it requires.
    """
    flagged = assign(flags, requests, command_line, None if partial else notify)
    return [
        await _settle(source, given, store, asker, audit, notify, ceiling, (team or {}).get(source.id))
        for source, given in zip(requests, flagged, strict=True)
    ]


async def _settle(
    source: Applicant,
    flagged: Grants,
    store: GrantStore,
    asker: Asker,
    audit: AuditLog,
    notify: Callable[[str], None],
    ceiling: Grants,
    team: Grants | None,
) -> Grants | Refused:
    manifest, stored = source.manifest, store.get(source.id)
    lasting, ceiling = stored.allowed(source.digest), ceiling_for(manifest, ceiling, team)
    changed = bool(stored.allow) and not lasting
    # A user's denial would otherwise be a way to blind the team's guard.
    given = Grants(lasting | flagged | (team or _NONE))
    denied = Grants(ceiling | (stored.deny if team is None else _NONE))
    decision = decide(manifest, given, denied)

    # An answer is of no use if a lasting denial already keeps it from starting.
    if asker.interactive and decision.undecided and decision.missing <= decision.undecided:
        asked = decision.undecided
        answer = await asker.ask(question(source, decision, changed))
        choice = answer.choice if answer else "no"
        if choice == "always":
            store.allow(source, asked)
        if choice == "never":
            store.deny(source, asked)
            denied = Grants(denied | asked)
        if choice in ("run", "always"):
            given, changed = Grants(given | asked), False
        decision = decide(manifest, given, denied)

    def record(verdict: str, capability: Capability, rule: str, approver: str = "") -> None:
        audit.record(
            "grant",
            verdict,
            actor=manifest.name,
            subject=str(capability),
            rule=rule,
            approver=approver,
            source=source.id,
            digest=source.digest,
        )

    barred = Grants(c for c in requested_by(manifest) | given if any(map(c.touches, denied)))
    capped = Grants(c for c in barred if any(map(c.touches, ceiling)))
    for capability in Grants(decision.undecided | barred):
        rule = "policy" if capability in capped else "grants.toml" if capability in barred else "not granted"
        record("deny", capability, rule)
    if forbidden := Grants(decision.missing & capped):
        return Refused(
            f"{manifest.name} cannot start without {listed(forbidden)}, which the team's policy denies."
        )
    if decision.missing:
        return _refusal(source, decision.missing, barred, changed)
    origins = {"basic": BASIC, "policy": team or _NONE, "grants.toml": lasting, "--grant": flagged}
    for capability in decision.granted:
        rule = next((rule for rule, held in origins.items() if held.allows(capability)), "question")
        record("allow", capability, rule, "team" if rule == "policy" else "user")
    if withheld := Grants(given & capped):
        notify(f"{manifest.name} was not given {listed(withheld)}, which the team's policy denies.")
    if changed and (lost := Grants(c for c in stored.allow.sensitive if not decision.granted.allows(c))):
        notify(
            f"{manifest.name} has changed, so it no longer holds {listed(lost)}. {how_to_grant(source, lost)}"
        )
    if overruled := Grants(flagged & barred - capped):
        how = how_to_grant(source, overruled, for_one_run=False)
        notify(f"{manifest.name} was not given {listed(overruled)}, which you denied for good. {how}")
    return decision.granted


def question(source: Applicant, decision: Decision, changed: bool) -> Question:
    notes = [f"Source: {source.id}"]
    if changed:
        notes.append("Its code has changed since you last granted it anything.")
    if decision.granted:
        notes.append(f"It already holds {listed(decision.granted)}.")
    if ways_out := Grants(c for c in decision.undecided | decision.granted if c.way_out):
        notes.append(
            f"Warning: all that it reads, perhaps all that the agent reads, can leave by {listed(ways_out)}."
        )
    lines = [
        f"{describe(source.manifest, c)}{'' if c in decision.missing else ' (optional)'}"
        for c in decision.undecided
    ]
    return Question(
        kind="grant",
        title=f"Allow the extension {source.manifest.name} to do this?",
        subject="\n".join(lines),
        notes=tuple(notes),
        choices=_CHOICES,
    )


def _refusal(source: Applicant, missing: Grants, barred: Grants, changed: bool) -> Refused:
    sentences = [f"{source.manifest.name} cannot start without {listed(missing)}."]
    if changed:
        sentences.append(
            "Its code has changed since it was last granted anything, and changed code inherits nothing."
        )
    if denied := Grants(missing & barred):
        sentences.append(f"You denied it {listed(denied)} for good.")
    return Refused(" ".join([*sentences, how_to_grant(source, missing, for_one_run=not denied)]))

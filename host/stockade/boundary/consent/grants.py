"""Settles what each extension gets, and asks the user about what is undecided."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence

from stockade.base.errors import Refused, UsageError
from stockade.base.questions import Asker, Choice, Question
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.consent.grant_changes import record
from stockade.boundary.consent.grant_store import GrantStore
from stockade.policy.applicant import Applicant
from stockade.policy.capabilities import BASIC, Grants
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
GRANT_CHOICES = (
    Choice("run", "Allow until stockade exits"),
    Choice("always", "Always allow this code"),
    Choice("no", "No"),
    Choice("never", "Never"),
)


async def ask_grant(
    source: Applicant,
    decision: Decision,
    asker: Asker,
    store: GrantStore,
    audit: AuditLog,
    *,
    choices: Sequence[Choice] = GRANT_CHOICES,
    notes: Sequence[str] = (),
    still: Callable[[], Applicant] | None = None,
) -> str:
    """The one dialogue about a grant. It asks about `decision.undecided`, and gives the chosen id.

    Every answer is audited, and a lasting one is stored for the code hash that the question was about.
    `still` gives the extension's code as it is after the answer. If that has changed, nothing is granted.
    """
    asked, wanted = _question(source, decision, choices, notes), decision.undecided
    answer = await asker.ask(asked)
    choice = answer.choice if answer and answer.choice in {each.id for each in choices} else ""
    agreed = choice in ("run", "always")
    if agreed and still and still().digest != source.digest:
        record(source, wanted, audit, "code changed", "deny")
        raise UsageError(
            f"The code of {source.manifest.name} changed while the question was open. Grant it again."
        )
    record(source, wanted, audit, "question", "allow" if agreed else "deny")
    if choice == "always":
        store.allow(source, wanted)
    elif choice == "never":
        store.deny(source, wanted)
    return choice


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
    # The user's denials do not bind an extension that the team requires, or they could blind a guard.
    given = Grants(lasting | flagged | (team or _NONE))
    denied = Grants(ceiling | (stored.deny if team is None else _NONE))
    decision = decide(manifest, given, denied)

    # The user is not asked if a lasting denial keeps the extension from starting whatever they answer.
    asked = _NONE
    if asker.interactive and decision.undecided and decision.missing <= decision.undecided:
        asked = decision.undecided
        notes = ["Its code has changed since you last granted it anything."] * changed
        choice = await ask_grant(source, decision, asker, store, audit, notes=notes)
        if choice == "never":
            denied = Grants(denied | asked)
        if choice in ("run", "always"):
            given, changed = Grants(given | asked), False
        decision = decide(manifest, given, denied)

    barred = Grants(c for c in requested_by(manifest) | given if any(map(c.touches, denied)))
    capped = Grants(c for c in barred if any(map(c.touches, ceiling)))
    for capability in Grants((decision.undecided | barred) - asked):
        rule = "policy" if capability in capped else "grants.toml" if capability in barred else "not granted"
        record(source, [capability], audit, rule, "deny", approver="")
    if forbidden := Grants(decision.missing & capped):
        return Refused(
            f"{manifest.name} cannot start without {listed(forbidden)}, which the team's policy denies."
        )
    if decision.missing:
        return _refusal(source, decision.missing, barred, changed)
    origins = {"basic": BASIC, "policy": team or _NONE, "grants.toml": lasting, "--grant": flagged}
    for capability in Grants(decision.granted - asked):
        rule = next((rule for rule, held in origins.items() if held.allows(capability)), "question")
        record(source, [capability], audit, rule, approver="team" if rule == "policy" else "user")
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


def _question(
    source: Applicant, decision: Decision, choices: Sequence[Choice], first: Sequence[str]
) -> Question:
    notes = [f"Source: {source.id}", *first]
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
        choices=tuple(choices),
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

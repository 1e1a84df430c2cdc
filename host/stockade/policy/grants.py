"""Settles what each extension gets: what its manifest requests and the user grants."""

import logging
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from stockade.errors import Refused, UsageError
from stockade.policy.audit import AuditLog
from stockade.policy.capabilities import BASIC, Capability, Grants
from stockade.policy.grant_store import Applicant, GrantStore, Request
from stockade.questions import Asker, Choice, Question
from stockade.text import did_you_mean, one_line

__all__ = ["Applicant", "Decision", "GrantStore", "assign", "decide", "may_hold", "remedy", "settle"]

_LOG = logging.getLogger("stockade")
_NONE = Grants()
_REWRITE = "tools:rewrite"
_CHOICES = (
    Choice("run", "Allow for this run"),
    Choice("always", "Always allow this code"),
    Choice("no", "No"),
    Choice("never", "Never"),
)


@dataclass(frozen=True)
class Decision:
    granted: Grants
    undecided: Grants  # requested, and waiting for the user's word
    missing: Grants  # needed to start, and not granted


def decide(request: Request, given: Grants, denied: Grants) -> Decision:
    """`given` is the user's word. A denial beats it, so a ceiling is a further set of denials."""
    requested = _requested(request)
    offered = Grants(given | BASIC)
    candidates = {c for c in requested if offered.allows(c)}
    # Of a request and a grant that overlap, the narrower holds.
    candidates |= {c for c in given if not request.declared or requested.allows(c)}
    granted = Grants(c for c in candidates if not any(map(c.touches, denied)))
    return Decision(
        granted=granted,
        undecided=Grants(c for c in requested if not granted.allows(c) and not any(map(c.touches, denied))),
        missing=Grants(c for c in request.capabilities if not granted.allows(c)),
    )


def ceiling_for(request: Request, ceiling: Grants, team: Grants | None) -> Grants:
    """What the policy denies one extension. `team` is what it grants it, if it requires it.

    With `tools:rewrite`, a guard runs among the rewriters, and a later one could change what it let through.
    """
    if team is None or Grants(team | request.capabilities).allows(_REWRITE):
        return ceiling
    return Grants([*ceiling, _REWRITE])


def may_hold(request: Request, capability: Capability) -> bool:
    """Whether granting this would give the extension anything."""
    return not request.declared or any(
        capability.covers(c) or c.covers(capability) for c in _requested(request)
    )


def remedy(source: Applicant, capability: Capability | str) -> str:
    """The sentence that tells the user how to grant it."""
    try:
        capability = Capability.parse(str(capability))
    except UsageError as error:
        return f"It cannot be granted. {error}"
    if source.manifest.declared and not _requested(source.manifest).allows(capability):
        return f"Its manifest does not request it. Add it there, then run `{_command(source, [capability])}`."
    return _how_to_grant(source, Grants([capability]), for_one_run=capability.sensitive)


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


def _requested(request: Request) -> Grants:
    return Grants(request.capabilities | request.optional) if request.declared else BASIC


def assign(
    flags: Sequence[str],
    sources: Sequence[Applicant],
    command_line: Collection[str] | None,
    notify: Callable[[str], None] | None,
) -> list[Grants]:
    """Each source's share of the flags. With no `notify`, a flag that has no taker is passed over."""
    given: dict[str, set[Capability]] = {source.id: set() for source in sources}
    for flag in flags:
        name, equals, text = flag.partition("=")
        if not equals or ":" in name:  # a path may hold an equals sign
            name, text = "", flag
        capability = Capability.parse(text)
        problem = f"--grant {one_line(flag)}"
        if name:
            targets = [source for source in sources if source.manifest.name == name]
            names = [source.manifest.name for source in sources]
            if not targets and notify:
                hint = did_you_mean(name, names) or f" Those loaded are: {', '.join(names) or 'none'}."
                raise UsageError(f"{problem}: no extension is named {one_line(name)}.{hint}")
            if len({source.id for source in targets}) > 1:
                raise UsageError(f"{problem}: several extensions have that name. Rename one.")
        else:
            targets = [source for source in sources if command_line is None or source.id in command_line]
            if not targets and notify:
                raise UsageError(
                    f"{problem} has no extension to go to. Add -e SOURCE, or write NAME={capability}."
                )
        takers = [source for source in targets if may_hold(source.manifest, capability)]
        for source in takers:
            given[source.id].add(capability)
        if notify and not takers:
            for source in targets:
                notify(
                    f"{source.manifest.name} was not given {capability}: its manifest does not request it."
                )
    return [Grants(given[source.id]) for source in sources]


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

    barred = Grants(c for c in _requested(manifest) | given if any(map(c.touches, denied)))
    capped = Grants(c for c in barred if any(map(c.touches, ceiling)))
    for capability in Grants(decision.undecided | barred):
        rule = "policy" if capability in capped else "grants.toml" if capability in barred else "not granted"
        record("deny", capability, rule)
    if forbidden := Grants(decision.missing & capped):
        return Refused(
            f"{manifest.name} cannot start without {_list(forbidden)}, which the team's policy denies."
        )
    if decision.missing:
        return _refusal(source, decision.missing, barred, changed)
    origins = {"basic": BASIC, "policy": team or _NONE, "grants.toml": lasting, "--grant": flagged}
    for capability in decision.granted:
        rule = next((rule for rule, held in origins.items() if held.allows(capability)), "question")
        record("allow", capability, rule, "team" if rule == "policy" else "user")
    if withheld := Grants(given & capped):
        notify(f"{manifest.name} was not given {_list(withheld)}, which the team's policy denies.")
    if changed and (lost := Grants(c for c in stored.allow.sensitive if not decision.granted.allows(c))):
        notify(
            f"{manifest.name} has changed, so it no longer holds {_list(lost)}. {_how_to_grant(source, lost)}"
        )
    if overruled := Grants(flagged & barred - capped):
        how = _how_to_grant(source, overruled, for_one_run=False)
        notify(f"{manifest.name} was not given {_list(overruled)}, which you denied for good. {how}")
    return decision.granted


def describe(request: Request, capability: Capability) -> str:
    """A line for the user, with the place in a request where the manifest would have a secret put."""
    line = f"{capability}: {capability.describe()}"
    if capability.kind == "secret" and (place := request.secrets.get(capability.name)):
        return (
            f"{line}, in the {f'header {place.header}' if place.header else f'query parameter {place.query}'}"
        )
    return line


def question(source: Applicant, decision: Decision, changed: bool) -> Question:
    notes = [f"Source: {source.id}"]
    if changed:
        notes.append("Its code has changed since you last granted it anything.")
    if decision.granted:
        notes.append(f"It already holds {_list(decision.granted)}.")
    if ways_out := Grants(c for c in decision.undecided | decision.granted if c.way_out):
        notes.append(
            f"Warning: all that it reads, perhaps all that the agent reads, can leave by {_list(ways_out)}."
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
    sentences = [f"{source.manifest.name} cannot start without {_list(missing)}."]
    if changed:
        sentences.append(
            "Its code has changed since it was last granted anything, and changed code inherits nothing."
        )
    if denied := Grants(missing & barred):
        sentences.append(f"You denied it {_list(denied)} for good.")
    return Refused(" ".join([*sentences, _how_to_grant(source, missing, for_one_run=not denied)]))


def _how_to_grant(source: Applicant, capabilities: Grants, for_one_run: bool = True) -> str:
    sentence = f"To grant that, run `{_command(source, capabilities)}`"
    flags = " ".join(f"--grant {shlex.quote(f'{source.manifest.name}={c}')}" for c in capabilities)
    return f"{sentence}, or for one run add `{flags}`." if for_one_run else f"{sentence}."


def _command(source: Applicant, capabilities: Collection[Capability]) -> str:
    return shlex.join(["stockade", "ext", "grant", source.handle, *map(str, capabilities)])


def _list(capabilities: Grants) -> str:
    return ", ".join(map(str, capabilities))

"""Checks, audits and stores a change to an extension's grants."""

from collections.abc import Callable, Iterable, Sequence

from stockade.base.errors import Refused, UsageError
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.consent.grant_store import GrantStore, Stored
from stockade.policy.applicant import Applicant
from stockade.policy.capabilities import Capability, Grants
from stockade.policy.ceiling import Pinned
from stockade.policy.grants import ceiling_for, decide, may_hold
from stockade.policy.spec import Spec


def check_grantable(source: Applicant, wanted: Grants, forbids: Callable[[Capability], str | None]) -> None:
    if reasons := list(filter(None, map(forbids, wanted))):
        raise Refused(f"Nothing was granted to {source.manifest.name}. {' '.join(reasons)}")
    if unrequested := [str(c) for c in wanted if not may_hold(source.manifest, c)]:
        raise UsageError(
            f"Nothing was granted: the manifest of {source.manifest.name} does not request "
            f"{', '.join(unrequested)}. Add that to its capabilities or optional, or leave it out."
        )


def grant(
    source: Applicant,
    wanted: Grants,
    store: GrantStore | None,
    audit: AuditLog,
    forbids: Callable[[Capability], str | None],
) -> None:
    """Checks and audits a grant, and stores it if a store is given."""
    check_grantable(source, wanted, forbids)
    record(source, wanted, audit, "ext grant")
    if store:
        store.allow(source, wanted)


def record(
    source: Applicant,
    capabilities: Iterable[Capability],
    audit: AuditLog,
    rule: str,
    verdict: str = "allow",
    approver: str = "user",
) -> None:
    for capability in capabilities:
        audit.record(
            "grant",
            verdict,
            actor=source.manifest.name,
            subject=str(capability),
            rule=rule,
            approver=approver,
            source=source.id,
            digest=source.digest,
        )


def by_source(pinned: Sequence[Pinned]) -> dict[str, Grants]:
    return {Spec.parse(each.source).id: each.grants for each in pinned}


def check_revocable(source_id: str, name: str, pinned: Sequence[Pinned]) -> None:
    if source_id in by_source(pinned):
        raise Refused(f"The team's policy requires {name} and sets its grants. Ask who maintains the policy.")


def revoke(source_id: str, name: str, named: Grants | None, store: GrantStore, audit: AuditLog) -> Grants:
    """Takes back the named grants, or all of them, and gives the stored grants that were removed."""
    gone = store.revoke(source_id, named, name)
    for capability in Grants(gone | (named or Grants())):
        audit.record(
            "revoke",
            "deny",
            actor=name,
            subject=str(capability),
            rule="ext revoke",
            approver="user",
            source=source_id,
        )
    return gone


def follow(
    source: Applicant, held: Grants, old: Stored, new: Stored, ceiling: Grants, team: Grants | None
) -> Grants:
    """Gives what a running extension holds after its stored record has changed from `old` to `new`."""
    was, now = old.allowed(source.digest), new.allowed(source.digest)
    # After an update the record is for the new code. The old code keeps what the new code kept.
    withdrawn = Grants(was - now - new.allow)
    fresh = [key for key, count in new.revoked.items() if count != old.revoked.get(key)]
    named = held.sensitive if "*" in fresh else Grants(fresh)
    kept = {c for c in held if not withdrawn.allows(c) and not any(map(c.touches, named))}
    return holding(source, Grants(kept | now), new, ceiling, team)


def holding(source: Applicant, given: Grants, stored: Stored, ceiling: Grants, team: Grants | None) -> Grants:
    """Gives what an extension holds if it is `given` these. The user's denials do not bind a required one."""
    denied = ceiling_for(source.manifest, ceiling, team) | (stored.deny if team is None else Grants())
    return decide(source.manifest, Grants(given | (team or Grants())), Grants(denied)).granted

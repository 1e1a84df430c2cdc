"""What an update would change, and what the new version may keep."""

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stockade.base.text import inert, one_line
from stockade.policy.applicant import GrantRequest
from stockade.policy.capabilities import BASIC, Grants
from stockade.policy.grants import decide, describe

if TYPE_CHECKING:
    from stockade.installing.trial import Trial
    from stockade.packages.source import Source

_SHOWN = 25


@dataclass(frozen=True)
class Inheritance:
    kept: Grants  # the sensitive grants that pass to the new version
    gained: Grants  # what it asks for and the old one did not hold, basic capabilities included
    needed: Grants  # those of them that it cannot start without


def inheritance(old: GrantRequest | None, new: GrantRequest, allowed: Grants, denied: Grants) -> Inheritance:
    """Only what the old version really held passes on: a wide grant would let a new request in."""
    held = decide(old, allowed, denied).granted if old else BASIC  # as at a first install
    moved = {name for name in new.secrets if not old or new.secrets[name] != old.secrets.get(name)}
    held = Grants(c for c in held if c.kind != "secret" or c.name not in moved)
    decision = decide(new, held, denied)
    gained = Grants(c for c in decision.undecided | decision.granted if not held.allows(c))
    needed = Grants(c for c in new.capabilities if not held.allows(c))
    return Inheritance(Grants(decision.granted - gained).sensitive, gained, needed)


def report(
    old: "Source | None", before: "Trial", new: "Source", after: "Trial", passed: Inheritance
) -> list[str]:
    """Inert lines for the user."""
    lines = []
    if old:
        lines += [f"source: {old.spec} -> {new.spec}"] * (old.spec != new.spec)
        lines += ["code: changed"] * (old.content != new.content)
        lines += _names("dependency", _versions(old), _versions(new))
        lines += [f"- capability {c}" for c in Grants(_asks(old) - _asks(new))]
    else:
        lines.append("The old version is no longer at hand, so nothing of it is compared or kept.")
    optional = {c: "" if c in passed.needed else " (optional)" for c in passed.gained}
    lines += [f"+ capability {describe(new.manifest, c)}{note}" for c, note in optional.items()]
    if after.error:
        return [*lines, f"Its tools could not be compared. {one_line(after.error, 600)}"]
    lines += _texts("tool", before.tools, after.tools)
    changed = {name for name in before.schemas if name in after.schemas}
    lines += _texts("arguments of", *({name: t.schemas[name] for name in changed} for t in (before, after)))
    lines += _texts("command", before.commands, after.commands)
    lines += _names("hook", before.hooks, after.hooks)
    lines += _names("resource", before.resources, after.resources)
    if not before.error:
        was = before.footprint.sections()
        for words, now in after.footprint.sections().items():
            lines += _first(_names(words, was[words], now))
        refusals = ([str(c) for c in trial.refused if c.kind != "net"] for trial in (before, after))
        lines += _first(_names("tries to use", *refusals))
    return [*lines, *map(one_line, after.footprint.gaps)]


def _first(lines: list[str]) -> list[str]:
    """What is new comes first, so that what went away cannot push it out of sight."""
    rest = [f"  and {len(lines) - _SHOWN} more, which `stockade ext try` lists"] * (len(lines) > _SHOWN)
    return [*sorted(lines, key=lambda line: line[0] == "-")[:_SHOWN], *rest]


def _asks(source: "Source") -> Grants:
    manifest = source.manifest
    return Grants(manifest.capabilities | manifest.optional) if manifest.declared else BASIC


def _versions(source: "Source") -> list[str]:
    pins = source.manifest.pins.items()
    return [f"{key.rpartition('node_modules/')[2]} {pin.get('version', '')}".strip() for key, pin in pins]


def _names(kind: str, old: list[str], new: list[str]) -> list[str]:
    gone, come = sorted(set(old) - set(new)), sorted(set(new) - set(old))
    return [f"{sign} {kind} {one_line(name)}" for sign, names in (("-", gone), ("+", come)) for name in names]


def _texts(kind: str, old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    """Descriptions are shown whole, since the model will read them whole."""
    for name in sorted(old.keys() | new.keys()):
        if name not in new:
            yield f"- {kind} {name}"
        elif old.get(name) != new[name]:
            yield f"{'~' if name in old else '+'} {kind} {name}"
            was, now = (inert(text).splitlines() for text in (old.get(name, ""), new[name]))
            changes = list(difflib.unified_diff(was, now, lineterm="", n=0))[2:]
            yield from (f"    {line[0]} {line[1:]}" for line in changes if not line.startswith("@@"))

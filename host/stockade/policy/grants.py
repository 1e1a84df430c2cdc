"""Settles what each extension gets: what its manifest requests and the user grants."""

import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from stockade.base.errors import UsageError
from stockade.base.text import did_you_mean, one_line
from stockade.policy.applicant import Applicant, Request
from stockade.policy.capabilities import BASIC, Capability, Grants

_REWRITE = "tools:rewrite"


@dataclass(frozen=True)
class Decision:
    granted: Grants
    undecided: Grants  # requested, and waiting for the user's word
    missing: Grants  # needed to start, and not granted


def decide(request: Request, given: Grants, denied: Grants) -> Decision:
    """`given` is the user's word. A denial beats it, so a ceiling is a further set of denials."""
    requested = requested_by(request)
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
        capability.covers(c) or c.covers(capability) for c in requested_by(request)
    )


def remedy(source: Applicant, capability: Capability | str) -> str:
    """The sentence that tells the user how to grant it."""
    try:
        capability = Capability.parse(str(capability))
    except UsageError as error:
        return f"It cannot be granted. {error}"
    if source.manifest.declared and not requested_by(source.manifest).allows(capability):
        return f"Its manifest does not request it. Add it there, then run `{_command(source, [capability])}`."
    return how_to_grant(source, Grants([capability]), for_one_run=capability.sensitive)


def requested_by(request: Request) -> Grants:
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


def describe(request: Request, capability: Capability) -> str:
    """A line for the user, with the place in a request where the manifest would have a secret put."""
    line = f"{capability}: {capability.describe()}"
    if capability.kind == "secret" and (place := request.secrets.get(capability.name)):
        return (
            f"{line}, in the {f'header {place.header}' if place.header else f'query parameter {place.query}'}"
        )
    return line


def how_to_grant(source: Applicant, capabilities: Grants, for_one_run: bool = True) -> str:
    sentence = f"To grant that, run `{_command(source, capabilities)}`"
    flags = " ".join(f"--grant {shlex.quote(f'{source.manifest.name}={c}')}" for c in capabilities)
    return f"{sentence}, or for one run add `{flags}`." if for_one_run else f"{sentence}."


def _command(source: Applicant, capabilities: Collection[Capability]) -> str:
    return shlex.join(["stockade", "ext", "grant", source.handle, *map(str, capabilities)])


def listed(capabilities: Grants) -> str:
    return ", ".join(map(str, capabilities))

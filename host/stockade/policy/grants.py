"""Works out what an extension gets: what its manifest requests, the user grants and the team allows."""

import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from stockade.base.errors import UsageError
from stockade.base.text import did_you_mean, one_line
from stockade.policy.applicant import Applicant, GrantRequest
from stockade.policy.capabilities import BASIC, Capability, Grants

_REWRITE = "tools:rewrite"


@dataclass(frozen=True)
class Decision:
    """What an extension holds, and what it still lacks."""

    granted: Grants
    undecided: Grants  # requested, and waiting for the user's word
    missing: Grants  # needed to start, and not granted


def decide(request: GrantRequest, given: Grants, denied: Grants) -> Decision:
    """Combines the manifest's request with what the user has `given`. Anything `denied` is left out."""
    requested = requested_by(request)
    offered = Grants(given | BASIC)
    candidates = {c for c in requested if offered.allows(c)}
    # Where a request and a grant overlap, the extension gets the narrower of the two.
    candidates |= {c for c in given if not request.declared or requested.allows(c)}
    granted = Grants(c for c in candidates if not any(map(c.touches, denied)))
    lacking = Grants(c for c in requested if not _answers(granted, c))
    return Decision(
        granted=granted,
        undecided=Grants(c for c in lacking if not any(map(c.touches, denied))),
        missing=Grants(c for c in request.capabilities if not _answers(granted, c)),
    )


def _answers(granted: Grants, wanted: Capability) -> bool:
    """A user who narrows a requested host to some methods or paths has answered that request."""
    narrowings = (each for each in granted.narrowed if each.whole == wanted.whole)
    return granted.allows(wanted) or any(map(wanted.covers, narrowings))


def ceiling_for(request: GrantRequest, ceiling: Grants, team: Grants | None) -> Grants:
    """Gives what the policy denies one extension. `team` is what the policy grants it, if it is required.

    A required guard is denied `tools:rewrite` unless it needs it. Holders of that capability run before the
    other guards, so a later rewrite could change a call that this guard had already passed.
    """
    if team is None or Grants(team | request.capabilities).allows(_REWRITE):
        return ceiling
    return Grants([*ceiling, _REWRITE])


def may_hold(request: GrantRequest, capability: Capability) -> bool:
    """Whether granting this would give the extension anything."""
    return not request.declared or any(
        capability.covers(c) or c.covers(capability) for c in requested_by(request)
    )


def remedy(source: Applicant, capability: Capability | str) -> str:
    """Gives the sentence that tells the user how to grant the capability."""
    try:
        capability = Capability.parse(str(capability))
    except UsageError as error:
        return f"It cannot be granted. {error}"
    if source.manifest.declared and not requested_by(source.manifest).allows(capability):
        return f"Its manifest does not request it. Add it there, then run `{_command(source, [capability])}`."
    return how_to_grant(source, Grants([capability]), for_one_run=capability.sensitive)


def requested_by(request: GrantRequest) -> Grants:
    return Grants(request.capabilities | request.optional) if request.declared else BASIC


def assign(
    flags: Sequence[str],
    sources: Sequence[Applicant],
    command_line: Collection[str] | None,
    notify: Callable[[str], None] | None,
) -> list[Grants]:
    """Divides the --grant flags among the sources. Without `notify`, a flag that fits none is ignored."""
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


def describe(request: GrantRequest, capability: Capability) -> str:
    """Describes a capability to the user. For a secret, it says where in a request the secret would go."""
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

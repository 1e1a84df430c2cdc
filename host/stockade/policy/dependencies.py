"""Applies a team's rules for sources to the packages that an extension depends on."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from stockade.base.errors import Refused
from stockade.base.lazy import lazy_module
from stockade.base.text import one_line
from stockade.policy.spec import Spec
from stockade.policy.team import Layer

if TYPE_CHECKING:
    from packaging import requirements as pep508
    from packaging import utils as pep503
else:
    pep508 = lazy_module("packaging.requirements")
    pep503 = lazy_module("packaging.utils")

# A lock file's entries, by an npm package's place or a Python package's `name==version`.
Pins = Mapping[str, Mapping[str, Any]]

_NAMES_QUOTED = 10
# npm also takes a range, an alias or `v1.2.3` here, and would install a package that no rule has judged.
_NPM_VERSION = re.compile(r"((?:0|[1-9]\d*)(?:\.(?:0|[1-9]\d*)){2}(?:-[\w.-]+)?)(?:\+[\w.-]+)?", re.ASCII)


def packages_in(pins: Pins) -> Iterator[Spec]:
    """Raises Refused for an npm entry that does not name one package and one version."""
    for key, pin in pins.items():
        # This is the test that the installers use. A Python marker can hold the same text further on.
        if key.startswith("node_modules/"):
            name = pin.get("name", key.rpartition("node_modules/")[2])
            exact = _NPM_VERSION.fullmatch(str(pin.get("version")))
            if not exact or not isinstance(name, str):
                raise Refused(
                    f"The team's policy cannot be applied to {one_line(key, 200)}, whose entry in the lock "
                    "file is not a name with an exact version. Install the extension again."
                )
            yield Spec("npm", name, exact[1])
            continue
        with suppress(pep508.InvalidRequirement):  # The installer refuses such an entry.
            wanted = pep508.Requirement(key)
            for version in [each.version for each in wanted.specifier] or [""]:
                yield Spec("pypi", pep503.canonicalize_name(wanted.name), f"=={version}")


@dataclass(frozen=True)
class Dependencies:
    """Packages that an extension runs with, and who has fixed their content."""

    packages: Sequence[Spec]
    by_team: bool  # a lock file beside the policy has exactly them
    by_author: bool  # a lock file inside the extension has, so that the extension's own hash fixes them
    remedy: str  # how they can get a lock file that the policy accepts


def check_dependencies(layer: Layer, spec: Spec, needs: Dependencies) -> None:
    """Raises Refused unless the policy's `banned`, `hash`, `signers` and `sources` pass these packages."""
    bans = [ban for ban in layer.policy.banned if not isinstance(ban, str)]
    for ban in (ban for ban in bans if any(map(ban.bans, needs.packages))):
        raise Refused(f"{layer} bans {ban}, on which {spec} depends. Ask who maintains it.")
    required = layer.required(spec.id)
    hashed = bool(required and required.hash)
    if not needs.packages or needs.by_team or (hashed and needs.by_author):
        return
    if not needs.by_author and (hashed or layer.policy.signers is not None):
        raise Refused(
            f"{layer} requires a {'hash' if hashed else 'signature'} for {spec}, but that does not cover "
            f"its dependencies: {_quoted(needs.packages)}. {needs.remedy}"
        )
    if (allowed := layer.policy.sources) is not None and (
        others := [each for each in needs.packages if not any(one.allows(each) for one in allowed)]
    ):
        raise Refused(
            f"{layer} does not allow {_quoted(others)}, on which {spec} depends. Use packages that its "
            f"`sources` lists, or ask for these to be added. {needs.remedy}".rstrip()
        )


def check_nothing_added(spec: Spec, name: str, locked: Pins, needed: Pins) -> None:
    """Raises Refused if a lock file has other packages than the extension needs. It may choose versions.

    A lock that leaves out a whole registry is refused too, since that would be resolved unchecked.
    """
    has, needs = list(packages_in(locked)), list(packages_in(needed))
    ids, kinds = {each.id for each in needs}, {each.kind for each in has}
    fix = f"Run `stockade ext update {name}`."
    if added := [each for each in has if each.id not in ids]:
        raise Refused(f"The lock file adds {_quoted(added)}, which {spec} does not need. {fix}")
    if lacking := [each for each in needs if each.kind not in kinds]:
        raise Refused(f"The lock file leaves out {_quoted(lacking)}, which {spec} needs. {fix}")


def _quoted(packages: Sequence[Spec]) -> str:
    more = f" and {len(packages) - _NAMES_QUOTED} more" * (len(packages) > _NAMES_QUOTED)
    return ", ".join(one_line(str(each)) for each in packages[:_NAMES_QUOTED]) + more

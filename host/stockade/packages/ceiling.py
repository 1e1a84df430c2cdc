"""What a team's policy is asked about extensions. With no policy, all is allowed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stockade.config.settings import Settings
from stockade.packages.spec import Spec
from stockade.policy.capabilities import Capability, Grants

if TYPE_CHECKING:
    from stockade.extensions.source import Source


@dataclass(frozen=True)
class Pinned:
    """An extension that every run fetches, grants and cannot do without."""

    source: str
    grants: Grants = Grants()  # noqa: RUF009
    digest: str = ""  # if given, the content must have this hash


class Ceiling:
    pinned: Sequence[Pinned] = ()
    denied: Grants = Grants()
    runners: Sequence[str] | None = None

    def check_spec(self, spec: Spec) -> None:
        """Raises Refused for a source that may not be used. Asked before anything is fetched."""

    def check_source(self, source: "Source") -> None:
        """Raises Refused for a version, hash or signature. Asked before an install and each launch."""

    def cap(self, settings: Settings) -> Settings:
        """Applied after the user's settings, the project's and the command line."""
        return settings

    def forbids(self, capability: Capability) -> str | None:
        """Why nobody may hold the capability, if that is so."""
        return (
            f"The team's policy denies {capability}." if any(map(capability.touches, self.denied)) else None
        )


def current() -> Ceiling:
    return Ceiling()

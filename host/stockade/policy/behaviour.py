"""How modes and profiles limit tools and approval. They can only take away, never add."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from stockade.base.settings import Autonomy, ToolApproval
from stockade_protocol import pb


def tightened(tool: str, behaviours: Sequence[pb.Behaviour]) -> ToolApproval | None:
    """Says whether these modes and profiles forbid the tool, insist on a question, or leave it alone."""
    if not behaviours:
        return None
    if any(
        _matches(tool, each.never) or (each.tools and not _matches(tool, each.tools)) for each in behaviours
    ):
        return "never"
    return "ask" if any(_matches(tool, each.ask) for each in behaviours) else None


def max_autonomy(behaviours: Sequence[pb.Behaviour]) -> Autonomy | None:
    ceilings = {each.max_autonomy for each in behaviours} - {""}
    return None if not ceilings else "guided" if ceilings == {"guided"} else "manual"


def offered_in(spec: pb.ToolSpec, selection: pb.Selection) -> bool:
    return (not spec.modes or selection.mode in spec.modes) and (
        not spec.profiles or selection.profile in spec.profiles
    )


def _matches(tool: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(tool, pattern) for pattern in patterns)

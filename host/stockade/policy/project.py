"""Applies a project's settings.toml, which may choose preferences and tighten, but never loosen."""

import re
from typing import Any, get_args

from stockade.base.settings import Autonomy, LimitSettings, Settings, ToolApproval
from stockade.policy.permitted_models import passes_on

_AUTONOMY: tuple[Autonomy, ...] = get_args(Autonomy)
_APPROVAL: tuple[ToolApproval, ...] = get_args(ToolApproval)
_PREFERENCES = ("thinking", "theme", "compaction")
# These keys describe the project's own extensions. The loader reads them from the project's file.
_ITS_OWN = ("packages", "resources", "config")


def tightened(user: Settings, project: Settings, default_model: str = "") -> tuple[Settings, list[str]]:
    """Gives the settings that hold in the project, and the project's keys that were ignored.

    Only keys that are named here are taken. So a project cannot set a key that is added to stockade later.
    """
    given = project.model_dump(exclude_unset=True)
    update: dict[str, Any] = {}
    if project.model and _same_provider(project.model, user.model or default_model):
        update["model"] = project.model
    for key in given.keys() & _PREFERENCES:
        mine, value = getattr(user, key), given[key]
        update[key] = mine.model_copy(update=value) if isinstance(value, dict) else value
    update["accept_unprotected_workspace"] = user.accept_unprotected_workspace and given.get(
        "accept_unprotected_workspace", True
    )

    mine, theirs = user.approval, project.approval
    autonomy = given.get("approval", {}).get("autonomy", mine.autonomy)
    tools = {
        tool: level
        for tool, level in theirs.tools.items()
        # A tool that the user has not set counts as `always`, so a project can only make it ask.
        if _APPROVAL.index(level) > _APPROVAL.index(mine.tools.get(tool, "always"))
    }
    update["approval"] = mine.model_copy(
        update={
            "autonomy": min(mine.autonomy, autonomy, key=_AUTONOMY.index),
            "tools": mine.tools | tools,
            "bash_deny": [*mine.bash_deny, *theirs.bash_deny],
        }
    )
    update["sandbox"] = hiding(user, project.sandbox.hidden).sandbox
    # A lower limit is safe: it can make a guard fail, and a guard that fails blocks the call.
    limits = {key: min(value, getattr(user.limits, key)) for key, value in given.get("limits", {}).items()}
    update["limits"] = LimitSettings(**(user.limits.model_dump() | limits))
    result = user.model_copy(update=update)
    own = {key: value for key, value in given.items() if key not in _ITS_OWN}
    return result, _ignored(own, result.model_dump(), "")


def hiding(settings: Settings, hidden: list[str]) -> Settings:
    """The settings with more files hidden."""
    sandbox = settings.sandbox.model_copy(update={"hidden": [*settings.sandbox.hidden, *hidden]})
    return settings.model_copy(update={"sandbox": sandbox})


def _same_provider(model: str, other: str) -> bool:
    """Whether a project may choose this model. Another provider would be sent the user's code."""
    plain = re.fullmatch(r"[\w.-]+(/\w[\w.@-]*)+(:[\w.-]+)?", model, re.ASCII)
    return bool(plain) and not passes_on(model) and model.partition("/")[0] == other.partition("/")[0]


def _ignored(given: dict[str, Any], result: dict[str, Any], prefix: str) -> list[str]:
    keys = []
    for key, value in given.items():
        held = result.get(key)
        if isinstance(value, dict) and isinstance(held, dict):
            keys += _ignored(value, held, f"{prefix}{key}.")
        elif held != value and not (
            isinstance(value, list) and isinstance(held, list) and all(each in held for each in value)
        ):
            keys.append(prefix + key)
    return keys

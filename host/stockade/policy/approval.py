"""Decides whether a tool call runs, is refused, or needs the user's approval."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal, get_args

from stockade.base.settings import Autonomy, ToolApproval
from stockade.policy import shell
from stockade.policy.team import ApprovalRules

SHELL_TOOL = "bash"


@dataclass(frozen=True)
class Verdict:
    """The final word on a call, after any question, with what the audit log records about it."""

    allowed: bool
    reason: str = ""
    rule: str = ""
    approver: str = ""  # "user", an extension's name, or empty when a rule decided
    looks_only: bool = False  # it may run only with nothing to write to and no network


@dataclass(frozen=True, kw_only=True)
class Rules:
    """All that decides about a call. The `allowed_` mappings give each rule's origin, for the audit log."""

    autonomy: Autonomy = "manual"
    tools: Mapping[str, ToolApproval] = field(default_factory=dict)
    allowed_tools: Mapping[str, str] = field(default_factory=dict)
    allowed_commands: Mapping[str, str] = field(default_factory=dict)
    denied_commands: Sequence[str] = ()
    team: Sequence[ApprovalRules] = ()


@dataclass(frozen=True)
class Ruling:
    """What the rules alone say about a call, before anybody is asked."""

    outcome: Literal["allow", "ask", "deny"]
    rule: str
    reason: str = ""
    looks_only: bool = field(default=False, kw_only=True)
    # The remaining fields apply only when the outcome is to ask.
    remedy: str = ""  # what to do when nobody can be asked
    user_only: bool = False  # no extension may answer
    rememberable: bool = False
    patterns: tuple[str, ...] = ()  # the shell rules that would allow it
    autonomy_allows: bool = False  # whether more autonomy would spare the question


def decide(
    rules: Rules,
    tool_name: str,
    input: Mapping[str, Any],
    default: ToolApproval,
    *,
    must_ask: str | None = None,
    tighten: ToolApproval | None = None,
    max_autonomy: Autonomy | None = None,
    sandboxed: bool = False,
) -> Ruling:
    """Applies the strictest rules first: those that forbid, those that ask, and last those that allow.

    `sandboxed` says that the tool is the host's own, so that a command can be held to looking.
    """
    team = [ruling for each in rules.team if (ruling := _team_ruling(each, tool_name, input))]
    if refusals := [ruling for ruling in team if ruling.outcome == "deny"]:
        return refusals[0]
    level = rules.tools.get(tool_name, default)
    origin = f"approval.tools.{tool_name}" if tool_name in rules.tools else "default"
    if level == "never":
        return Ruling("deny", f"{origin} = never", f"The tool {tool_name} is set to never run ({origin}).")
    if tighten == "never":
        return Ruling("deny", "mode = never", f"The current mode or profile does not allow {tool_name}.")

    line = None
    if tool_name == SHELL_TOOL:
        line = shell.judge(input.get("command"), tuple(rules.allowed_commands), rules.denied_commands)
        if line.denied_by is not None:
            reason = f"The command matches the deny rule '{line.denied_by}' (approval.bash_deny)."
            return Ruling("deny", f"approval.bash_deny {line.denied_by}", reason)

    if must_ask:
        if tool_name != "bash":
            return Ruling(
                "ask", "runs by itself", must_ask, "The user must make this change.", user_only=True
            )
        remedy = "To accept that, add --accept-unprotected-workspace."
        return Ruling("ask", "unprotected workspace", must_ask, remedy, user_only=True)
    if team:
        return team[0]
    if line and line.doubt:
        reason = f"The deny rules cannot be checked: {line.doubt}."
        remedy = "No --allow overrides a deny rule; write the command out plainly."
        return Ruling("ask", "approval.bash_deny", reason, remedy, user_only=True)
    if tighten == "ask":
        reason = f"The current mode or profile asks about every call of {tool_name}."
        return Ruling("ask", "mode = ask", reason, "No --allow overrides that; use another mode or profile.")

    autonomy = min(rules.autonomy, max_autonomy or rules.autonomy, key=get_args(Autonomy).index)
    if level == "always":
        return Ruling("allow", f"{origin} = always")
    if tool_name in rules.allowed_tools:
        return Ruling("allow", f"{rules.allowed_tools[tool_name]} {tool_name}")
    if autonomy != "manual":
        return Ruling("allow", f"autonomy = {autonomy}")
    if line and line.allowed:
        return Ruling(
            "allow", ", ".join(f"{rules.allowed_commands[rule]} {rule}" for rule in line.allowed_by)
        )
    if line and line.only_looks and sandboxed and tool_name not in rules.tools:
        return Ruling("allow", "only looks", looks_only=True)

    patterns = line.needs if line else ()
    flags = [f"{tool_name}:{pattern}" for pattern in patterns] or [tool_name]
    remedy = f"To allow it, add {' '.join(f'--allow {shlex.quote(flag)}' for flag in flags)}"
    return Ruling(
        "ask",
        f"{origin} = ask",
        f"No pattern can allow this command: {line.unresolved}." if line and line.unresolved else "",
        f"{remedy}, or --allow {tool_name} for every command." if patterns else f"{remedy}.",
        rememberable=line is None or line.rememberable,
        patterns=line.worth_remembering if line else (),
        autonomy_allows=max_autonomy != "manual",
    )


def team_level(team: ApprovalRules, tool_name: str) -> ToolApproval:
    levels = {
        level for pattern, level in team.tools.items() if fnmatchcase(tool_name.lower(), pattern.lower())
    }
    return "never" if "never" in levels else "ask" if levels else "always"


def _team_ruling(team: ApprovalRules, tool_name: str, input: Mapping[str, Any]) -> Ruling | None:
    """Gives the team's refusal or question, if it has one. The team's rules never allow anything."""
    level = team_level(team, tool_name)
    rule = f"policy.approval.tools.{tool_name} = {level}"
    if level == "never":
        return Ruling("deny", rule, f"The team's policy does not allow the tool {tool_name}.")
    if tool_name == SHELL_TOOL and (team.bash_allow or team.bash_deny):
        line = shell.judge(input.get("command"), team.bash_allow, team.bash_deny)
        if line.denied_by is not None:
            reason = f"The team's policy denies commands that match '{line.denied_by}'."
            return Ruling("deny", f"policy.approval.bash_deny {line.denied_by}", reason)
        # The call is refused and not asked about, since the user's answer must not overrule the team.
        if line.doubt:
            reason = f"The team's deny rules cannot be checked: {line.doubt}. Write the command out plainly."
            return Ruling("deny", "policy.approval.bash_deny", reason)
        if line.allowed:
            return None
    if level == "ask":
        reason = f"The team's policy has the user approve each such call of {tool_name}."
        return Ruling("ask", rule, reason, "No --allow overrides that.", user_only=True)
    return None

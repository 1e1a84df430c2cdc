"""Decides whether a tool call runs, and asks the user when the rules do not say."""

import logging
import re
import shlex
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, Literal, get_args

import anyio

from stockade.config.load import save_setting, update_setting
from stockade.config.paths import Paths
from stockade.config.settings import Autonomy, Settings, ToolApproval
from stockade.errors import Refused, StockadeError, UsageError
from stockade.packages import ceiling
from stockade.policy import shell
from stockade.policy.team import ApprovalRules
from stockade.questions import Answer, Asker, Choice, Question
from stockade.text import did_you_mean, one_line

SHELL_TOOL = "bash"


@dataclass(frozen=True)
class Verdict:
    allowed: bool
    reason: str = ""
    rule: str = ""
    approver: str = ""  # "user", an extension's name, or empty when a rule decided


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The two `allowed_` mappings give each rule's origin, for the audit log."""

    autonomy: Autonomy = "manual"
    tools: Mapping[str, ToolApproval] = field(default_factory=dict)
    allowed_tools: Mapping[str, str] = field(default_factory=dict)
    allowed_commands: Mapping[str, str] = field(default_factory=dict)
    denied_commands: Sequence[str] = ()
    team: Sequence[ApprovalRules] = ()


@dataclass(frozen=True)
class Ruling:
    outcome: Literal["allow", "ask", "deny"]
    rule: str
    reason: str = ""
    # The rest is about a question.
    remedy: str = ""  # what to do when nobody can be asked
    user_only: bool = False  # no extension may answer
    rememberable: bool = False
    patterns: tuple[str, ...] = ()  # the shell rules that would allow it


def decide(
    rules: Rules,
    tool_name: str,
    input: Mapping[str, Any],
    default: ToolApproval,
    *,
    must_ask: str | None = None,
    tighten: ToolApproval | None = None,
    max_autonomy: Autonomy | None = None,
) -> Ruling:
    """What forbids comes first, then what insists on a question, and only then what allows."""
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

    patterns = line.needs if line else ()
    flags = [f"{tool_name}:{pattern}" for pattern in patterns] or [tool_name]
    remedy = f"To allow it, add {' '.join(f'--allow {shlex.quote(flag)}' for flag in flags)}"
    return Ruling(
        "ask",
        f"{origin} = ask",
        f"No pattern can allow this command: {line.unresolved}." if line and line.unresolved else "",
        f"{remedy}, or --allow {tool_name} for every command." if patterns else f"{remedy}.",
        rememberable=line is None or line.rememberable,
        patterns=patterns,
    )


def _team_level(team: ApprovalRules, tool_name: str) -> ToolApproval:
    levels = {
        level for pattern, level in team.tools.items() if fnmatchcase(tool_name.lower(), pattern.lower())
    }
    return "never" if "never" in levels else "ask" if levels else "always"


def _team_ruling(team: ApprovalRules, tool_name: str, input: Mapping[str, Any]) -> Ruling | None:
    """A refusal or a question. The team's rules never allow anything."""
    level = _team_level(team, tool_name)
    rule = f"policy.approval.tools.{tool_name} = {level}"
    if level == "never":
        return Ruling("deny", rule, f"The team's policy does not allow the tool {tool_name}.")
    if tool_name == SHELL_TOOL and (team.bash_allow or team.bash_deny):
        line = shell.judge(input.get("command"), team.bash_allow, team.bash_deny)
        if line.denied_by is not None:
            reason = f"The team's policy denies commands that match '{line.denied_by}'."
            return Ruling("deny", f"policy.approval.bash_deny {line.denied_by}", reason)
        # A question here would let the user's answer overrule the team.
        if line.doubt:
            reason = f"The team's deny rules cannot be checked: {line.doubt}. Write the command out plainly."
            return Ruling("deny", "policy.approval.bash_deny", reason)
        if line.allowed:
            return None
    if level == "ask":
        reason = f"The team's policy has the user approve each such call of {tool_name}."
        return Ruling("ask", rule, reason, "No --allow overrides that.", user_only=True)
    return None


class Approvals:
    """The rules of one run, under the team's policy. `autonomy` may be changed at any time."""

    def __init__(self, settings: Settings, allow_flags: Sequence[str], asker: Asker, paths: Paths) -> None:
        self._ceiling = ceiling.current()
        self._team = [layer.policy.approval for layer in self._ceiling.layers]
        self._autonomy = self._ceiling.cap(settings).approval.autonomy
        self._settings, self._asker, self._paths = settings.approval, asker, paths
        self._tools: dict[str, str] = {}
        self._commands = dict.fromkeys(settings.approval.bash_allow, "approval.bash_allow")
        self._turn = anyio.Lock()
        for tool_name, pattern in map(_parse_flag, allow_flags):
            if pattern:
                self._commands[pattern] = "--allow"
            else:
                self._tools[tool_name] = "--allow"

    @property
    def autonomy(self) -> Autonomy:
        return self._autonomy

    @autonomy.setter
    def autonomy(self, wanted: Autonomy) -> None:
        order, most = get_args(Autonomy), self._ceiling.max_autonomy
        if order.index(wanted) > order.index(most):
            raise Refused(f"The team's policy allows no autonomy above {most}.")
        self._autonomy = wanted

    def never(self, tool_name: str, default: ToolApproval) -> bool:
        """Whether no call of it can run, so that there is no point in offering it."""
        levels = [_team_level(each, tool_name) for each in self._team]
        return "never" in (*levels, self._settings.tools.get(tool_name, default))

    def check_flags(self, tool_names: Collection[str]) -> None:
        """Raises UsageError if --allow names none of these tools."""
        for name, origin in self._tools.items():
            if origin == "--allow" and name not in tool_names:
                hint = did_you_mean(name, tool_names) or f" The tools are {', '.join(sorted(tool_names))}."
                raise UsageError(f"--allow {name}: there is no such tool.{hint}")

    def forbidden(self, tool_name: str, input: Mapping[str, Any], default: ToolApproval) -> Verdict | None:
        """The refusal, if Never or a deny rule applies."""
        ruling = decide(self._rules(), tool_name, input, default)
        return _verdict(ruling) if ruling.outcome == "deny" else None

    async def approve(
        self,
        tool_name: str,
        input: Mapping[str, Any],
        *,
        default: ToolApproval,
        caller: str,
        rewritten_by: Sequence[str],
        must_ask: str | None,
        preview: Callable[[], Awaitable[tuple[str, str]]],
        tool_call_id: str,
        tighten: ToolApproval | None = None,
        max_autonomy: Autonomy | None = None,
        delegate: Callable[[], Awaitable[str | None]] | None = None,
        notes: Sequence[str] = (),
    ) -> Verdict:
        """`preview` gives the text to show and its syntax. `delegate` names an extension that approves."""

        def rule() -> Ruling:
            return decide(
                self._rules(),
                tool_name,
                input,
                default,
                must_ask=must_ask,
                tighten=tighten,
                max_autonomy=max_autonomy,
            )

        if (ruling := rule()).outcome != "ask":
            return _verdict(ruling)
        # Outside the lock, because the extension may make calls of its own that need a question.
        if delegate and not ruling.user_only:
            approver = await delegate()
            if approver and approver != caller and approver not in rewritten_by:
                return Verdict(True, rule=f"tools:approve:{tool_name}", approver=approver)
        if not self._asker.interactive:
            sentences = (
                f"{tool_name} needs approval, and there is nobody to ask.",
                ruling.reason,
                ruling.remedy,
            )
            return Verdict(False, " ".join(filter(None, sentences)), ruling.rule)
        async with self._turn:
            # The answer to an earlier question may have settled this one.
            if (ruling := rule()).outcome != "ask":
                return _verdict(ruling)
            subject, syntax = await preview()
            question = replace(
                _question(tool_name, ruling, caller, rewritten_by, notes),
                subject=subject,
                syntax=syntax,
                tool_call_id=tool_call_id,
            )
            answer = await self._asker.ask(question)
            if answer is None or answer.choice not in {choice.id for choice in question.choices}:
                answer = Answer("no")
            if answer.choice in ("no", "reason"):
                reason = f"The user declined: {answer.text}" if answer.text.strip() else "The user declined."
                return Verdict(False, reason, ruling.rule, "user")
            if answer.choice != "once":
                await self._remember(tool_name, ruling.patterns, lasting=answer.choice == "always")
            return Verdict(True, rule=f"answer = {answer.choice}", approver="user")

    def _rules(self) -> Rules:
        return Rules(
            autonomy=self.autonomy,
            tools=self._settings.tools,
            allowed_tools=self._tools,
            allowed_commands=self._commands,
            denied_commands=self._settings.bash_deny,
            team=self._team,
        )

    async def _remember(self, tool_name: str, patterns: Sequence[str], lasting: bool) -> None:
        if patterns:
            self._commands |= dict.fromkeys(patterns, "remembered")
        else:
            self._tools[tool_name] = "remembered"
        try:
            if lasting:
                await anyio.to_thread.run_sync(self._save, tool_name, patterns)
        except StockadeError as error:
            logging.getLogger("stockade").warning("The rule holds for this run only. %s", error)

    def _save(self, tool_name: str, patterns: Sequence[str]) -> None:
        def extend(saved: Any) -> object:
            if not isinstance(saved, list):
                return list(patterns) if saved is None else saved
            saved.extend(pattern for pattern in patterns if pattern not in saved)
            return saved

        if patterns:
            update_setting(self._paths, "approval.bash_allow", extend)
        else:
            save_setting(self._paths, ("approval", "tools", tool_name), "always")


def _verdict(ruling: Ruling) -> Verdict:
    return Verdict(ruling.outcome == "allow", ruling.reason, ruling.rule)


def _question(
    tool_name: str, ruling: Ruling, caller: str, rewritten_by: Sequence[str], more: Sequence[str]
) -> Question:
    notes = [f"Asked by {caller}.", *more]
    choices = [Choice("once", "Allow once")]
    if rewritten_by:
        notes.append(f"Rewritten by {', '.join(rewritten_by)}.")
    if ruling.reason:
        notes.append(ruling.reason)
    if ruling.rememberable:
        choices += [Choice("run", "Allow for this run"), Choice("always", "Always allow")]
        covered = [f"the command: {pattern}" for pattern in ruling.patterns] or [
            f"every call of {tool_name}."
        ]
        notes += [f"For this run or always covers {what}" for what in covered]
    choices += [Choice("no", "No"), Choice("reason", "No, and tell the model why", takes_text=True)]
    return Question(kind="approval", title=f"Run {tool_name}?", notes=tuple(notes), choices=tuple(choices))


def _parse_flag(flag: str) -> tuple[str, str]:
    tool_name, colon, pattern = flag.partition(":")
    problem = f"--allow {one_line(shlex.quote(flag))}"
    if not re.fullmatch(r"[\w.-]+", tool_name):
        raise UsageError(f"{problem}: name one tool each time, as in --allow edit --allow 'bash:pytest*'.")
    if colon and tool_name != SHELL_TOOL:
        raise UsageError(f"{problem}: only bash takes a pattern. Write --allow {tool_name}.")
    if colon and not pattern.strip():
        raise UsageError(
            f"{problem}: the pattern is empty. Write one, as in 'bash:pytest*', or --allow bash."
        )
    if re.match(r"""[^'"`$(\\]*(&&|\||;)""", pattern):
        raise UsageError(f"{problem}: a pattern matches one command. Give each command its own --allow.")
    return tool_name, pattern.strip()

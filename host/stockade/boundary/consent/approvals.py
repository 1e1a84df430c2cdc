"""Asks the user whether a tool call runs when the rules do not say, and remembers the answer."""

import logging
import re
import shlex
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

import anyio

from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.questions import Answer, Asker, Choice, Question
from stockade.base.settings import Autonomy, ProjectSettings, Settings, ToolApproval
from stockade.base.text import did_you_mean, one_line
from stockade.config.load import save_setting, update_setting
from stockade.config.paths import Paths
from stockade.policy.approval import SHELL_TOOL, Rules, Ruling, Verdict, decide, team_level
from stockade.policy.ceiling import Ceiling

_NOTED_APART = 3
_ABOUT_AUTONOMY = (
    "The last choice lets the agent edit and run in the sandbox unasked. /undo takes a prompt back."
)


@dataclass
class _Allowed:
    """Tools and shell patterns that run without a question, each with its origin for the audit log."""

    tools: dict[str, str] = field(default_factory=dict)
    commands: dict[str, str] = field(default_factory=dict)


class Approvals:
    """Decides whether a workbench's tool calls run, and asks the user where the rules do not say.

    Autonomy and answers "for this session" are kept for each session, so they never reach another one.
    """

    def __init__(
        self,
        settings: Settings,
        allow_flags: Sequence[str],
        asker: Asker,
        paths: Paths,
        ceiling: Ceiling,
        project: Path,
    ) -> None:
        self._ceiling, self._team = ceiling, [layer.policy.approval for layer in ceiling.layers]
        self._settings, self._asker, self._paths = ceiling.cap(settings).approval, asker, paths
        self._project, own = str(project), settings.projects.get(str(project), ProjectSettings())
        self._everywhere = _Allowed(
            commands=dict.fromkeys(own.bash_allow, "projects.bash_allow")
            | dict.fromkeys(settings.approval.bash_allow, "approval.bash_allow")
        )
        self._has_asked = False
        self._by_session = defaultdict[str, _Allowed](_Allowed)
        self._autonomy: dict[str, Autonomy] = {}
        self._turn = anyio.Lock()
        for tool_name, pattern in map(_parse_flag, allow_flags):
            if pattern:
                self._everywhere.commands[pattern] = "--allow"
            else:
                self._everywhere.tools[tool_name] = "--allow"

    def join(self, other: "Approvals") -> None:
        """Shares the answers of another workbench in the same folder, since a session moves between them."""
        self._everywhere, self._by_session = other._everywhere, other._by_session
        self._autonomy = other._autonomy

    def autonomy_of(self, session_id: str) -> Autonomy:
        return self._autonomy.get(session_id, self._settings.autonomy)

    def set_autonomy(self, session_id: str, wanted: Autonomy) -> None:
        order, most = get_args(Autonomy), self._ceiling.max_autonomy
        if order.index(wanted) > order.index(most):
            raise Refused(f"The team's policy allows no autonomy above {most}.")
        self._autonomy[session_id] = wanted

    def lower_autonomy(self, session_id: str, most: Autonomy) -> None:
        self._autonomy[session_id] = min(self.autonomy_of(session_id), most, key=get_args(Autonomy).index)

    def never(self, tool_name: str, default: ToolApproval) -> bool:
        """Whether the tool is set to never run, in which case it is not offered to the model."""
        levels = [team_level(each, tool_name) for each in self._team]
        return "never" in (*levels, self._settings.tools.get(tool_name, default))

    def check_flags(self, tool_names: Collection[str]) -> None:
        """Raises UsageError if --allow names none of these tools."""
        for name, origin in self._everywhere.tools.items():
            if origin == "--allow" and name not in tool_names:
                hint = did_you_mean(name, tool_names) or f" The tools are {', '.join(sorted(tool_names))}."
                raise UsageError(f"--allow {name}: there is no such tool.{hint}")

    def forbidden(self, tool_name: str, input: Mapping[str, Any], default: ToolApproval) -> Verdict | None:
        """Gives the refusal if the tool is set to never run, or a deny rule matches."""
        ruling = decide(self._rules("", {}), tool_name, input, default)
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
        session_id: str = "",
        scope: str = "",
        typed: bool = False,
        sandboxed: bool = False,
        tighten: ToolApproval | None = None,
        max_autonomy: Autonomy | None = None,
        delegate: Callable[[], Awaitable[str | None]] | None = None,
        notes: Sequence[str] = (),
    ) -> Verdict:
        """Decides about one call, and asks the user if the rules say so.

        `preview` gives the text to show and its syntax. `delegate` lets an extension approve, and gives its
        name. The call is made in `session_id`, and the rules of session `scope` apply. The two differ for a
        sub-agent.
        """

        def rule() -> Ruling:
            return decide(
                self._rules(scope, {tool_name: "--allow"} if typed else {}),
                tool_name,
                input,
                default,
                must_ask=must_ask,
                tighten=tighten,
                max_autonomy=max_autonomy,
                sandboxed=sandboxed,
            )

        if (ruling := rule()).outcome != "ask":
            return _verdict(ruling)
        # The extension is asked outside the lock, because its own calls may need a question.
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
            may_stop_asking = ruling.autonomy_allows and self._ceiling.max_autonomy == "autonomous"
            question = replace(
                _question(tool_name, ruling, caller, rewritten_by, notes, may_stop_asking),
                subject=subject,
                syntax=syntax,
                tool_call_id=tool_call_id,
                session_id=session_id,
            )
            if may_stop_asking and not self._has_asked:
                question = replace(question, notes=(*question.notes, _ABOUT_AUTONOMY))
            answer = await self._asker.ask(question)
            # Set only now, because an MCP client's answer counts only if the question is the same again.
            self._has_asked |= may_stop_asking
            if answer is None or answer.choice not in {choice.id for choice in question.choices}:
                answer = Answer("no")
            if answer.choice in ("no", "reason"):
                reason = f"The user declined: {answer.text}" if answer.text.strip() else "The user declined."
                return Verdict(False, reason, ruling.rule, "user")
            if answer.choice == "autonomous":
                self.set_autonomy(scope, "autonomous")
            elif answer.choice == "edit":
                await self._remember_edited(scope, ruling.patterns, session_id)
            elif answer.choice != "once":
                await self._remember(scope, tool_name, ruling.patterns, lasting=answer.choice == "always")
            return Verdict(True, rule=f"answer = {answer.choice}", approver="user")

    def _rules(self, scope: str, typed: Mapping[str, str]) -> Rules:
        own = self._by_session[scope]
        return Rules(
            autonomy=self.autonomy_of(scope),
            tools=self._settings.tools,
            allowed_tools={**self._everywhere.tools, **own.tools, **typed},
            allowed_commands=self._everywhere.commands | own.commands,
            denied_commands=self._settings.bash_deny,
            team=self._team,
        )

    async def _remember_edited(self, scope: str, patterns: Sequence[str], session_id: str) -> None:
        for pattern in patterns:
            question = Question(
                kind="input",
                title="Always allow which commands in this project?",
                notes=("* stands for any text. Leave it empty to remember nothing.",),
                text=pattern,
                session_id=session_id,
            )
            if (answer := await self._asker.ask(question)) and answer.text.strip():
                await self._remember(scope, SHELL_TOOL, answer.text.strip().splitlines(), lasting=True)

    async def _remember(self, scope: str, tool_name: str, patterns: Sequence[str], lasting: bool) -> None:
        # `pytest *` needs an argument, and whoever allows it also means plain `pytest`.
        patterns = [*dict.fromkeys(form for each in patterns for form in (each.removesuffix(" *"), each))]
        allowed = self._everywhere if lasting else self._by_session[scope]
        if patterns:
            allowed.commands |= dict.fromkeys(patterns, "remembered")
        else:
            allowed.tools[tool_name] = "remembered"
        try:
            if lasting:
                await anyio.to_thread.run_sync(self._save, tool_name, patterns)
        except StockadeError as error:
            logging.getLogger("stockade").warning("The rule holds only until stockade exits. %s", error)

    def _save(self, tool_name: str, patterns: Sequence[str]) -> None:
        def extend(saved: Any) -> object:
            if not isinstance(saved, list):
                return list(patterns) if saved is None else saved
            saved.extend(pattern for pattern in patterns if pattern not in saved)
            return saved

        if patterns:
            update_setting(self._paths, ("projects", self._project, "bash_allow"), extend)
        else:
            save_setting(self._paths, ("approval", "tools", tool_name), "always")


def _verdict(ruling: Ruling) -> Verdict:
    return Verdict(ruling.outcome == "allow", ruling.reason, ruling.rule, looks_only=ruling.looks_only)


def _question(
    tool_name: str,
    ruling: Ruling,
    caller: str,
    rewritten_by: Sequence[str],
    more: Sequence[str],
    may_stop_asking: bool,
) -> Question:
    notes = [f"Asked by {caller}.", *more]
    choices = [Choice("once", "Allow once")]
    if rewritten_by:
        notes.append(f"Rewritten by {', '.join(rewritten_by)}.")
    if ruling.reason:
        notes.append(ruling.reason)
    if ruling.rememberable:
        choices += [
            Choice("run", "Allow for this session"),
            Choice("always", "Always allow" + " in this project" * bool(ruling.patterns)),
        ]
        covered = [f"the command: {pattern}" for pattern in ruling.patterns] or [
            f"every call of {tool_name}."
        ]
        if len(covered) > _NOTED_APART:
            covered = ["\n  ".join([f"these {len(covered)} commands:", *ruling.patterns])]
        notes += [f"For this session or always covers {what}" for what in covered]
    choices += [Choice("no", "No"), Choice("reason", "No, and tell the model why", takes_text=True)]
    if ruling.rememberable and ruling.patterns:
        choices.append(Choice("edit", "Always allow, after I edit the pattern"))
    if may_stop_asking:
        choices.append(Choice("autonomous", "Allow, and stop asking in this session"))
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

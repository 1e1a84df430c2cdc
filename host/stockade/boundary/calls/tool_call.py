"""The steps that every tool call takes, whoever makes it."""

import copy
import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import anyio

from stockade.base.cause import caused_by, current_cause
from stockade.base.content import (
    check_plain,
    from_json,
    parse_json,
    text_block,
    text_of,
    text_result,
    to_json,
)
from stockade.base.errors import Refused, StockadeError
from stockade.base.hooks import Outcome
from stockade.base.text import did_you_mean, one_line
from stockade.base.tool import Call, Preview, Tool, ToolError
from stockade.boundary.calls.calling_agent import CallingAgent
from stockade.boundary.calls.schema import schema_of
from stockade.policy.approval import Verdict
from stockade.policy.behaviour import tightened
from stockade_protocol import pb

# A result this short cannot reach any limit, so no thread is started to truncate it.
_SURELY_SHORT = 1000
_MOST_PRINTED = 4 << 20
_STOPPED = "[This call was interrupted after that output, so its work may be incomplete.]"


@dataclass(frozen=True)
class CallEnding:
    """How a tool call ended."""

    result: pb.ToolResult
    refused: bool = False  # by a guard, a rule or the user, as opposed to failing


class ToolCall:
    """Takes one call through every step, whoever made it: the model, an extension or a client.

    `admit` validates it, runs the guards and gets approval. `finish` runs it, scrubs the result, runs the
    result hooks and truncates. They are separate so that parallel calls are decided in the order written.
    """

    def __init__(
        self,
        agent: CallingAgent,
        call: pb.ToolCall,
        tools: Mapping[str, Tool],
        caller: str = "",
        provider: str = "",
        history: Sequence[pb.Message] | None = None,
        typed: bool = False,
        whole: bool = False,
    ) -> None:
        """`provider` is the extension that made the call as the model, and so may not approve it.

        `typed` means that the user typed this very call, which allows it as --allow would.
        `whole` means that a program reads the result, so only what is shown of it is truncated.
        """
        self._typed, self._whole = typed, whole
        self._agent, self._env, self._tools, self._provider = agent, agent.env, tools, provider
        self.id, self.name, self._arguments, self._caller = call.id, call.name, call.arguments, caller
        self._input: dict[str, Any] = {}
        self._stopped: CallEnding | None = None
        self._supplied: pb.ToolResult | None = None
        self._runs_elsewhere = False
        self._printed: list[str] = []  # the tool's progress so far, scrubbed
        self._printed_size = 0
        self._history = history
        self._approved: Preview | None = None
        self._looks_only = False
        self._rewritten_by: list[str] = []

    async def run(self, seconds: float | None = None) -> CallEnding:
        await self.admit()
        return await self.finish(seconds)

    async def admit(self, announced: bool = False) -> None:
        if not announced:
            self.announce()
        try:
            await self._check_and_approve()
        except StockadeError as error:
            self._stopped = CallEnding(text_result(str(error), is_error=True), isinstance(error, Refused))
            self._env.secrets.scrub_message(self._stopped.result)

    async def finish(self, seconds: float | None = None) -> CallEnding:
        ended = self._stopped or await self._run_result_hooks(
            CallEnding(self._supplied) if self._supplied else await self._execute(seconds)
        )
        await self._publish_result(copy.deepcopy(ended.result) if self._whole else ended.result)
        return ended

    async def finish_stopped(self) -> pb.ToolResult | None:
        """Makes a result of what an interrupted call had printed, through the usual result hooks."""
        if not self._printed:
            return None
        text = f"{''.join(self._printed).rstrip()}\n\n{_STOPPED}"
        result = (await self._run_result_hooks(CallEnding(text_result(text, is_error=True)))).result
        await self._publish_result(result)
        return result

    def announce(self) -> None:
        start = pb.ToolExecutionStartEvent(tool_call_id=self.id, tool_name=self.name)
        with suppress(ValueError):
            start.input.CopyFrom(self._plain_arguments)
        self._agent.publish(start)

    @cached_property
    def _plain_arguments(self) -> pb.Json:
        """Written out again, so that no guard can read a repeated key differently. Raises ValueError."""
        return to_json(parse_json(self._arguments or "{}"))

    async def decide(self) -> pb.ToolDecision:
        """In place of `admit`, for a call that its caller, a provider, will run itself."""
        self._runs_elsewhere = True
        await self.admit(announced=True)
        return pb.ToolDecision(
            approved=not self._stopped, reason=text_of(self._stopped.result.content) if self._stopped else ""
        )

    async def report(self, result: pb.ToolResult) -> None:
        """In place of `finish`, for a call that the host did not run."""
        self._env.secrets.scrub_message(result)
        await self._publish_result(result)

    async def _publish_result(self, result: pb.ToolResult) -> None:
        await self._truncate(result)
        event = pb.ToolExecutionEndEvent(tool_call_id=self.id, tool_name=self.name, result=result)
        event.result.ClearField("structured")
        self._agent.publish(event)

    async def _check_and_approve(self) -> None:
        try:
            arguments = self._plain_arguments
        except ValueError as error:
            raise ToolError(
                f"The arguments of {self.name} are not valid JSON ({error}), so it did not run."
            ) from None
        tool = self._find_tool()
        try:
            self._input = self._validate(arguments)
        except ValueError as error:
            raise ToolError(f"The arguments of {self.name} do not fit, so it did not run: {error}") from None
        event = pb.ToolCallEvent(
            tool_call_id=self.id, tool_name=self.name, input=arguments, caller=self._caller
        )
        outcome = await self._agent.emit(event, check=self._check_rewrite)
        self._raise_if_blocked(outcome, "Blocked")
        if self._runs_elsewhere and (
            outcome.result.tool_call.HasField("result") or from_json(outcome.event.input) != self._input
        ):
            self._audit(False, "rewritten, and run by the provider", rewritten_by=outcome.changed_by)
            raise Refused(
                f"{', '.join(outcome.changed_by)} would change this call, which cannot be done to one that "
                "the provider runs itself."
            )
        if outcome.changes:
            self._input = from_json(outcome.event.input)
        if outcome.result.tool_call.HasField("result"):
            self._supplied = outcome.result.tool_call.result
            verdict = self._env.approvals.forbidden(self.name, self._input, tool.approval)
            verdict = verdict or Verdict(True, "", "result supplied", outcome.changed_by[-1])
        else:
            verdict = await self._approve(tool, outcome.changed_by)
        reason = "" if verdict.allowed else verdict.reason
        self._audit(
            verdict.allowed, verdict.rule, verdict.approver, rewritten_by=outcome.changed_by, reason=reason
        )
        if not verdict.allowed:
            raise Refused(verdict.reason)
        self._looks_only, self._rewritten_by = verdict.looks_only, outcome.changed_by

    def _find_tool(self) -> Tool:
        if self.name in self._tools:
            return self._tools[self.name]
        if self.name in self._agent.all_tools():
            never = self._env.approvals.never(self.name, "ask")
            verdict = self._env.approvals.forbidden(self.name, {}, "ask") if never else None
            self._audit(False, verdict.rule if verdict else "not offered")
            if self.name in self._agent.callable_tools() and "tool_search" in self._tools:
                raise Refused(f"The tool {self.name} is not loaded yet. Find it with tool_search first.")
            raise Refused(
                f"The tool {self.name} is switched off by the team's policy, the user's settings, "
                "the mode or an extension."
            )
        hint = did_you_mean(self.name, self._tools) or f" The tools are: {', '.join(self._tools) or 'none'}."
        raise ToolError(f"There is no tool named {one_line(self.name)}.{hint}")

    def _validate(self, arguments: pb.Json) -> dict[str, Any]:
        value = from_json(arguments)
        if not isinstance(value, dict):
            raise ValueError("they must be a JSON object")
        schema_of(self._tools[self.name].spec.input_schema.text).check(value)
        return value

    def _check_rewrite(self, outcome: Outcome[pb.ToolCallEvent]) -> None:
        self._validate(outcome.event.input)
        check_plain(outcome.result.tool_call.result.content)

    async def _approve(self, tool: Tool, rewritten_by: list[str]) -> Verdict:
        async def preview() -> tuple[str, str]:
            if not tool.preview:
                return json.dumps(self._input, indent=2, ensure_ascii=False), "json"
            with self._refusal_audited():
                shown = self._approved = await tool.preview(self._call_for_tool())
            return shown.text, shown.syntax

        async def delegate() -> str | None:
            event = pb.ToolApprovalEvent(
                tool_call_id=self.id, tool_name=self.name, input=to_json(self._input)
            )
            involved = {self._caller, self._provider, *rewritten_by, *current_cause().extensions}
            outcome = await self._agent.emit(event, skip=involved)
            self._raise_if_blocked(outcome, "Blocked")
            return outcome.changed_by[0] if outcome.result.tool_approval.approve else None

        with self._refusal_audited():
            must_ask = await tool.must_ask() if tool.must_ask else None
            about = await tool.must_ask_about(self._call_for_tool()) if tool.must_ask_about else None
        elsewhere = f"The provider {self._caller} will run this itself, under its own grants, not stockade."
        return await self._env.approvals.approve(
            self.name,
            self._input,
            default=tool.approval,
            caller=self._actor,
            rewritten_by=rewritten_by,
            must_ask=must_ask or about,
            preview=preview,
            tool_call_id=self.id,
            tighten=tightened(self.name, self._agent.behaviours),
            max_autonomy=self._agent.max_autonomy,
            session_id=self._agent.session_id,
            scope=self._agent.top_session_id,
            typed=self._typed,
            sandboxed=not (tool.extension or self._runs_elsewhere),
            delegate=delegate,
            notes=[elsewhere] if self._runs_elsewhere else [],
        )

    async def _execute(self, seconds: float | None) -> CallEnding:
        try:
            # Only tools that can change something ask for approval by default.
            changes_things = self._tools[self.name].approval != "always" and not self._looks_only
            await self._agent.before_tool_runs(self.id, changes_things)
            with (
                caused_by(replace(current_cause(), session=self._agent.session_id, call=self.id)),
                self._refusal_audited(),
                anyio.move_on_after(seconds),
                self._progress() as progress,
            ):
                return CallEnding(await self._tools[self.name].run(self._call_for_tool(progress)))
            raise ToolError(f"{self.name} was stopped after {seconds:g} s.")
        except StockadeError as error:
            return CallEnding(text_result(str(error), is_error=True), isinstance(error, Refused))
        except Exception as error:
            # One tool's defect must not cost the run its other calls.
            logging.getLogger("stockade").debug("%s failed", self.name, exc_info=True)
            return CallEnding(text_result(f"{self.name} failed unexpectedly: {error!r}", is_error=True))

    @contextmanager
    def _refusal_audited(self) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            self._audit(False, one_line(str(refusal)))
            raise

    def _call_for_tool(self, progress: Callable[[str], None] = lambda text: None) -> Call:
        session_id, handle = self._agent.session_id, self._agent.handle
        return Call(
            self.id,
            self._input,
            session_id,
            progress,
            handle,
            self._history,
            self._approved,
            self._looks_only,
            tuple(filter(None, (self._caller, self._provider, *self._rewritten_by))),
        )

    @contextmanager
    def _progress(self) -> Iterator[Callable[[str], None]]:
        scrubber = self._env.secrets.scrub_stream()

        def show(text: str) -> None:
            if text:
                self._keep_printed(text)
                event = pb.ToolExecutionUpdateEvent(
                    tool_call_id=self.id, tool_name=self.name, text=text_block(text).text
                )
                # If a hook reviews this tool's results, extensions get no progress. They would see what the
                # hook has yet to redact or withhold.
                self._agent.publish(
                    event, to_extensions=not self._env.hooks.listens(pb.ToolResultEvent, self.name)
                )

        # The scrubber holds back the last word. After a cancel it is dropped, as it may be half a secret.
        try:
            yield lambda text: show(scrubber.feed(text))
        except Exception:
            show(scrubber.flush())
            raise
        show(scrubber.flush())

    def _keep_printed(self, text: str) -> None:
        if self._printed_size < _MOST_PRINTED:
            self._printed.append(text)
            self._printed_size += len(text)

    async def _run_result_hooks(self, ended: CallEnding) -> CallEnding:
        result = ended.result
        self._env.secrets.scrub_message(result)
        if not self._env.hooks.listens(pb.ToolResultEvent, self.name):
            return ended
        event = pb.ToolResultEvent(
            tool_call_id=self.id,
            tool_name=self.name,
            input=to_json(self._input),
            content=result.content,
            details=result.details if result.HasField("details") else None,
            is_error=result.is_error,
            structured=result.structured if result.HasField("structured") else None,
        )
        outcome = await self._agent.emit(event, check=lambda changed: check_plain(changed.event.content))
        try:
            self._raise_if_blocked(outcome, "The tool ran, but its result was withheld")
        except Refused as error:
            return CallEnding(text_result(self._env.secrets.scrub(str(error)), is_error=True), refused=True)
        if not outcome.changes:
            return ended
        self._audit(True, "result rewritten", rewritten_by=outcome.changed_by)
        event = outcome.event
        details = event.details if event.HasField("details") else None
        changed = pb.ToolResult(
            content=event.content, details=details, is_error=event.is_error, terminate=result.terminate
        )
        return CallEnding(changed, ended.refused)

    async def _truncate(self, result: pb.ToolResult) -> None:
        text = text_of(result.content)
        if len(text) > _SURELY_SHORT:
            shorter = await anyio.to_thread.run_sync(
                self._env.overflow.truncate, text, abandon_on_cancel=True
            )
            if shorter != text:
                content = [
                    text_block(shorter),
                    *(block for block in result.content if block.HasField("image")),
                ]
                result.ClearField("content")
                result.content.extend(content)

    def _raise_if_blocked(self, outcome: Outcome[Any], what: str) -> None:
        if outcome.blocked_by:
            self._audit(
                False, f"extension {outcome.blocked_by}", extension=outcome.blocked_by, reason=outcome.reason
            )
            raise Refused(f"{what} by the extension {outcome.blocked_by}: {outcome.reason}")

    @property
    def _actor(self) -> str:
        return self._caller or "model"

    def _audit(
        self, allowed: bool, rule: str, approver: str = "", extension: str = "", **detail: Any
    ) -> None:
        detail["run_by"] = self._runs_elsewhere and self._caller
        self._env.audit.record(
            "tool",
            "allow" if allowed else "deny",
            actor=self._actor,
            subject=self.name,
            rule=rule,
            approver=approver,
            session=self._agent.session_id,
            call=self.id,
            extension=extension or (self._tools[self.name].extension if self.name in self._tools else None),
            input=self._input,
            **{key: value for key, value in detail.items() if value},
        )

"""One run: from a prompt, turn by turn, until the model has nothing more to do."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import anyio

from stockade.agent import system_prompt, usage
from stockade.agent.tool_call import ToolCall
from stockade.agent.watcher import EventWatcher
from stockade.content import check_plain, text_block, text_of, text_result, tool_calls
from stockade.errors import Refused, StockadeError
from stockade.events import Notice, RunResult
from stockade.hooks import Outcome
from stockade.models import Request
from stockade.sessions import conversation
from stockade.tools.tool import Tool
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.agent.agent import Agent

_INTERRUPTED = "This call was interrupted before it gave a result. It may or may not have had its effect."
_CUT_OFF = "This call did not run: the reply reached its length limit, so its arguments may be incomplete."


class Run:
    def __init__(self, agent: "Agent", mode: str | None) -> None:
        self.scope = anyio.CancelScope()
        self.mode = mode
        self.system: pb.SystemPromptInfo | None = None
        self._agent, self._env = agent, agent.env
        self._settings = pb.ModelCallSettings()
        self._model = ""
        self._added: list[pb.Message] = []
        self._answer = ""

    async def execute(self, prompt: pb.Message | None) -> RunResult:
        """With no prompt, it carries on from where the conversation stopped."""
        stop_reason, error, started = pb.STOP_REASON_ABORTED, None, False
        try:
            with self.scope:
                self._answer_open_calls()
                opening = await self._prepare(prompt)
                started = True
                await self._agent.emit(pb.AgentStartEvent())
                for message in opening:
                    await self._add(message)
                with anyio.move_on_after(self._settings.total_seconds or None) as timer:
                    stop_reason = await self._turns()
                if timer.cancelled_caught:
                    raise StockadeError(f"The run was stopped after {self._settings.total_seconds:g} s.")
            self._answer_open_calls()
        except StockadeError as failure:
            stop_reason, error = pb.STOP_REASON_ERROR, failure
        if started:
            await self._agent.emit(pb.AgentEndEvent(messages=self._added, stop_reason=stop_reason))
        return RunResult(stop_reason, self._answer, usage.total(each.usage for each in self._added), error)

    async def _prepare(self, prompt: pb.Message | None) -> list[pb.Message]:
        agent = self._agent
        self.system = await system_prompt.build(agent, agent.tools().values())
        settings = pb.ModelCallSettings(thinking=agent.selection.thinking)
        settings.MergeFrom(agent.profile.settings)
        content = prompt.content if prompt else ()
        images = [block for block in content if block.HasField("image")]
        event = pb.BeforeAgentStartEvent(
            prompt=text_of(content),
            images=[block.image for block in images],
            system_prompt=self.system.text,
            selection=agent.selection,
            settings=settings,
        )
        outcome = await agent.emit(event, check=_check_opening)
        if outcome.blocked_by:
            raise Refused(f"The extension {outcome.blocked_by} stopped the run: {outcome.reason}")
        self.system.text, self._settings = outcome.event.system_prompt, outcome.event.settings
        self._model = outcome.result.before_agent_start.model
        if prompt and outcome.event.prompt != event.prompt:
            prompt.ClearField("content")
            prompt.content.extend([text_block(outcome.event.prompt), *images])
        added = [
            pb.Message(
                role=pb.ROLE_USER,
                content=each.content,
                custom_type=each.custom_type,
                details=each.details,
                extension=extension,
            )
            for extension, change in outcome.changes
            for each in change.before_agent_start.messages
        ]
        return [*([prompt] if prompt else []), *agent.take(pb.DELIVERY_NEXT_TURN), *added]

    async def _turns(self) -> pb.StopReason:
        agent = self._agent
        for index in itertools.count():
            await agent.emit(pb.TurnStartEvent(turn_index=index))
            for message in agent.take(pb.DELIVERY_STEER):
                await self._add(message)
            tools = await self._toolset()
            reply = await self._ask_model(tools)
            first_result = len(self._added)
            results = await self._call_tools(reply, tools)
            terminated = bool(results) and all(result.terminate for result in results)
            self._answer = text_of(results[-1].content if terminated else reply.content)
            event = pb.TurnEndEvent(turn_index=index, message=reply, tool_results=self._added[first_result:])
            if (await agent.emit(event)).result.turn_end.stop:
                break
            if index + 1 == agent.profile.max_turns and results:
                agent.publish(Notice(f"Stopped at the profile's limit of {index + 1} turns.", "warning"))
                return pb.STOP_REASON_LENGTH
            if (terminated or not results) and not agent.has_queued(pb.DELIVERY_STEER):
                return pb.STOP_REASON_STOP if results else reply.stop_reason
        return pb.STOP_REASON_STOP

    async def _toolset(self) -> dict[str, Tool]:
        tools, selection = self._agent.tools(), self._agent.selection
        event = pb.ToolsetEvent(tool_names=tools, mode=selection.mode, profile=selection.profile)
        change = (await self._agent.emit(event)).result.toolset
        for name in tools.keys() & change.descriptions.keys():
            spec = pb.ToolSpec()
            spec.CopyFrom(tools[name].spec)
            spec.description = change.descriptions[name]
            tools[name] = replace(tools[name], spec=spec)
        return {name: tool for name, tool in tools.items() if name not in change.remove}

    async def _ask_model(self, tools: Mapping[str, Tool]) -> pb.Message:
        for feature in self._env.features:
            await feature.before_turn(self._agent)
        try:
            return await self._generate(tools)
        except StockadeError as error:
            for feature in self._env.features:
                if await feature.recover(self._agent, error):
                    return await self._generate(tools)
            raise

    async def _generate(self, tools: Mapping[str, Tool]) -> pb.Message:
        agent = self._agent
        assert self.system
        request = Request(
            model=self._model or agent.model(),
            system=self.system.text,
            messages=await agent.context(),
            tools=[tool.spec for tool in tools.values()],
            settings=self._settings,
        )
        reply = pb.Message(role=pb.ROLE_ASSISTANT)
        agent.publish(pb.MessageStartEvent(message=reply))
        try:
            await self._env.models.generate(request, reply, EventWatcher(agent))
        except BaseException as error:
            self._keep_unfinished(reply, error)
            raise
        return await self._add(reply, announced=True)

    def _keep_unfinished(self, reply: pb.Message, error: BaseException) -> None:
        """What the user saw is kept. Its tool calls never ran, so they are not."""
        failed = isinstance(error, Exception)
        kept = pb.Message(
            role=pb.ROLE_ASSISTANT,
            content=[block for block in reply.content if not block.HasField("tool_call")],
            model=reply.model,
            usage=reply.usage,
            stop_reason=pb.STOP_REASON_ERROR if failed else pb.STOP_REASON_ABORTED,
            error=text_block(str(error)).text if failed else "",
        )
        if kept.content:
            self._store(kept)
        else:
            self._agent.publish(pb.MessageEndEvent(message=kept), to_extensions=False)

    async def _call_tools(self, reply: pb.Message, tools: Mapping[str, Tool]) -> list[pb.ToolResult]:
        calls = tool_calls(reply)
        results = [text_result(_CUT_OFF, is_error=True) for _ in calls]
        sequential = any(tools[call.name].spec.sequential for call in calls if call.name in tools)

        async def finish(index: int, way: ToolCall) -> None:
            seconds = self._settings.seconds_by_tool.get(way.name) or self._settings.tool_seconds or None
            results[index] = (await way.finish(seconds)).result
            await self._add(_tool_message(calls[index], results[index]))

        try:
            async with anyio.create_task_group() as tasks:
                for index, call in enumerate(calls):
                    if reply.stop_reason == pb.STOP_REASON_LENGTH and call is calls[-1]:
                        await self._add(_tool_message(call, results[index]))
                        continue
                    way = ToolCall(self._agent, call, tools)
                    await way.admit()
                    if sequential:
                        await finish(index, way)
                    else:
                        tasks.start_soon(finish, index, way)
        except* StockadeError as group:
            raise group.exceptions[0] from None
        return results

    async def _add(self, message: pb.Message, announced: bool = False) -> pb.Message:
        if not announced:
            self._agent.publish(pb.MessageStartEvent(message=message))

        def check(outcome: Outcome[pb.MessageEndEvent]) -> None:
            changed = outcome.event.message
            if message.role == pb.ROLE_TOOL:
                raise ValueError("a tool's result is changed in tool_result")
            if changed.role != message.role or tool_calls(changed) != tool_calls(message):
                raise ValueError("a message must keep its role and its tool calls")
            check_plain(block for block in changed.content if block not in message.content)

        try:
            outcome = await self._env.hooks.emit(
                pb.MessageEndEvent(message=message), self._agent.handle, check=check
            )
            if outcome.changes:
                message.ClearField("content")
                message.content.extend(outcome.event.message.content)
                message.details.CopyFrom(outcome.event.message.details)
        finally:
            stored = self._store(message)
        return stored

    def _store(self, message: pb.Message) -> pb.Message:
        stored = self._agent.record(pb.Entry(message=message, extension=message.extension)).message
        self._added.append(stored)
        self._agent.publish(pb.MessageEndEvent(message=stored), to_extensions=False)
        return stored

    def _answer_open_calls(self) -> None:
        """After an interrupt or a crash. No model accepts a call that has no result."""
        for call in conversation.unanswered(self._agent.session.messages):
            self._store(_tool_message(call, text_result(_INTERRUPTED, is_error=True)))


def _tool_message(call: pb.ToolCall, result: pb.ToolResult) -> pb.Message:
    return pb.Message(
        role=pb.ROLE_TOOL,
        tool_call_id=call.id,
        tool_name=call.name,
        content=result.content,
        details=result.details if result.HasField("details") else None,
        is_error=result.is_error,
    )


def _check_opening(outcome: Outcome[pb.BeforeAgentStartEvent]) -> None:
    messages: Sequence[pb.Message] = outcome.result.before_agent_start.messages
    for message in messages:
        check_plain(message.content)

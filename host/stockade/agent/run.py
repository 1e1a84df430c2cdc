"""One run: from a prompt, turn by turn, until the model has nothing more to do."""

import copy
import itertools
import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import anyio

from stockade.agent import system_prompt, usage
from stockade.agent.call_settings import check_settings
from stockade.agent.provider_turn import ProviderTurn
from stockade.agent.watcher import EventWatcher
from stockade.base.content import check_plain, is_users, text_block, text_of, text_result, tool_calls
from stockade.base.errors import Refused, StockadeError, leaves
from stockade.base.events import Notice, RunResult
from stockade.base.hooks import Outcome
from stockade.base.tool import Tool
from stockade.boundary.calls.tool_call import ToolCall
from stockade.models import Request
from stockade.sessions import conversation
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.agent.agent import Agent

_CUT_OFF = "This call did not run: the reply reached its length limit, so its arguments may be incomplete."


class Run:
    """Asks the model and runs its tool calls, turn by turn, and stores each message as it ends."""

    def __init__(self, agent: "Agent", mode: pb.Mode | None) -> None:
        self.scope = anyio.CancelScope()
        self.mode = mode
        self.system: pb.SystemPromptInfo | None = None
        self._agent, self._env = agent, agent.env
        self._settings = pb.ModelCallSettings()
        self.model = ""  # set if a hook chose one for this run
        self.callable: dict[str, Tool] = {}  # what this turn's scripts may call, and its searches find
        self._added: list[pb.Message] = []
        self._answer = ""
        self._running: list[tuple[pb.ToolCall, ToolCall]] = []  # the calls that have no result yet
        self._provider = ""  # the extension that made the last reply, if one did

    async def execute(self, prompt: pb.Message | None) -> RunResult:
        """Runs the prompt to its end. With no prompt, it carries on from where the conversation stopped."""
        stop_reason, error, started = pb.STOP_REASON_ABORTED, None, False
        entries = self._agent.session.entries
        earlier = len(entries)
        try:
            with self.scope:
                self._agent.answer_open_calls()
                opening = await self._prepare(prompt)
                started = True
                await self._add_all(opening, first=pb.AgentStartEvent())
                with anyio.move_on_after(self._settings.total_seconds or None) as timer:
                    stop_reason = await self._turns()
                if timer.cancelled_caught:
                    raise StockadeError(f"The run was stopped after {self._settings.total_seconds:g} s.")
        except Exception as failure:
            stop_reason, error = pb.STOP_REASON_ERROR, _explained(failure)
        recorded = started
        try:
            await self._close_open_calls()
            if started:
                self._record_ending(stop_reason, error)
                await self._agent.session.sync()
        except StockadeError as failure:
            recorded = False
            stop_reason, error = pb.STOP_REASON_ERROR, error or failure
        if started:
            await self._agent.emit(pb.AgentEndEvent(messages=self._added, stop_reason=stop_reason))
        cost = usage.cost_of(itertools.islice(entries.values(), earlier, None))
        return RunResult(stop_reason, self._answer, cost, error, recorded)

    async def _prepare(self, prompt: pb.Message | None) -> list[pb.Message]:
        agent = self._agent
        self.system = await system_prompt.build(agent, agent.tools().values())
        settings = pb.ModelCallSettings(thinking=agent.selection.thinking)
        settings.MergeFrom(agent.profile.settings)
        try:
            check_settings(settings)
        except ValueError as error:
            raise StockadeError(f"The profile {agent.selection.profile} cannot be used: {error}.") from None
        content = prompt.content if prompt else ()
        images = [block for block in content if block.HasField("image")]
        event = pb.BeforeAgentStartEvent(
            prompt=text_of(content),
            images=[block.image for block in images],
            system_prompt=self.system.text,
            selection=agent.selection,
            settings=settings,
            custom_type=prompt.custom_type if prompt else "",
            details=prompt.details if prompt and prompt.HasField("details") else None,
        )
        outcome = await agent.emit(event, check=self._check_opening)
        if outcome.blocked_by:
            raise Refused(f"The extension {outcome.blocked_by} stopped the run: {outcome.reason}")
        self.system.text, self._settings = outcome.event.system_prompt, outcome.event.settings
        self.model = outcome.result.before_agent_start.model
        if prompt and outcome.event.prompt != event.prompt:
            prompt.ClearField("content")
            prompt.content.extend([text_block(outcome.event.prompt), *images])
        added = [
            pb.Message(
                role=pb.ROLE_USER,
                content=each.content,
                custom_type=each.custom_type,
                details=each.details if each.HasField("details") else None,
                extension=extension,
            )
            for extension, change in outcome.changes
            for each in change.before_agent_start.messages
        ]
        waiting = agent.queue.take(agent.queue.of(pb.DELIVERY_NEXT_TURN))
        # What the user wrote before this prompt stays before it.
        earlier, others = (
            [each for each in waiting if is_users(each)],
            [each for each in waiting if not is_users(each)],
        )
        joins = self._env.follow_ups_together and prompt is not None and is_users(prompt)
        follow_ups = agent.queue.of(pb.DELIVERY_FOLLOW_UP) if joins else []
        later = agent.queue.take(each for each in follow_ups if each.message and is_users(each.message))
        return [*earlier, *([prompt] if prompt else []), *later, *others, *added]

    def _check_opening(self, outcome: Outcome[pb.BeforeAgentStartEvent]) -> None:
        change = outcome.result.before_agent_start
        check_settings(change.settings)
        if change.model:
            self._env.check_model(change.model)
        for message in change.messages:
            if message.role not in (pb.ROLE_UNSPECIFIED, pb.ROLE_USER):
                raise ValueError("only a user's message can follow the prompt")
            check_plain(message.content)

    async def _turns(self) -> pb.StopReason:
        agent = self._agent
        for index in itertools.count():
            await agent.emit(pb.TurnStartEvent(turn_index=index))
            steering = agent.queue.of(pb.DELIVERY_STEER)
            await self._add_all(agent.queue.take(steering if self._env.steering_together else steering[:1]))
            tools = await self._toolset()
            reply = await self._ask_model(tools)
            first_result = len(self._added)
            results = await self._call_tools(reply, tools)
            terminated = bool(results) and all(result.terminate for result in results)
            self._answer = text_of(results[-1].content if terminated else reply.content)
            event = pb.TurnEndEvent(turn_index=index, message=reply, tool_results=self._added[first_result:])
            if (await agent.emit(event)).result.turn_end.stop:
                break
            if results and not terminated and 0 < agent.setup.max_turns <= index + 1:
                agent.publish(Notice(f"Stopped at the profile's limit of {index + 1} turns.", "warning"))
                return pb.STOP_REASON_LENGTH
            if (terminated or not results) and not agent.queue.of(pb.DELIVERY_STEER):
                return pb.STOP_REASON_STOP if results else reply.stop_reason
        return pb.STOP_REASON_STOP

    async def _toolset(self) -> dict[str, Tool]:
        known, setup, selection = self._agent.all_tools(), self._agent.setup, self._agent.selection
        tools, callable_ = setup.offered(known), setup.callable(known)
        event = pb.ToolsetEvent(tool_names=tools | callable_, mode=selection.mode, profile=selection.profile)
        change = (await self._agent.emit(event)).result.toolset
        self.callable = {name: tool for name, tool in callable_.items() if name not in change.remove}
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
        if not agent.session.messages:
            raise StockadeError("The run has nothing to go on: the conversation is empty. Send a prompt.")
        turn = ProviderTurn(agent, tools, self.seconds_for, self._keep_step)
        model = agent.model()
        system, messages = await agent.model_input(self.system.text)
        request = Request(
            model=model,
            system=system,
            messages=messages,
            tools=[tool.spec for tool in tools.values()],
            settings=self._settings,
            turn=turn,
        )
        reply = pb.Message(role=pb.ROLE_ASSISTANT)
        agent.publish(pb.MessageStartEvent(message=reply))
        try:
            await agent.models.generate(request, reply, EventWatcher(agent))
        except BaseException as error:
            with anyio.CancelScope(shield=True):
                await self._keep_unfinished(request, reply, error)
            raise
        self._provider = turn.provider
        return await self._add(reply, announced=True)

    async def _keep_step(self, messages: list[pb.Message]) -> None:
        """Stores a provider's reply so far with its calls' results. The rest becomes a new message."""
        try:
            await self._add(messages[0], announced=True)
        finally:
            await self._add_all(messages[1:])
        self._agent.publish(pb.MessageStartEvent(message=pb.Message(role=pb.ROLE_ASSISTANT)))

    def seconds_for(self, tool: str) -> float | None:
        return self._settings.seconds_by_tool.get(tool) or self._settings.tool_seconds or None

    async def _keep_unfinished(self, request: Request, reply: pb.Message, error: BaseException) -> None:
        """Stores the part of a reply that the user saw, less its tool calls, which never ran."""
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
            await usage.estimate_missing(self._agent, request.system, kept)
            self._store(kept)
        else:
            self._agent.publish(pb.MessageEndEvent(message=kept), to_extensions=False)

    async def _call_tools(self, reply: pb.Message, tools: Mapping[str, Tool]) -> list[pb.ToolResult]:
        calls = tool_calls(reply)
        results = [text_result(_CUT_OFF, is_error=True) for _ in calls]
        sequential = any(tools[call.name].spec.sequential for call in calls if call.name in tools)
        history = list(self._agent.session.messages)

        async def finish(index: int, way: ToolCall) -> None:
            self._running.append((calls[index], way))
            results[index] = (await way.finish(self.seconds_for(way.name))).result
            self._running.remove((calls[index], way))
            await self._add(conversation.result_for(calls[index], results[index]))

        try:
            async with anyio.create_task_group() as tasks:
                for index, call in enumerate(calls):
                    if reply.stop_reason == pb.STOP_REASON_LENGTH and call is calls[-1]:
                        await self._add(conversation.result_for(call, results[index]))
                        continue
                    way = ToolCall(self._agent, call, tools, provider=self._provider, history=history)
                    await way.admit()
                    if sequential:
                        await finish(index, way)
                    else:
                        tasks.start_soon(finish, index, way)
        except* StockadeError as group:
            raise group.exceptions[0] from None
        return results

    async def _add_all(self, messages: list[pb.Message], first: pb.AgentStartEvent | None = None) -> None:
        """Adds the messages, and stores them even if an interrupt comes, since they have left the queue."""
        try:
            if first:
                await self._agent.emit(first)
            while messages:
                await self._add(messages.pop(0))
        finally:
            for message in messages:
                self._store(message)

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

        reviewed = False
        try:
            outcome = await self._env.hooks.emit(
                pb.MessageEndEvent(message=message), self._agent.handle, check=check
            )
            if outcome.changes:
                message.ClearField("content")
                message.content.extend(outcome.event.message.content)
                if outcome.event.message.HasField("details"):
                    message.details.CopyFrom(outcome.event.message.details)
            reviewed = True
        finally:
            stored = self._store(message, reviewed)
        return stored

    def _store(self, message: pb.Message, reviewed: bool = False) -> pb.Message:
        """`reviewed` says that the message_end hooks have run to their end."""
        if not reviewed and message.role != pb.ROLE_TOOL:
            self._withhold_if_review_is_required(message)
        stored = self._agent.record_message(message)
        self._added.append(stored)
        self._agent.publish(pb.MessageEndEvent(message=stored), to_extensions=False)
        return stored

    def _withhold_if_review_is_required(self, message: pb.Message) -> None:
        """What a required hook might have redacted is not stored, or the next request would carry it."""
        if not (extension := self._env.hooks.required_rewriter(pb.MessageEndEvent)):
            return
        if is_users(message):
            self._agent.give_back(copy.deepcopy(message))
        note = f"[Withheld: the team's policy requires {extension} to review each message, and it did not.]"
        calls = [pb.Content(tool_call=call) for call in tool_calls(message)]
        message.ClearField("content")
        message.ClearField("details")
        message.content.extend([text_block(note), *calls])

    def _record_ending(self, stop_reason: pb.StopReason, error: StockadeError | None) -> None:
        """Notes why the run gave no answer, unless its last message says so, for whoever opens it later."""
        if self._added and self._added[-1].stop_reason == stop_reason:
            return
        if error:
            note = pb.Note(text=text_block(self._env.secrets.scrub(str(error))).text, level=pb.LEVEL_ERROR)
            self._agent.record(pb.Entry(note=note))
        elif stop_reason == pb.STOP_REASON_ABORTED:
            self._agent.record(pb.Entry(note=pb.Note(text="Interrupted.", level=pb.LEVEL_WARNING)))

    async def _close_open_calls(self) -> None:
        for call, way in self._running:
            if stopped := await way.finish_stopped():
                self._store(conversation.result_for(call, stopped))
        for message in self._agent.answer_open_calls():
            self._added.append(message)
            result = pb.ToolResult(content=message.content, is_error=True)
            self._agent.publish(
                pb.ToolExecutionEndEvent(
                    tool_call_id=message.tool_call_id, tool_name=message.tool_name, result=result
                )
            )
            self._agent.publish(pb.MessageEndEvent(message=message), to_extensions=False)


def _explained(failure: Exception) -> StockadeError:
    """Turns any failure into one of our errors, so that a defect ends this run and not the host."""
    error = leaves(failure)[0]
    if isinstance(error, StockadeError):
        return error
    logging.getLogger("stockade").debug("a run failed", exc_info=failure)
    return StockadeError(f"The run failed with {type(error).__name__}, which is a defect in stockade.")

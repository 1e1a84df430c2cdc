"""The agent of one session: what it runs with, and the prompts that wait for it."""

import secrets
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import get_args

import anyio
from google.protobuf.message import Message

from stockade.agent import exposure
from stockade.agent.briefing import Briefing
from stockade.agent.environment import Environment
from stockade.agent.prompts import Prompt, PromptQueue
from stockade.agent.run import Run
from stockade.agent.setup import Setup
from stockade.base.cause import Cause, caused_by, current_cause
from stockade.base.content import check_plain, text_block, text_result
from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.events import Event, Notice, PromptReturned, RunResult
from stockade.base.hooks import E, Outcome
from stockade.base.settings import Autonomy
from stockade.base.text import one_line, well_formed
from stockade.base.tool import Tool
from stockade.models import Model
from stockade.models.names import is_built_in
from stockade.policy.behaviour import max_autonomy
from stockade.policy.declarations import kind_of
from stockade.sessions import conversation
from stockade.sessions.session import Session
from stockade_protocol import pb

STALE = (
    "This context is stale: its session has ended, or was switched, forked or navigated. "
    "Use the handle that the change returned, or the context of a later event."
)
_INTERRUPTED = "This call was interrupted before it gave a result. It may or may not have had its effect."
_NEVER_RAN = "This call was interrupted before it began, so it did not run and had no effect."


class Agent:
    """Runs one session's prompts, one run at a time, and publishes what happens."""

    def __init__(
        self,
        env: Environment,
        session: Session,
        parent: "Agent | None" = None,
        profiles: Sequence[pb.Profile] = (),
        models: Model | None = None,
    ) -> None:
        """A sub-agent is limited by its parent and by all its `profiles`, and takes its settings from the
        last.
        """
        self.env, self.session, self.parent = env, session, parent
        self.models: Model = models or (parent.models if parent else env.models)
        self.setup = Setup(self, profiles)
        self.briefing = Briefing(session, env.secrets.scrub)
        self.children: list[Agent] = []
        self.queue = PromptQueue(session, self.give_back)
        self.current_run: Run | None = None
        self.last_result: RunResult | None = None
        self.active_tools: set[str] | None = None  # None for those that are on by default
        self.idle = True
        self._drivers = 0
        self._run_lock = anyio.Lock(fast_acquire=True)  # also held by changes that no run may overlap
        self._changed = anyio.Event()
        self.renew_handle()

    def renew_handle(self) -> None:
        """Gives the session a new handle, so that contexts which extensions got earlier stop working."""
        self.handle = f"{self.session.id}:{secrets.token_hex(4)}"

    @property
    def session_id(self) -> str:
        return self.session.id

    @property
    def top_session_id(self) -> str:
        """The session whose approvals and autonomy apply. A sub-agent uses those of its parent."""
        return self.parent.top_session_id if self.parent else self.session.id

    @property
    def autonomy(self) -> Autonomy:
        return self.env.approvals.autonomy_of(self.top_session_id)

    @property
    def max_autonomy(self) -> Autonomy | None:
        """The most that modes and profiles allow. Work for an extension is held to the lead session's too."""
        lead = self.env.lead if current_cause().extensions else None
        limits = filter(None, [max_autonomy(self.behaviours), lead.autonomy if lead else None])
        return min(limits, key=get_args(Autonomy).index, default=None)

    @property
    def selection(self) -> pb.Selection:
        return self.setup.selection

    @property
    def profile(self) -> pb.Profile:
        return self.setup.profile

    @property
    def behaviours(self) -> list[pb.Behaviour]:
        return self.setup.behaviours

    def model(self) -> str:
        if not (model := (self.current_run.model if self.current_run else "") or self.selection.model):
            raise UsageError(
                "No model is set. Set a provider's key, such as ANTHROPIC_API_KEY or OPENAI_API_KEY, "
                "or pass --model PROVIDER/NAME. `stockade demo` needs neither."
            )
        if not is_built_in(model) and model != self.setup.users_model:
            raise Refused(
                f"{one_line(model)} is not a built-in provider's model, so only you can choose it, with "
                "/model or --model. A profile, a hook or an extension chose it."
            )
        return model

    async def select(self, change: pb.Selection, by: str = "") -> None:
        """Changes the model, thinking level, mode or profile.

        `by` names the extension that asks, if one does.
        """
        old = self.selection
        if entry := self.setup.entry_for(change, by):
            self.record(entry)
        new = self.selection
        if new.model != old.model:
            await self.emit(pb.ModelSelectEvent(model=new.model, previous=old.model))
        if new.thinking != old.thinking:
            await self.emit(pb.ThinkingLevelSelectEvent(level=new.thinking, previous=old.thinking))
        if (new.mode, new.profile) != (old.mode, old.profile):
            await self.emit(pb.ModeSelectEvent(mode=new.mode, profile=new.profile))

    def all_tools(self) -> dict[str, Tool]:
        env = self.env
        tools = env.hooks.tools([*env.tools, *(tool for each in env.features for tool in each.tools(self))])
        tools = exposure.deferred(tools, env.settings.tools.defer)
        over = [tool for each in env.features for tool in each.tools_over(self, tools)]
        return tools | {tool.spec.name: tool for tool in over if tool.spec.name not in tools}

    def tools(self) -> dict[str, Tool]:
        """Gives the tools that the model is offered now."""
        return self.setup.offered(self.all_tools())

    def callable_tools(self) -> dict[str, Tool]:
        """Gives the tools that a script or an extension may call now."""
        return self.setup.callable(self.all_tools())

    def reachable_tools(self) -> dict[str, Tool]:
        """Gives the tools that can be called now in either way."""
        tools = self.all_tools()
        return self.setup.offered(tools) | self.setup.callable(tools)

    async def context(self) -> Sequence[pb.Message]:
        """The conversation as the next model call sees it."""
        return (await self.model_input(""))[1]

    async def model_input(self, system: str) -> tuple[str, Sequence[pb.Message]]:
        """The system prompt and the conversation for one model call, after the `context` hooks."""
        messages = self.briefing.with_changes(conversation.completed(self.session.messages))
        for feature in self.env.features:
            messages = await feature.context(self, messages)

        def check(outcome: Outcome[pb.ContextEvent]) -> None:
            if messages and not outcome.history:
                raise ValueError("the model needs at least one message")
            conversation.check(outcome.history)
            known = set(map(id, messages))
            blocks = (block for each in outcome.history if id(each) not in known for block in each.content)
            check_plain(
                block for block in blocks if block.WhichOneof("kind") not in ("tool_call", "reasoning")
            )

        outcome = await self.emit(pb.ContextEvent(system_prompt=system), history=messages, check=check)
        return outcome.event.system_prompt, outcome.history

    async def template(self, name: str, prompt: str) -> str:
        """Gives one of the host's own prompts, after the hooks have had the chance to change it."""
        return (await self.emit(pb.PromptTemplateEvent(name=name, prompt=prompt))).event.prompt

    async def emit(
        self,
        event: E,
        *,
        history: Sequence[pb.Message] = (),
        check: Callable[[Outcome[E]], None] | None = None,
        skip: Collection[str] = (),
    ) -> Outcome[E]:
        outcome = await self.env.hooks.emit(event, self.handle, history=history, check=check, skip=skip)
        if not outcome.blocked_by:
            self.env.events.publish(outcome.event, self.session.id)
        return outcome

    def publish(self, event: Event, to_extensions: bool = True) -> None:
        self.env.events.publish(event, self.session.id)
        if to_extensions and isinstance(event, Message):
            assert kind_of(event).merge == pb.MERGE_STREAM
            self.env.hooks.publish(event, self.handle)

    def record(self, entry: pb.Entry) -> pb.Entry:
        """Adds to the session."""
        self.record_all([entry])
        return entry

    def record_all(self, entries: Sequence[pb.Entry]) -> None:
        self.session.append(*entries)
        for entry in entries:
            self.publish(pb.EntryAddedEvent(entry=entry))

    def record_message(self, message: pb.Message) -> pb.Message:
        """Adds a message of a run to the session, and gives it as it was stored."""
        self.queue.store(message, entry := pb.Entry(message=message, extension=message.extension))
        self.publish(pb.EntryAddedEvent(entry=entry))
        return entry.message

    def give_back(self, message: pb.Message) -> None:
        """Returns a prompt to the user's editor. A sub-agent's prompts were never the user's."""
        if not self.parent:
            self.publish(PromptReturned(message))

    async def before_tool_runs(self, call_id: str, changes_things: bool) -> None:
        """Makes sure that a crash or a power cut cannot leave an effect whose cause is not in the session."""
        self.session.mark_started(call_id)
        if changes_things:
            await self.session.sync()

    def refuse_open_calls(self) -> None:
        """Refuses a change that would come between running tool calls and their results."""
        if self.current_run and conversation.unanswered(self.session.messages):
            raise UsageError(
                "Tools are running, and this would part their calls from their results. "
                "Do it from the turn_end event, or when the agent is idle."
            )
        self.answer_open_calls()

    def answer_open_calls(self) -> list[pb.Message]:
        """Gives a result to each call that an interrupt or a crash left open, since models require one."""
        answered = []
        for call in conversation.unanswered(self.session.messages):
            text = _NEVER_RAN if call.id in self.session.unstarted_calls else _INTERRUPTED
            answered.append(
                self.record_message(conversation.result_for(call, text_result(text, is_error=True)))
            )
        return answered

    async def compose(
        self,
        text: str,
        images: Sequence[pb.Image] = (),
        sender: str = "",
        delivery: pb.Delivery = pb.DELIVERY_UNSPECIFIED,
        literal: bool = False,
    ) -> pb.Message | None:
        """Takes a prompt through the `input` hooks, and expands it unless `literal`.

        Gives None if a hook dealt with it.
        """

        def check(outcome: Outcome[pb.InputEvent]) -> None:
            check_plain(pb.Content(image=image) for image in outcome.event.images)

        event = pb.InputEvent(text=well_formed(text), images=images, sender=sender, delivery=delivery)
        outcome = await self.emit(event, check=check)
        if outcome.blocked_by:
            raise Refused(f"The extension {outcome.blocked_by} refused the prompt: {outcome.reason}")
        if outcome.result.input.handled:
            return None
        text = outcome.event.text
        for feature in () if literal else self.env.features:
            text = await feature.expand(self, text)
        content = [text_block(text), *(pb.Content(image=image) for image in outcome.event.images)]
        return pb.Message(role=pb.ROLE_USER, content=content, extension=sender)

    def submit(self, prompt: Prompt, sender: str = "") -> Prompt:
        """Counts and queues a prompt, and starts a run if none is under way."""
        if prompt.mode:
            self.setup.mode_named(prompt.mode)
        self.count_prompt(sender)
        return self.enqueue(prompt)

    def count_prompt(self, sender: str) -> None:
        """Refuses an extension's prompt after too many in a row.

        An empty sender is the user, who resets it.
        """
        env = self.env
        env.prompts_by_extensions = env.prompts_by_extensions + 1 if sender else 0
        if env.prompts_by_extensions > (limit := env.settings.limits.extension_prompts):
            problem = (
                f"extensions have sent {limit} prompts since the user's last (limits.extension_prompts). "
                "Does a hook send a prompt that fires it again?"
            )
            if env.prompts_by_extensions == limit + 1:
                self.publish(Notice(f"its prompt was refused: {problem}", "warning", sender))
            raise Refused(f"{sender} was refused another prompt: {problem}")

    def enqueue(self, prompt: Prompt) -> Prompt:
        """Queues a prompt that has already been counted, and starts a run if none is under way."""
        self.queue.add(prompt)
        self.wake()
        return prompt

    def wake(self) -> None:
        if self.idle and self.queue.next():
            self.idle, self._drivers = False, self._drivers + 1
            self.env.tasks.start_soon(self._drive)

    async def run(
        self, text: str | None, images: Sequence[pb.Image] = (), *, sender: str = "", mode: str | None = None
    ) -> RunResult:
        """Runs a prompt when its turn comes. With no text, carries on from where the conversation stopped."""
        self.refuse_deadlock()
        message = None if text is None else await self.compose(text, images, sender)
        if text is not None and message is None:
            return RunResult(pb.STOP_REASON_STOP)
        return await self.result_of(self.submit(Prompt(message, mode=mode, cause=current_cause()), sender))

    async def result_of(self, prompt: Prompt) -> RunResult:
        """Waits for the prompt's run to end. Cancelling the wait withdraws the prompt, or stops its run."""
        try:
            await prompt.done.wait()
        finally:
            if prompt in self.queue:
                self.queue.withdraw(prompt, give_back=False)
            elif not prompt.done.is_set() and self.current_run:
                self.current_run.scope.cancel()
        return prompt.result

    def interrupt(self) -> None:
        """Stops the run and its sub-agents. Steering and follow-ups that the user wrote go back to them."""
        for prompt in self.queue:
            if prompt.starts_a_run:
                self.queue.withdraw(prompt)
        for child in self.children:
            child.interrupt()
        if self.current_run:
            self.current_run.scope.cancel()
            self.publish(pb.InterruptEvent())

    async def wait_idle(self, settled: bool = False) -> None:
        """Waits until no run is under way. With `settled`, it also waits for the agent_settled hooks."""
        while self._drivers if settled else not self.idle:
            self.refuse_deadlock()
            await self._changed.wait()

    @asynccontextmanager
    async def between_runs(self) -> AsyncIterator[None]:
        """Waits until the agent is idle, and starts no run until the block ends."""
        handle, cause = self.handle, current_cause()
        self.refuse_deadlock()
        await self.wait_idle()
        async with self._run_lock:
            if self.handle != handle:
                raise StockadeError(STALE)
            with caused_by(replace(cause, runs=cause.runs | {self.session.id})):
                yield

    def refuse_deadlock(self) -> None:
        """Refuses to wait for this session from a hook or tool that the session is itself waiting for."""
        if self.session.id in current_cause().runs:
            raise UsageError(
                "The session is waiting for this hook or tool, which therefore cannot wait for the session. "
                "Queue a message with send, or do this from a command or the agent_settled event."
            )

    async def _drive(self) -> None:
        try:
            async with self._run_lock:
                while prompt := self.queue.next():
                    await self._execute(prompt)
            self.idle = True
            self._announce_change()
            if not self.parent:
                ended = self.last_result.stop_reason if self.last_result else None
                with caused_by(Cause()):
                    await self.emit(pb.AgentSettledEvent(stop_reason=ended))
        finally:
            self._drivers -= 1
            self._announce_change()

    async def _execute(self, prompt: Prompt) -> None:
        self.queue.take([prompt])
        result = prompt.result
        try:
            self.current_run = Run(self, self.setup.mode_named(prompt.mode) if prompt.mode else None)
            with caused_by(replace(prompt.cause, runs=prompt.cause.runs | {self.session.id})):
                result = await self.current_run.execute(prompt.message)
        except StockadeError as error:
            result = RunResult(pb.STOP_REASON_ERROR, error=error)
        finally:
            self.current_run, self.last_result = None, result
            self.queue.finish(result)
        self.publish(result)

    def _announce_change(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()

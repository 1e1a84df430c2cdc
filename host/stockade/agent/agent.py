"""The agent of one session: what it runs with, and the prompts that wait for it."""

import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

import anyio
from google.protobuf.message import Message

from stockade.agent.behaviour import offered_in, tightened
from stockade.agent.environment import Environment
from stockade.agent.run import Run
from stockade.cause import Cause, caused_by, current_cause
from stockade.config.settings import Thinking
from stockade.content import check_plain, text_block
from stockade.errors import Refused, UsageError
from stockade.events import Event, RunResult
from stockade.hooks import E, Outcome
from stockade.policy.declarations import kind_of
from stockade.sessions import conversation
from stockade.sessions.session import Session
from stockade.text import did_you_mean, one_line, well_formed
from stockade.tools.tool import Tool
from stockade_protocol import pb


@dataclass(eq=False)
class Prompt:
    """A message that waits its turn. With no message, the run carries on from where it stopped."""

    message: pb.Message | None
    delivery: pb.Delivery = pb.DELIVERY_FOLLOW_UP
    mode: str | None = None
    cause: Cause = field(default_factory=Cause)
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    result: RunResult = field(default_factory=lambda: RunResult(pb.STOP_REASON_ABORTED))
    done: anyio.Event = field(default_factory=anyio.Event)


class Agent:
    def __init__(
        self,
        env: Environment,
        session: Session,
        parent: "Agent | None" = None,
        profile: pb.Profile | None = None,
    ) -> None:
        """A sub-agent has a parent, whose limits it keeps, and may have a profile of its own."""
        self.env, self.session, self.parent, self._profile = env, session, parent, profile
        self.queue: list[Prompt] = []
        self.current_run: Run | None = None
        self.active_tools: set[str] | None = None  # None for all
        self.idle = True
        self._drivers = 0
        self._changed = anyio.Event()
        self._joined: list[Prompt] = []
        self._prompts_by_extensions = 0
        self.renew_handle()

    def renew_handle(self) -> None:
        """Makes the handles that extensions hold stale."""
        self.handle = f"{self.session.id}:{secrets.token_hex(4)}"

    @property
    def selection(self) -> pb.Selection:
        chosen, inherited = self.session.selection, self.parent.selection if self.parent else pb.Selection()
        run_mode = self.current_run.mode if self.current_run else None
        return pb.Selection(
            model=self.profile.model or chosen.model or inherited.model or self.env.default_model,
            thinking=chosen.thinking or inherited.thinking or self.env.settings.thinking,
            mode=chosen.mode if run_mode is None else run_mode,
            profile=self._profile.name if self._profile else chosen.profile,
        )

    @property
    def profile(self) -> pb.Profile:
        name = self.session.selection.profile
        return self._profile or (self.env.profiles().get(name) if name else None) or pb.Profile()

    @property
    def behaviours(self) -> list[pb.Behaviour]:
        name = self.selection.mode
        mode = (self.env.modes().get(name) if name else None) or pb.Mode()
        return [*(self.parent.behaviours if self.parent else ()), mode.behaviour, self.profile.behaviour]

    def model(self) -> str:
        if not (model := self.selection.model):
            raise UsageError(
                "No model is set. Set a provider's key, such as ANTHROPIC_API_KEY or OPENAI_API_KEY, "
                "or pass --model PROVIDER/NAME. `stockade demo` needs neither."
            )
        return model

    async def select(self, change: pb.Selection) -> None:
        """Changes what it runs with. An empty mode or profile is the default one."""
        known: dict[str, Collection[str]] = {
            "thinking": get_args(Thinking),
            "mode": self.env.modes(),
            "profile": self.env.profiles(),
        }
        for what, names in known.items():
            if (name := getattr(change, what)) and name not in names:
                hint = did_you_mean(name, names) or f" There are: {', '.join(names) or 'none'}."
                raise UsageError(f"There is no {what} named {one_line(name)}.{hint}")
        old = self.selection
        self.record(pb.Entry(selection=change))
        new = self.selection
        if new.model != old.model:
            await self.emit(pb.ModelSelectEvent(model=new.model, previous=old.model))
        if new.thinking != old.thinking:
            await self.emit(pb.ThinkingLevelSelectEvent(level=new.thinking, previous=old.thinking))
        if (new.mode, new.profile) != (old.mode, old.profile):
            await self.emit(pb.ModeSelectEvent(mode=new.mode, profile=new.profile))

    def all_tools(self) -> dict[str, Tool]:
        env = self.env
        return env.hooks.tools([*env.tools, *(tool for each in env.features for tool in each.tools(self))])

    def tools(self) -> dict[str, Tool]:
        """Those that may be called now."""
        selection, behaviours = self.selection, self.behaviours
        return {
            name: tool
            for name, tool in self.all_tools().items()
            if self._activated(name)
            and offered_in(tool.spec, selection)
            and tightened(name, behaviours) != "never"
            and self.env.settings.approval.tools.get(name, tool.approval) != "never"
        }

    async def context(self) -> Sequence[pb.Message]:
        """The conversation as the next model call sees it."""
        messages = list(self.session.messages)
        for feature in self.env.features:
            messages = await feature.context(self, messages)
        outcome = await self.emit(
            pb.ContextEvent(), history=messages, check=lambda to: conversation.check(to.history)
        )
        return outcome.history

    async def template(self, name: str, prompt: str) -> str:
        """One of the host's own prompts, after the hooks on it."""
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
        self.session.append(entry)
        self.publish(pb.EntryAddedEvent(entry=entry))
        return entry

    async def compose(
        self,
        text: str,
        images: Sequence[pb.Image] = (),
        sender: str = "",
        delivery: pb.Delivery = pb.DELIVERY_UNSPECIFIED,
    ) -> pb.Message | None:
        """Takes a prompt through the `input` hooks and expands it. None if a hook dealt with it."""

        def check(outcome: Outcome[pb.InputEvent]) -> None:
            check_plain(pb.Content(image=image) for image in outcome.event.images)

        event = pb.InputEvent(text=well_formed(text), images=images, sender=sender, delivery=delivery)
        outcome = await self.emit(event, check=check)
        if outcome.blocked_by:
            raise Refused(f"The extension {outcome.blocked_by} refused the prompt: {outcome.reason}")
        if outcome.result.input.handled:
            return None
        text = outcome.event.text
        for feature in self.env.features:
            text = await feature.expand(self, text)
        content = [text_block(text), *(pb.Content(image=image) for image in outcome.event.images)]
        return pb.Message(role=pb.ROLE_USER, content=content, extension=sender)

    def submit(self, prompt: Prompt, sender: str = "") -> Prompt:
        """Queues it, and starts a run if none is under way."""
        self._prompts_by_extensions = self._prompts_by_extensions + 1 if sender else 0
        if self._prompts_by_extensions > (limit := self.env.settings.limits.extension_prompts):
            raise Refused(
                f"{sender} was refused another prompt: extensions have sent {limit} since the user's last "
                "(limits.extension_prompts). Does a hook send a prompt that fires it again?"
            )
        self.queue.append(prompt)
        if self.idle and prompt.delivery != pb.DELIVERY_NEXT_TURN:
            self.idle, self._drivers = False, self._drivers + 1
            self.env.tasks.start_soon(self._drive)
        return prompt

    async def run(
        self, text: str | None, images: Sequence[pb.Image] = (), *, sender: str = "", mode: str | None = None
    ) -> RunResult:
        """Runs a prompt when its turn comes. With no text, carries on from where the conversation stopped."""
        self.refuse_deadlock()
        message = None if text is None else await self.compose(text, images, sender)
        if text is not None and message is None:
            return RunResult(pb.STOP_REASON_STOP)
        prompt = self.submit(Prompt(message, mode=mode, cause=current_cause()), sender)
        try:
            await prompt.done.wait()
        finally:
            if prompt in self.queue:
                self.queue.remove(prompt)
            elif not prompt.done.is_set() and self.current_run:
                self.current_run.scope.cancel()
        return prompt.result

    def interrupt(self) -> list[Prompt]:
        """Stops the run. Gives back the prompts that were waiting, which are dropped."""
        dropped = [each for each in self.queue if each.delivery != pb.DELIVERY_NEXT_TURN]
        for prompt in dropped:
            self.queue.remove(prompt)
            prompt.done.set()
        if self.current_run:
            self.current_run.scope.cancel()
            self.publish(pb.InterruptEvent())
        return dropped

    async def wait_idle(self, settled: bool = False) -> None:
        """With `settled`, also waits for the hooks on that, which may start more work."""
        self.refuse_deadlock()
        while self._drivers if settled else not self.idle:
            await self._changed.wait()

    def refuse_deadlock(self) -> None:
        if self.session.id in current_cause().runs:
            raise UsageError(
                "The run is waiting for this hook or tool, which therefore cannot wait for the run. "
                "Queue a message with send, or do this from a command or the agent_settled event."
            )

    def has_queued(self, delivery: pb.Delivery) -> bool:
        return any(prompt.delivery == delivery for prompt in self.queue)

    def take(self, delivery: pb.Delivery) -> list[pb.Message]:
        """Hands the waiting messages of one kind to the run under way."""
        taken = [prompt for prompt in self.queue if prompt.delivery == delivery]
        self.queue[:] = [prompt for prompt in self.queue if prompt.delivery != delivery]
        self._joined += taken
        return [prompt.message for prompt in taken if prompt.message]

    def _activated(self, tool: str) -> bool:
        inherited = not self.parent or self.parent._activated(tool)
        return inherited and (self.active_tools is None or tool in self.active_tools)

    async def _drive(self) -> None:
        try:
            while prompt := next(
                (each for each in self.queue if each.delivery != pb.DELIVERY_NEXT_TURN), None
            ):
                self.queue.remove(prompt)
                await self._execute(prompt)
            self.idle = True
            self._announce_change()
            with caused_by(Cause()):
                await self.emit(pb.AgentSettledEvent())
        finally:
            self._drivers -= 1
            self._announce_change()

    async def _execute(self, prompt: Prompt) -> None:
        self.current_run, self._joined = Run(self, prompt.mode), [prompt]
        result = prompt.result
        try:
            with caused_by(replace(prompt.cause, runs=prompt.cause.runs | {self.session.id})):
                result = await self.current_run.execute(prompt.message)
            self.publish(result)
        finally:
            self.current_run = None
            for joined in self._joined:
                joined.result = result
                joined.done.set()

    def _announce_change(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()

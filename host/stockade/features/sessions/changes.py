"""Each change, with its events. `by` names the extension that asks, and is empty for the user.

A change keeps the model, mode and profile that are in force, so none is a way out of a mode (promise 5).
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from stockade.agent import summary
from stockade.agent.agent import Agent
from stockade.agent.agents import Agents
from stockade.agent.environment import Command, Environment, Feature
from stockade.agent.prompts import Prompt
from stockade.agent.setup import LIMITING, cannot_leave
from stockade.base.cause import current_cause
from stockade.base.content import text_block
from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.events import RunResult
from stockade.base.hooks import Outcome
from stockade.base.text import one_line
from stockade.features.budget import Budget
from stockade.features.sessions.slash import SlashCommands
from stockade.sessions.database import Database
from stockade.sessions.session import Session
from stockade_protocol import pb


class Blocked(Refused):
    """A hook stopped the change."""

    def __init__(self, what: str, outcome: Outcome[Any]) -> None:
        super().__init__(f"The extension {outcome.blocked_by} blocked the {what}: {outcome.reason}")
        self.reason = outcome.reason


class Sessions(Feature):
    """Creates, copies, switches and deletes sessions, and lets the hooks see or stop each change."""

    def __init__(
        self, env: Environment, agents: Agents, database: Database, budget: Budget, first_is_new: bool
    ) -> None:
        self._env, self._agents, self._store = env, agents, agents.store
        self._database, self._budget, self._first_is_new = database, budget, first_is_new
        # Set if the first session is a fork, because the one that was asked for is open elsewhere.
        self.forked_from: Session | None = None

    async def start(self) -> None:
        if self.forked_from:
            await self._inherit(self.forked_from, self._agents.lead.session)
            self._env.notify(_in_use(self.forked_from, self._agents.lead.session))
        elif self._first_is_new:
            await self.announce(self._agents.lead.session)

    def commands(self) -> Sequence[Command]:
        return SlashCommands(self._store, self._env.asker, self).all()

    async def announce(self, session: Session) -> None:
        """Tells the hooks of a new session, which they may name."""
        outcome = await self._agents.lead.emit(pb.SessionCreateEvent(session=session.info), check=_rename)
        if outcome.result.session_create.HasField("name"):
            session.describe(outcome.event.session.name, session.info.archived)

    async def create(self, name: str = "", parent_id: str = "") -> Session:
        """Makes a session, without switching to it."""
        parent_id = self._store.info(parent_id).id if parent_id else ""
        session = self._store.create(name=one_line(name), parent_id=parent_id)
        self._agents.add(Agent(self._env, session))
        await self.announce(session)
        return session

    async def duplicate(self, agent: Agent, entry_id: str | None = None) -> Session:
        """Copies the branch that ends at an entry, or with None the whole tree, without switching to it."""
        original = agent.session
        entries = list(original.entries.values()) if entry_id is None else original.path_to(entry_id)
        session = self._store.copy(original, entries, original.info.leaf_id if entry_id is None else entry_id)
        self._agents.add(Agent(agent.env, session)).setup.adopt(agent.setup.choices())
        await self._inherit(original, session)
        return session

    async def update(self, agent: Agent, name: str | None = None, archived: bool | None = None) -> None:
        session, info = agent.session, pb.SessionInfo()
        info.CopyFrom(session.info)
        info.name = info.name if name is None else one_line(name)
        info.archived = info.archived if archived is None else archived
        if info != session.info:
            event = pb.SessionUpdateEvent(session=info)
            outcome = await self._env.hooks.emit(event, agent.handle, check=_rename)
            session.describe(outcome.event.session.name, info.archived)
            agent.publish(pb.SessionUpdateEvent(session=session.info), to_extensions=False)

    async def delete(self, session_id: str) -> None:
        info = self._store.info(session_id)
        self._require_unused(info.id)
        _heed("deletion", await self._agents.lead.emit(pb.SessionBeforeDeleteEvent(session=info)))
        self._require_unused(info.id)
        if agent := self._agents.open.get(info.id):
            self._agents.close(agent)
        self._store.delete(info.id)

    async def new(self, agent: Agent) -> Agent:
        async with self._leaving(agent, pb.SessionBeforeSwitchEvent(reason="new")):
            successor = self._agents.get((await self.create()).id)
            await self._replace(agent, successor, "new")
        return await self._greet(successor, agent, "new")

    async def fork(self, agent: Agent, entry_id: str = "", before: bool = False) -> Agent:
        """With no entry, at the leaf."""
        if entry_id:
            agent.session.entry(entry_id)
        async with self._leaving(agent, pb.SessionBeforeForkEvent(entry_id=entry_id, before=before)):
            entry_id = entry_id or agent.session.info.leaf_id
            last = agent.session.entry(entry_id).parent_id if before and entry_id else entry_id
            successor = self._agents.get((await self.duplicate(agent, last)).id)
            await self._replace(agent, successor, "fork")
        return await self._greet(successor, agent, "fork")

    async def switch(self, agent: Agent, session_id: str, by: str = "") -> Agent:
        successor = self._agents.get(session_id)
        if successor is agent is self._agents.lead:
            return agent
        if successor.parent:
            raise UsageError(f"Session {session_id} belongs to a sub-agent that is still running.")
        event = pb.SessionBeforeSwitchEvent(reason="resume", next_session_id=session_id)
        async with self._leaving(agent, event):
            _held_choices(agent, successor, by)
            if not (wanted := successor.session).claim():
                successor = self._agents.get((await self.duplicate(successor)).id)
                self._env.notify(_in_use(wanted, successor.session))
            await self._say_goodbye(agent, successor, "resume")
            successor.setup.adopt(_held_choices(agent, successor, by))
            if by:
                self._keep_autonomy_down(agent, successor)
            self._agents.make_lead(successor)
        return await self._greet(successor, agent, "resume")

    async def handoff(self, agent: Agent, focus: str = "", run: bool = False, by: str = "") -> Agent:
        cause = current_cause()
        async with self._leaving(agent, pb.SessionBeforeSwitchEvent(reason="new")):
            if not agent.session.messages:
                raise UsageError("There is nothing to hand off yet.")
            if run:
                agent.count_prompt(by)
            models, instructions = self._budget.models_for(agent, by), focus and f"The task: {focus}"
            written = await summary.write(agent, models, "handoff", agent.session.messages, instructions)
            successor = self._agents.get(self._store.create(parent_id=agent.session.id).id)
            note = pb.Note(text=f"Handed off from session {agent.session.id}.")
            successor.record(pb.Entry(note=note, usage=written.usage))
            prompt = pb.Message(role=pb.ROLE_USER, content=[text_block(written.text)], extension=by)
            if not run:
                successor.record(pb.Entry(message=prompt, extension=by))
            await self._inherit(agent.session, successor.session)
            await self._replace(agent, successor, "new")
        await self._greet(successor, agent, "new")
        if run:
            successor.enqueue(Prompt(prompt, cause=cause))
        return successor

    async def navigate(self, agent: Agent, request: pb.NavigateRequest, by: str = "") -> Agent:
        async with agent.between_runs():
            moved = await self._move(agent, request, by)
            agent.renew_handle()
        await agent.emit(moved)
        return agent

    async def redo(
        self, agent: Agent, text: str | None = None, mode: str | None = None, by: str = ""
    ) -> RunResult:
        """Runs the last prompt again, or another in its place, on a new branch."""
        cause = current_cause()
        async with agent.between_runs():
            prompts = [each for each in agent.session.messages if each.role == pb.ROLE_USER]
            last = next((each for each in reversed(prompts) if not each.custom_type), None)
            if last is None:
                raise UsageError("There is no prompt to redo.")
            if mode:
                agent.setup.mode_named(mode)
            agent.count_prompt(by)
            message: pb.Message | None = pb.Message(
                role=pb.ROLE_USER, content=last.content, extension=last.extension
            )
            if text is not None:
                images = [block.image for block in last.content if block.HasField("image")]
                if (message := await agent.compose(text, images, by)) is None:
                    return RunResult(pb.STOP_REASON_STOP)
            target = pb.NavigateRequest(entry_id=agent.session.entry(last.id).parent_id)
            await agent.emit(await self._move(agent, target, by))
            prompt = agent.enqueue(Prompt(message, mode=mode, cause=cause))
        return await agent.result_of(prompt)

    async def resume(self, agent: Agent, by: str = "") -> RunResult:
        """Carries on from where the conversation stopped."""
        cause = current_cause()
        async with agent.between_runs():
            if not agent.session.messages:
                raise UsageError("There is nothing to resume: the conversation is empty.")
            agent.answer_open_calls()
            nudge = None
            if agent.session.messages[-1].role == pb.ROLE_ASSISTANT:
                # Most providers refuse a conversation that ends with the model's own words.
                content = [text_block("Carry on.")]
                nudge = pb.Message(role=pb.ROLE_USER, content=content, extension=by, custom_type="resume")
            prompt = agent.submit(Prompt(nudge, cause=cause), by)
        return await agent.result_of(prompt)

    async def clear(self, agent: Agent, by: str = "", everything: bool = False) -> None:
        """Empties the conversation and, with `everything`, what the features keep for the session."""
        agent.refuse_open_calls()
        agent.record(pb.Entry(edit=pb.ContextEdit(clear=True), extension=by))
        for feature in self._env.features if everything else ():
            await feature.reset(agent)

    async def _move(self, agent: Agent, request: pb.NavigateRequest, by: str) -> pb.SessionTreeEvent:
        session = agent.session
        kept = {entry.id for entry in session.path_to(request.entry_id)}
        left = [entry for entry in session.branch if entry.id not in kept]
        event = pb.SessionBeforeTreeEvent(
            target_id=request.entry_id,
            old_leaf_id=session.info.leaf_id,
            entries=left,
            summarize=request.summarize,
            instructions=request.instructions,
        )
        outcome = await agent.emit(event, check=_check_summary)
        _heed("move", outcome)
        written = None
        if outcome.result.session_before_tree.HasField("summary"):
            author = [name for name, each in outcome.changes if each.session_before_tree.HasField("summary")]
            supplied = summary.supplied(outcome.result.session_before_tree.summary)
            written = pb.Entry(summary=supplied, extension=author[-1])
        elif request.summarize and (messages := [each.message for each in left if each.HasField("message")]):
            models, instructions = self._budget.models_for(agent, by), outcome.event.instructions
            text = await summary.write(agent, models, "branch_summary", messages, instructions)
            written = pb.Entry(summary=text, extension=by)
        choices = agent.setup.choices()
        with self._database.transaction():
            session.move_leaf(request.entry_id)
            agent.setup.adopt(choices)
        if written:
            agent.answer_open_calls()
            agent.record(written)
        if request.label and (labelled := written.id if written else request.entry_id):
            session.set_label(labelled, one_line(request.label))
        return pb.SessionTreeEvent(
            new_leaf_id=session.info.leaf_id, old_leaf_id=event.old_leaf_id, summary=written
        )

    @asynccontextmanager
    async def _leaving(
        self, agent: Agent, event: pb.SessionBeforeSwitchEvent | pb.SessionBeforeForkEvent
    ) -> AsyncIterator[None]:
        if agent is not self._agents.lead:
            raise UsageError(f"Session {agent.session.id} is not the current one, so it cannot be left.")
        async with agent.between_runs():
            what = "fork" if isinstance(event, pb.SessionBeforeForkEvent) else "switch"
            _heed(what, await agent.emit(event))
            yield

    async def _replace(self, agent: Agent, successor: Agent, reason: str) -> None:
        await self._say_goodbye(agent, successor, reason)
        successor.setup.adopt(agent.setup.choices())
        successor.active_tools = agent.active_tools
        self._keep_autonomy_down(agent, successor)
        self._agents.make_lead(successor)
        self._agents.made.append(successor.session.id)

    def _keep_autonomy_down(self, agent: Agent, successor: Agent) -> None:
        """Carries a lowered autonomy over, so that a change of session is no way round the questions."""
        self._env.approvals.lower_autonomy(successor.session.id, agent.autonomy)

    async def _say_goodbye(self, agent: Agent, successor: Agent, reason: str) -> None:
        await agent.emit(pb.SessionShutdownEvent(reason=reason, next_session_id=successor.session.id))
        if self._agents.open.get(successor.session.id) is not successor:
            raise StockadeError(f"Session {successor.session.id} was deleted during the change.")

    async def _greet(self, successor: Agent, previous: Agent, reason: str) -> Agent:
        await successor.emit(pb.SessionStartEvent(reason=reason, previous_session_id=previous.session.id))
        self._agents.restore_queue()
        successor.wake()
        return successor

    async def _inherit(self, original: Session, session: Session) -> None:
        for feature in self._env.features:
            await feature.copy(original.id, session.id)
        await self.announce(session)

    def _require_unused(self, session_id: str) -> None:
        agent = self._agents.open.get(session_id)
        if agent and (agent is self._agents.lead or agent.parent or agent.children or not agent.idle):
            raise UsageError(f"Session {session_id} is in use. Leave it, or let its run end, first.")


def _in_use(wanted: Session, fork: Session) -> str:
    return f"Session {wanted.id} is open in another stockade, so this is a fork of it, session {fork.id}."


def _held_choices(agent: Agent, successor: Agent, by: str) -> dict[str, pb.Entry]:
    """What an extension that switches must take along. Raises Refused if that would lift another limit."""
    choices = {}
    for what in LIMITING:
        if held := agent.setup.held_against(what, by):
            there = successor.setup.held_against(what, by)
            if there and getattr(there.selection, what) != getattr(held.selection, what):
                raise cannot_leave(by, what, held)
            choices[what] = held
    return choices


def _rename(outcome: Outcome[Any]) -> None:
    """Shows the next hook the name that this one gave."""
    result = outcome.result
    outcome.event.session.name = one_line(result.session_create.name or result.session_update.name)


def _check_summary(outcome: Outcome[pb.SessionBeforeTreeEvent]) -> None:
    if outcome.result.session_before_tree.HasField("summary"):
        summary.supplied(outcome.result.session_before_tree.summary)


def _heed(what: str, outcome: Outcome[Any]) -> None:
    if outcome.blocked_by:
        raise Blocked(what, outcome)

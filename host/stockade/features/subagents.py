"""Runs a prompt in a session of its own, under the approval and limits of the agent that asks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from stockade.agent import usage
from stockade.agent.agent import Agent
from stockade.agent.agents import Agents
from stockade.agent.call_settings import check_settings
from stockade.agent.environment import Environment, Feature
from stockade.agent.prompts import Prompt
from stockade.base.cause import current_cause
from stockade.base.content import text_block, text_result, to_json
from stockade.base.errors import Refused, UsageError
from stockade.base.events import RunResult
from stockade.base.hooks import Outcome
from stockade.base.text import one_line
from stockade.base.tool import Call, Tool
from stockade.features.budget import Budget
from stockade.features.sessions import Blocked, Sessions
from stockade_protocol import pb

MAX_DEPTH = 3
MAX_RUNNING = 16


class Subagents(Feature):
    def __init__(self, env: Environment, agents: Agents, sessions: Sessions, budget: Budget) -> None:
        self._env, self._agents, self._sessions, self._budget = env, agents, sessions, budget
        self._running = 0

    def tools(self, agent: Agent) -> Sequence[Tool]:
        offered = {name: profile for name, profile in agent.env.profiles().items() if profile.subagent}
        if not offered or _depth(agent) >= MAX_DEPTH:
            return ()
        listed = "".join(f"\n- {name}: {one_line(each.description, 500)}" for name, each in offered.items())
        properties = {
            "profile": {"type": "string", "enum": list(offered)},
            "prompt": {"type": "string", "description": "The whole task, with all that it needs to know."},
        }
        spec = pb.ToolSpec(
            name="subagent",
            description="Hands a task to another agent, which sees nothing of this conversation, and "
            f"returns its answer. The profiles:{listed}",
            input_schema=to_json({"type": "object", "properties": properties, "required": list(properties)}),
            prompt_snippet="Hand a self-contained task to another agent",
        )
        # Each of the sub-agent's own calls is approved as if its parent had made it.
        return [Tool(spec=spec, run=partial(self._call, agent), approval="always")]

    async def run(
        self, parent: Agent, profile: pb.Profile, prompt: str, by: str = ""
    ) -> tuple[RunResult, str]:
        """Gives the result and the id of the sub-agent's session. `by` names the extension that pays."""
        if not prompt.strip():
            raise UsageError("A sub-agent needs a prompt.")
        if _depth(parent) >= MAX_DEPTH:
            raise Refused(f"Sub-agents nest {MAX_DEPTH} deep at most. Does one start another without end?")
        if self._running >= MAX_RUNNING:
            raise Refused(f"{MAX_RUNNING} sub-agents are already running. Wait for one to end.")
        self._running += 1
        try:
            return await self._run(parent, profile, prompt, by)
        finally:
            self._running -= 1

    async def _run(self, parent: Agent, profile: pb.Profile, prompt: str, by: str) -> tuple[RunResult, str]:
        def check(outcome: Outcome[pb.SubagentStartEvent]) -> None:
            changed = outcome.event.profile
            check_settings(changed.settings)
            if changed.model not in ("", profile.model):
                self._env.check_model(changed.model)
            if not outcome.event.prompt.strip():
                raise ValueError("a sub-agent needs a prompt")

        outcome = await parent.emit(pb.SubagentStartEvent(profile=profile, prompt=prompt), check=check)
        if outcome.blocked_by:
            raise Blocked("sub-agent", outcome)
        # Every version binds, so that no hook can undo the limits of the profile or of an earlier hook.
        changes = [each.subagent_start for _, each in outcome.changes]
        profiles = [profile, *(each.profile for each in changes if each.HasField("profile"))]
        profiles[-1].model = next((each.model for each in reversed(profiles) if each.model), "")
        name = one_line(profile.name, 64) or "subagent"
        session = self._agents.store.create(name=name, parent_id=parent.session.id, subagent=True)
        child = self._agents.add(
            Agent(self._env, session, parent, profiles, self._budget.models_for(parent, by))
        )
        try:
            await self._sessions.announce(session)
            message = pb.Message(role=pb.ROLE_USER, content=[text_block(outcome.event.prompt)], extension=by)
            child.enqueue(Prompt(message, cause=current_cause()))
            await child.wait_idle()
        finally:
            self._agents.close(child)
            note = pb.Note(text=f"The sub-agent {name} ran in session {session.id}.")
            parent.record(pb.Entry(note=note, usage=usage.spent(session), extension=by))
        result = child.last_result or RunResult(pb.STOP_REASON_ABORTED)
        ended = await parent.emit(pb.SubagentEndEvent(profile=name, session_id=session.id, text=result.text))
        return replace(result, text=ended.event.text, usage=usage.spent(session)), session.id

    async def _call(self, agent: Agent, call: Call) -> pb.ToolResult:
        # An extension that calls this tool, or prompts the run that does, pays as if it had asked directly.
        by = next(reversed(current_cause().extensions), "")
        profile = agent.setup.profile_named(call.input["profile"])
        ended, session_id = await self.run(agent, profile, call.input["prompt"], by)
        if ended.stop_reason == pb.STOP_REASON_STOP:
            result = text_result(ended.text or "The sub-agent gave no answer.")
        else:
            why = ended.error or "It was interrupted, or reached a limit."
            result = text_result(f"The sub-agent did not finish. {why}\n{ended.text}".strip(), is_error=True)
        result.details.CopyFrom(to_json({"session_id": session_id}))
        return result


def _depth(agent: Agent) -> int:
    return 1 + _depth(agent.parent) if agent.parent else 0

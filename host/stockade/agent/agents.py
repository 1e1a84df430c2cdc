"""The agents of one workbench, and which of them leads."""

from stockade.agent.agent import Agent
from stockade.agent.environment import Environment
from stockade.base.events import Notice
from stockade.sessions.session import Session
from stockade.sessions.store import SessionStore
from stockade_protocol import pb


class Agents:
    """Keeps one agent for each open session. The lead is the one whose session the user is in."""

    def __init__(self, env: Environment, store: SessionStore, first: Session) -> None:
        self._env, self.store = env, store
        env.lead = Agent(env, first)
        self.resumed = bool(first.entries)  # read before any hook can add one
        # Keyed by the session's id, so that no two agents ever write to one session.
        self.open = {first.id: self.lead}
        # Sessions that were created to lead. Those that stay empty are deleted at the end.
        self.made: list[str] = []

    @property
    def lead(self) -> Agent:
        assert self._env.lead
        return self._env.lead

    def make_lead(self, agent: Agent) -> None:
        """Closes the old lead. What the user typed meanwhile moves to the new one, to run on `wake`."""
        for prompt in self.lead.queue:
            if prompt.message and not prompt.message.extension and prompt.starts_a_run:
                self.lead.queue.move_to(agent.queue, prompt)
        self.close(self.lead)
        self._env.lead = agent

    def add(self, agent: Agent) -> Agent:
        self.open[agent.session.id] = agent
        if agent.parent:
            agent.parent.children.append(agent)
        return agent

    def close(self, agent: Agent) -> None:
        agent.interrupt()
        agent.renew_handle()
        agent.session.release()
        self.open.pop(agent.session.id, None)
        if agent.parent and agent in agent.parent.children:
            agent.parent.children.remove(agent)

    def release_all(self) -> None:
        for agent in self.open.values():
            agent.session.release()

    def get(self, session_id: str) -> Agent:
        if session_id not in self.open:
            self.open[session_id] = Agent(self._env, self.store.open(session_id))
        return self.open[session_id]

    async def start(self) -> None:
        await self.lead.emit(pb.SessionStartEvent(reason="resume" if self.resumed else "startup"))
        self.restore_queue()

    def restore_queue(self) -> None:
        if count := self.lead.queue.restore():
            waiting = "A message was" if count == 1 else f"{count} messages were"
            text = f"{waiting} still waiting when this session was closed, and will go with your next prompt."
            self.lead.publish(Notice(text))

    async def stop(self) -> None:
        for agent in list(self.open.values()):
            agent.queue.close()
            agent.interrupt()
        for agent in list(self.open.values()):
            await agent.wait_idle()
        await self.lead.emit(pb.SessionShutdownEvent(reason="quit"))
        for session_id in self.made:
            self.store.forget_if_unused(session_id)

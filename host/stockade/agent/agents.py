"""The agents of one host, and which of them is in front of the user."""

from stockade.agent.agent import Agent
from stockade.agent.environment import Environment
from stockade.sessions.session import Session
from stockade.sessions.store import SessionStore
from stockade_protocol import pb


class Agents:
    def __init__(self, env: Environment, store: SessionStore, first: Session) -> None:
        self._env, self._store = env, store
        env.foreground = Agent(env, first)
        self.resumed = bool(first.entries)  # read before any hook can add one
        # One agent to a session, by its id, so that there is one view of each.
        self.open = {first.id: self.current}
        # The sessions that were made to be the current one, and are not kept if nothing is put in them.
        self.made: list[str] = []

    @property
    def current(self) -> Agent:
        assert self._env.foreground
        return self._env.foreground

    def bring_forward(self, agent: Agent) -> None:
        """Closes the one that was in front. What the user typed meanwhile waits here until `wake`."""
        for prompt in list(self.current.queue):
            if prompt.message and not prompt.message.extension and prompt.delivery != pb.DELIVERY_NEXT_TURN:
                self.current.queue.remove(prompt)
                agent.queue.append(prompt)
        self.close(self.current)
        self._env.foreground = agent

    def add(self, agent: Agent) -> Agent:
        self.open[agent.session.id] = agent
        if agent.parent:
            agent.parent.children.append(agent)
        return agent

    def close(self, agent: Agent) -> None:
        agent.interrupt()
        agent.renew_handle()
        self.open.pop(agent.session.id, None)
        if agent.parent and agent in agent.parent.children:
            agent.parent.children.remove(agent)

    def get(self, session_id: str) -> Agent:
        if session_id not in self.open:
            self.open[session_id] = Agent(self._env, self._store.open(session_id))
        return self.open[session_id]

    async def start(self) -> None:
        await self.current.emit(pb.SessionStartEvent(reason="resume" if self.resumed else "startup"))

    async def stop(self) -> None:
        for agent in list(self.open.values()):
            agent.interrupt()
        for agent in list(self.open.values()):
            await agent.wait_idle()
        await self.current.emit(pb.SessionShutdownEvent(reason="quit"))
        for session_id in self.made:
            self._store.forget_if_unused(session_id)

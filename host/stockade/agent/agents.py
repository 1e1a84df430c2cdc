"""The agents of one host, and which of them is in front of the user."""

from stockade.agent.agent import Agent
from stockade.agent.environment import Environment
from stockade.sessions.session import Session
from stockade.sessions.store import SessionStore
from stockade_protocol import pb


class Agents:
    def __init__(self, env: Environment, store: SessionStore, first: Session) -> None:
        self._env, self._store = env, store
        self.current = Agent(env, first)
        # One agent to a session, by its id, so that there is one view of each.
        self.open = {first.id: self.current}

    def get(self, session_id: str) -> Agent:
        if session_id not in self.open:
            self.open[session_id] = Agent(self._env, self._store.open(session_id))
        return self.open[session_id]

    async def start(self, reason: str, previous_id: str = "") -> None:
        await self.current.emit(pb.SessionStartEvent(reason=reason, previous_session_id=previous_id))

    async def stop(self) -> None:
        for agent in list(self.open.values()):
            agent.interrupt()
        for agent in list(self.open.values()):
            await agent.wait_idle()
        await self.current.emit(pb.SessionShutdownEvent(reason="quit"))

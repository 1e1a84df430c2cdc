"""Turns what happens during a model call into events."""

from typing import TYPE_CHECKING, Any

from stockade.base.content import from_json, to_json
from stockade.base.events import Notice
from stockade.base.hooks import Outcome
from stockade.models import Watcher
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.agent.agent import Agent

_TRANSPORT = (pb.BeforeProviderHeadersEvent, pb.BeforeProviderRequestEvent, pb.AfterProviderResponseEvent)


class EventWatcher(Watcher):
    """Publishes a model call's progress as events, and runs the hooks on its request."""

    def __init__(self, agent: "Agent", shown: bool = True) -> None:
        """A reply that is not `shown` is no part of the conversation, such as a summary."""
        self._agent, self._shown = agent, shown
        self.wants_transport = any(map(agent.env.hooks.listens, _TRANSPORT))
        self.wants_payload = agent.env.hooks.listens(pb.BeforeProviderRequestEvent)

    def delta(self, delta: pb.Delta) -> None:
        if self._shown:
            self._agent.publish(pb.MessageUpdateEvent(delta=delta))

    def retrying(self, attempt: int, seconds: float, reason: str) -> None:
        self._agent.publish(pb.ModelRetryEvent(attempt=attempt, seconds=seconds, reason=reason))

    def notice(self, text: str) -> None:
        self._agent.publish(Notice(text, "warning"))

    async def headers(self, headers: dict[str, str]) -> dict[str, str]:
        outcome = await self._agent.emit(pb.BeforeProviderHeadersEvent(headers=headers))
        return {name: value for name, value in outcome.event.headers.items() if value}

    async def payload(self, payload: dict[str, Any]) -> dict[str, Any]:
        outcome = await self._agent.emit(
            pb.BeforeProviderRequestEvent(payload=to_json(payload)), check=_an_object
        )
        return dict(from_json(outcome.event.payload)) if outcome.changes else payload

    async def response(self, status: int, headers: dict[str, str]) -> None:
        await self._agent.emit(pb.AfterProviderResponseEvent(status=status, headers=headers))


def _an_object(outcome: Outcome[pb.BeforeProviderRequestEvent]) -> None:
    if not isinstance(from_json(outcome.event.payload), dict):
        raise ValueError("a payload must be a JSON object")

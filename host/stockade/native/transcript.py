"""Keeps what a native agent shows in the session, while it runs."""

from collections.abc import Callable

import anyio

from stockade.agent.agent import Agent
from stockade.base.content import text_block
from stockade.native.adapter import Adapter, Carried
from stockade.native.screen import AgentScreen
from stockade_protocol import pb

SCRAPED = "text read off its terminal, which may be partial or garbled"
_SAVE_SECONDS = 0.25


class StoredTranscript:
    """One message of the session, which is rewritten as output arrives so that a killed host keeps it."""

    def __init__(
        self, agent: Agent, adapter: Adapter, screen: AgentScreen, scrub: Callable[[str], str]
    ) -> None:
        self._agent, self._adapter, self._screen, self._scrub = agent, adapter, screen, scrub
        self._entry_id = ""
        self._changed = anyio.Event()

    def changed(self) -> None:
        self._changed.set()

    async def follow(self) -> None:
        while True:
            await self._changed.wait()
            self._changed = anyio.Event()
            self.save()
            await anyio.sleep(_SAVE_SECONDS)

    def save(self, better: Carried | None = None) -> None:
        """Stores the screen's text, or the adapter's own account if it has one."""
        carried = better or Carried(self._screen.transcript(), SCRAPED)
        text = f"What {self._adapter.name} did. Fidelity: {carried.fidelity}.\n\n{self._scrub(carried.text)}"
        if self._entry_id:
            self._agent.session.rewrite(self._entry_id, text_block(text))
        else:
            message = pb.Message(
                role=pb.ROLE_USER, content=[text_block(text)], extension=self._adapter.extension
            )
            self._entry_id = self._agent.record(pb.Entry(message=message)).id

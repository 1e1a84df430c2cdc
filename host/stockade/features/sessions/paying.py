"""Counts the model calls that an extension causes against its budget."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from stockade.agent.agent import Agent
from stockade.features.budget import Budget
from stockade.models import Model, Request, Watcher
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.host import Host


@dataclass(frozen=True)
class _Budgeted:
    host: "Host"
    extension: str

    async def generate(self, request: Request, reply: pb.Message, watcher: Watcher) -> None:
        await self.host.feature(Budget).generate(self.extension, request, reply, watcher)

    async def info(self, model: str) -> pb.ModelInfo:
        return await self.host.env.models.info(model)


def models_for(host: "Host", agent: Agent, extension: str) -> Model:
    """With no extension, whoever pays for the agent pays for this too."""
    return _Budgeted(host, extension) if extension else agent.models

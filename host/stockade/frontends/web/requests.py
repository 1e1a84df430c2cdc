"""What the page can ask of a running host."""

from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

import anyio
from pydantic import ConfigDict, validate_call

from stockade.agent.agent import Agent
from stockade.content import text_of
from stockade.errors import StockadeError, UsageError
from stockade.features.commands import Commands
from stockade.features.context_files import ContextFiles
from stockade.features.sessions import Sessions
from stockade.frontends import json_shapes as shapes
from stockade.frontends.json_shapes import Record
from stockade.frontends.web import state
from stockade.host import Host
from stockade.policy import audit, grants
from stockade.policy.capabilities import Grants
from stockade_protocol import pb

_AUDIT_RECORDS = 500
Handler = Callable[..., Awaitable[Any]]
H = TypeVar("H", bound=Handler)


def request(method: H) -> H:
    """The page may call this method, by its name. Its parameters are the request's fields."""
    checked = validate_call(config=ConfigDict(strict=True))(method)
    vars(checked)["is_request"] = True
    return checked


def handlers(*owners: object) -> dict[str, Handler]:
    return {
        name: getattr(owner, name)
        for owner in owners
        for name, member in vars(type(owner)).items()
        if hasattr(member, "is_request")
    }


@dataclass
class Requests:
    _host: Host

    @request
    async def enter(self, text: str, images: list[str], steer: bool) -> None:
        delivery = pb.DELIVERY_STEER if steer else pb.DELIVERY_UNSPECIFIED
        attached = [shapes.image_from(each) for each in images]
        await self._host.feature(Commands).enter(self._host.agent, text, attached, delivery)

    @request
    async def complete(self, text: str) -> list[Record]:
        found = await self._host.feature(Commands).complete(self._host.agent, text)
        return [{"value": each.value, "description": each.description} for each in found]

    @request
    async def interrupt(self) -> list[str]:
        """Gives back the user's prompts that were waiting."""
        self._host.feature(Commands).interrupt()
        dropped = [each.message for each in self._host.agent.interrupt() if each.message]
        return [text_of(each.content) for each in dropped if not each.extension]

    @request
    async def withdraw(self, prompt: str) -> None:
        for each in [each for each in self._host.agent.queue if each.id == prompt]:
            self._host.agent.withdraw(each)

    @request
    async def open_session(self, session: str) -> None:
        """With no id, a new one."""
        sessions, agent = self._host.feature(Sessions), self._idle()
        await (sessions.switch(agent, session) if session else sessions.new(agent))

    @request
    async def fork(self, entry: str) -> None:
        await self._host.feature(Sessions).fork(self._idle(), entry)

    @request
    async def delete_session(self, session: str) -> None:
        await self._host.feature(Sessions).delete(session)

    @request
    async def add_file(self, path: str) -> None:
        await self._host.feature(ContextFiles).add(self._host.agent, [pb.ContextFile(path=path)])

    @request
    async def drop_file(self, path: str) -> None:
        await self._host.feature(ContextFiles).drop(self._host.agent, [path])

    @request
    async def extensions(self) -> list[Record]:
        return state.extensions(self._host)

    @request
    async def grant(self, extension: str, capability: str) -> None:
        """Asks first, so that the user sees the same words and warnings as anywhere else."""
        loaded, chosen = self._host.extensions.named(extension), Grants([capability])
        decision = grants.Decision(granted=loaded.grants, missing=chosen, undecided=chosen)
        question = grants.question(loaded.source, decision, False)
        choices = tuple(each for each in question.choices if each.id in ("run", "always", "no"))
        answer = await self._host.asker.ask(replace(question, choices=choices))
        if answer and answer.choice != "no":
            await self._host.loader.grant(extension, chosen, lasting=answer.choice == "always")

    @request
    async def revoke(self, extension: str, capability: str) -> None:
        await self._host.loader.revoke(extension, [capability])

    @request
    async def switch_extension(self, extension: str, to: Literal["restart", "disable", "enable"]) -> None:
        getattr(self._host.loader, to)(extension)

    @request
    async def audit(self) -> Record:
        return await anyio.to_thread.run_sync(_read_audit, self._host.paths.audit)

    def _idle(self) -> Agent:
        if not self._host.agent.idle:
            raise UsageError("The agent is working. Stop it, or wait for it to finish.")
        return self._host.agent


def _read_audit(path: Path) -> Record:
    records = deque(audit.read_records(path, lambda _place: None), maxlen=_AUDIT_RECORDS)
    try:
        return {"records": list(reversed(records)), "verified": audit.verify(path).records}
    except StockadeError as error:
        return {"records": list(reversed(records)), "problem": str(error)}

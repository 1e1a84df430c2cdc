"""What the page can ask of a running host."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal, TypeVar

from pydantic import ConfigDict, validate_call

from stockade.agent.agent import Agent
from stockade.base.content import text_of
from stockade.base.errors import UsageError
from stockade.frontends import json_shapes as shapes
from stockade.frontends.json_shapes import Record
from stockade.frontends.web.items import image_urls
from stockade.host import Workbench
from stockade_protocol import pb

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


class Requests:
    def __init__(self, workbench: Workbench) -> None:
        self._workbench, self._commands, self._sessions = (
            workbench,
            workbench.features.commands,
            workbench.features.sessions,
        )
        self.entering = 0  # prompts and commands that are under way
        self.returned: list[pb.Message] = []  # prompts that go back into the editor

    @request
    async def enter(self, text: str, images: list[str], steer: bool) -> None:
        delivery = pb.DELIVERY_STEER if steer else pb.DELIVERY_UNSPECIFIED
        attached = [shapes.image_from(each) for each in images]
        if not (self._workbench.agent.selection.model or text.startswith(("!", "/"))):
            raise UsageError("There is no model to send that to. Choose one below the prompt.")
        self.entering += 1
        try:
            await self._workbench.enter(text, attached, delivery)
        finally:
            self.entering -= 1

    @request
    async def choose(
        self, what: Literal["model", "mode", "profile", "thinking", "autonomy"], name: str
    ) -> None:
        await self._workbench.enter(f"/{what} {name}")

    @request
    async def complete(self, text: str) -> list[Record]:
        found = await self._commands.complete(self._workbench.agent, text)
        return list(
            {each.value: {"value": each.value, "description": each.description} for each in found}.values()
        )

    @request
    async def interrupt(self) -> None:
        self._workbench.interrupt()

    @request
    async def withdraw(self, prompt: str) -> None:
        for each in [each for each in self._workbench.agent.queue if each.id == prompt]:
            self._workbench.agent.queue.withdraw(each)

    @request
    async def take_returned(self) -> Record:
        taken, self.returned = self.returned, []
        text = "\n\n".join(text_of(each.content) for each in taken)
        return {"text": text, "images": [url for each in taken for url in image_urls(each.content)]}

    @request
    async def open_session(self, session: str) -> None:
        """With no id, a new one."""
        if not session:
            await self._sessions.new(self._idle())
        elif session != self._workbench.agent.session.id:
            await self._sessions.switch(self._idle(), session)

    @request
    async def rename(self, name: str) -> None:
        await self._sessions.update(self._workbench.agent, name)

    @request
    async def fork(self, entry: str) -> None:
        self._idle()
        self._workbench.agent.session.entry(entry)
        await self._workbench.enter(f"/fork {entry}")

    @request
    async def delete_session(self, session: str) -> None:
        await self._sessions.delete(session)

    @request
    async def tick(self, todo: int, completed: bool) -> None:
        feature, session = self._workbench.features.todos, self._workbench.agent.session.id
        todos = feature.of(session)
        if not 0 <= todo < len(todos):
            raise UsageError("That todo is gone.")
        todos[todo].completed = completed
        feature.replace(session, todos)

    @request
    async def add_file(self, path: str) -> None:
        await self._workbench.features.context_files.add(self._workbench.agent, [pb.ContextFile(path=path)])

    @request
    async def drop_file(self, path: str) -> None:
        await self._workbench.features.context_files.drop(self._workbench.agent, [path])

    def _idle(self) -> Agent:
        if not self._workbench.agent.idle:
            raise UsageError("The agent is working. Stop it, or wait for it to finish.")
        return self._workbench.agent

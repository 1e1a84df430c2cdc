"""The requests of the chat, and of the details beside it."""

from typing import Literal

from stockade.agent.prompts import Prompt
from stockade.base.content import text_of
from stockade.base.errors import UsageError
from stockade.base.text import inert
from stockade.frontends import json_shapes as shapes
from stockade.frontends.json_shapes import Record
from stockade.frontends.web.items import image_urls
from stockade.frontends.web.requests import request
from stockade.frontends.web.tabs import Returns, acting
from stockade.host import Workbench
from stockade_protocol import pb

_JOB_LINES = 200


class ChatRequests:
    def __init__(self, workbench: Workbench, returns: Returns) -> None:
        self._workbench, self._features, self._returns = workbench, workbench.features, returns
        self._entering = 0  # prompts and commands that are under way

    @property
    def busy(self) -> bool:
        return self._entering > 0 or not self._workbench.agent.idle

    @request
    async def enter(self, text: str, images: list[str], steer: bool) -> None:
        delivery = pb.DELIVERY_STEER if steer else pb.DELIVERY_UNSPECIFIED
        attached = [shapes.image_from(each) for each in images]
        if not (self._workbench.agent.selection.model or text.startswith(("!", "/"))):
            raise UsageError("There is no model to send that to. Set one up under Models.")
        self._entering += 1
        try:
            if isinstance(queued := await self._workbench.enter(text, attached, delivery), Prompt):
                self._returns.note_typed(queued)
        finally:
            self._entering -= 1

    @request
    async def choose(
        self, what: Literal["model", "mode", "profile", "thinking", "autonomy"], name: str
    ) -> None:
        await self._features.commands.run_built_in(self._workbench.agent, what, name)

    @request
    async def complete(self, text: str) -> list[Record]:
        found = await self._features.commands.complete(self._workbench.agent, text)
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
        taken = self._returns.take(acting.get())
        text = "\n\n".join(text_of(each.content) for each in taken)
        return {"text": text, "images": [url for each in taken for url in image_urls(each.content)]}

    @request
    async def rename(self, session: str, name: str) -> None:
        """It names the session, because a click on another one both ends the edit and leaves this one."""
        await self._features.sessions.update(self._workbench.agents.get(session), name)

    @request
    async def fork(self, entry: str) -> None:
        if not (agent := self._workbench.agent).idle:
            raise UsageError("The agent is working. Stop it, or wait for it to finish.")
        await self._features.commands.run_built_in(agent, "fork", agent.session.entry(entry).id)

    @request
    async def tick(self, todo: int, completed: bool) -> None:
        feature, session = self._features.todos, self._workbench.agent.session.id
        todos = feature.of(session)
        if not 0 <= todo < len(todos):
            raise UsageError("That todo is gone.")
        todos[todo].completed = completed
        feature.replace(session, todos)

    @request
    async def add_file(self, path: str) -> None:
        await self._features.context_files.add(self._workbench.agent, [pb.ContextFile(path=path)])

    @request
    async def drop_file(self, path: str) -> None:
        await self._features.context_files.drop(self._workbench.agent, [path])

    @request
    async def job_output(self, job: int) -> str:
        return inert(self._features.jobs.output(job, _JOB_LINES))

    @request
    async def stop_job(self, job: int) -> None:
        await self._features.jobs.stop(job)

    @request
    async def switch_port(self, port: int, to: Literal["open", "close"]) -> None:
        await self._features.commands.run_built_in(self._workbench.agent, "ports", f"{to} {port}")

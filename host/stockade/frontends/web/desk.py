"""One workbench as the page sees it. The state is all here, so a tab can come and go."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import anyio
from anyio.abc import TaskGroup

from stockade.agent.agent import Agent
from stockade.base.errors import StockadeError, UsageError
from stockade.base.events import Event, Notice, PromptReturned, RunResult
from stockade.base.text import one_line
from stockade.frontends.json_shapes import Record
from stockade.frontends.transcript import Transcript
from stockade.frontends.web import state
from stockade.frontends.web.asker import WebAsker
from stockade.frontends.web.assets import Assets
from stockade.frontends.web.changes import ChangeRequests
from stockade.frontends.web.chat import ChatRequests
from stockade.frontends.web.components import WebComponents
from stockade.frontends.web.extensions import ExtensionRequests
from stockade.frontends.web.items import PageItems
from stockade.frontends.web.models import ModelRequests
from stockade.frontends.web.requests import Handler, handlers
from stockade.frontends.web.tabs import Returns
from stockade.host import Workbench
from stockade_protocol import pb

# Some changes, such as a key that another stockade has stored, come with no event, and are looked for.
_LOOK_SECONDS = 1
_STREAMED = (pb.MessageUpdateEvent, pb.ToolExecutionUpdateEvent)
_STARTING: Record = {"session": None, "offers": [], "models": []}


@dataclass(frozen=True)
class DeskKit:
    """What all the desks of one server are given."""

    scrub: Callable[[str], str]
    assets: Assets
    returns: Returns
    # Takes the desk, and whether it was only streamed text that changed.
    changed: Callable[["WebDesk", bool], None]
    # Takes the desk, and the id of the session that a command has just made it leave.
    left: Callable[["WebDesk", str], None]


@dataclass(frozen=True)
class _Running:
    workbench: Workbench
    chat: ChatRequests
    models: ModelRequests
    components: WebComponents
    handlers: dict[str, Handler]
    tasks: TaskGroup


class WebDesk:
    """A workbench's conversation, questions and requests. It exists before the workbench, which may ask."""

    def __init__(self, kit: DeskKit, task: str = "") -> None:
        self._kit, self.task = kit, task
        self.asker = WebAsker(self.changed)
        self.started = anyio.Event()  # also set if the start failed
        self._transcript = Transcript()
        self._items = PageItems(self._transcript, kit.scrub)
        self._running: _Running | None = None
        self._sections: Record | None = None  # None once they may be stale
        self._applied: list[str] = []
        self._awaited: str | None = None
        self._closed = False
        self._requests: set[anyio.CancelScope] = set()

    @property
    def workbench(self) -> Workbench | None:
        return self._running.workbench if self._running else None

    @property
    def agent(self) -> Agent | None:
        return self._running.workbench.agent if self._running else None

    @property
    def session_id(self) -> str:
        """The session that it shows, or is about to."""
        if self._awaited is not None:
            return self._awaited
        return self._running.workbench.agent.session.id if self._running else ""

    @property
    def busy(self) -> bool:
        return bool(self._running and self._running.chat.busy)

    @property
    def free(self) -> bool:
        """Whether nothing would be cut short if it went to another session, or closed."""
        if not (workbench := self.workbench) or self._awaited is not None or self.busy or self.asker.waiting:
            return False
        working = any(not each.idle for each in workbench.agents.open.values())
        return not working and not any(job.running for job in workbench.jobs)

    @contextmanager
    def awaiting(self, session_id: str) -> Iterator[None]:
        """Marks the desk as taken while it opens a session, so that nobody else opens that one too."""
        self._awaited = session_id
        try:
            yield
        finally:
            self._awaited = None
            self.changed()

    async def serve(self, workbench: Workbench) -> None:
        """Returns when the desk is closed, or an extension asks for the end."""
        chat, models = ChatRequests(workbench, self._kit.returns), ModelRequests(workbench)
        components = WebComponents(workbench, self._kit.assets, self.changed)
        others = ChangeRequests(workbench, self.task), ExtensionRequests(workbench)
        async with anyio.create_task_group() as tasks:
            known = handlers(chat, models, components, *others)
            self._running = _Running(workbench, chat, models, components, known, tasks)
            tasks.start_soon(self._keep_looking)
            tasks.start_soon(self._keep_learning, models)
            self.started.set()
            try:
                if not self._closed:
                    await workbench.features.lifetime.shutdown_requested.wait()
                    await workbench.agent.wait_idle()
            finally:
                self.close()

    def close(self) -> None:
        self._closed = True
        if running := self._running:
            self._running = None
            for scope in (running.tasks.cancel_scope, *self._requests):
                scope.cancel()

    async def perform(self, name: str, fields: Record) -> Any:
        """Gives None if the desk closes first, as it does when a task is merged from its own prompt."""
        if not self._running:
            raise StockadeError("stockade is still starting.")
        if name not in self._running.handlers:
            raise UsageError(f"There is no request named {one_line(name)}.")
        with anyio.CancelScope() as scope:
            self._requests.add(scope)
            try:
                return await self._running.handlers[name](**fields)
            finally:
                self._requests.remove(scope)
        return None

    def answer(self, key: str, choice: int | None, text: str | None) -> None:
        """Dismissing an approval also stops the run."""
        if self.asker.answer(key, choice, text).kind == "approval" and choice is None and self.workbench:
            self.workbench.interrupt()

    def state(self) -> tuple[list[Record], Record]:
        """Gives the stored items of the conversation, and all else that the page draws for this desk."""
        if running := self._running:
            workbench, models = running.workbench, running.models
            self._transcript.sync(workbench.agent.session)
            if self._sections is None:
                own = state.sections(workbench, self.task, self.busy, models.context_limit)
                self._sections = own | running.components.sections() | {"models": models.listed}
                self._applied = workbench.features.grant_offers.remedies_applied()
        items, passing = self._items.current(outdated=self._applied)
        return items, ((running and self._sections) or _STARTING) | passing | {"question": self.asker.first()}

    def listen(self, event: Event, session_id: str) -> None:
        if isinstance(event, Notice) and event.level == "debug":
            return
        own = True
        if running := self._running:
            lead = running.workbench.agent.session
            self._transcript.sync(lead)
            own = session_id in ("", lead.id)
            if isinstance(event, PromptReturned):
                self._kit.returns.add(session_id or lead.id, event.message)
            elif own and isinstance(event, pb.SessionStartEvent) and event.previous_session_id:
                if self._awaited is None:
                    self._kit.left(self, event.previous_session_id)
            elif own and isinstance(event, RunResult):
                running.tasks.start_soon(self._show_idle, running.workbench)
        if own or isinstance(event, Notice):
            self._transcript.take(event)
        self.changed(only_text=isinstance(event, _STREAMED))

    def changed(self, only_text: bool = False) -> None:
        if not only_text:
            self._sections = None
        self._kit.changed(self, only_text)

    async def _show_idle(self, workbench: Workbench) -> None:
        await workbench.agent.wait_idle()
        self.changed()

    async def _keep_looking(self) -> None:
        while True:
            self.changed()
            await anyio.sleep(_LOOK_SECONDS)

    async def _keep_learning(self, models: ModelRequests) -> None:
        """It is a task of its own, because a model's server may be slow to say what its limits are."""
        while True:
            if await models.learn():
                self.changed()
            await anyio.sleep(_LOOK_SECONDS)

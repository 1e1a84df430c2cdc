"""The desks of one server: the project's, one for each open task, and one for each session beside them."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import TaskGroup, TaskStatus

from stockade.agent.agent import Agent
from stockade.base.errors import Refused, StockadeError, UsageError, leaves
from stockade.base.events import Notice
from stockade.base.tasks import in_background
from stockade.boundary.secrets import Secrets
from stockade.features.tasks.task import Seat
from stockade.frontends.web.assets import Assets
from stockade.frontends.web.desk import DeskKit, WebDesk
from stockade.frontends.web.tabs import Returns, Tab, acting
from stockade.host import Workbench, open_beside

_MAX_BESIDE = 16
# A desk that no tab shows and in which nothing runs is closed once it has been found so twice in a row.
_SPARE_SECONDS = 30


class WebDesks:
    """Gives each tab the desk of the session that it wants, without stopping what runs at any other.

    It is the `TaskDisplay` of the project's tasks.
    """

    def __init__(self, secrets: Secrets, assets: Assets, tasks: TaskGroup) -> None:
        self.returns, self._tasks = Returns(), tasks
        self._kit = DeskKit(secrets.scrub, assets, self.returns, self._changed, self._left)
        self.tabs: list[Tab] = []
        self.revision = 0  # grows with each change that could alter the list of sessions
        self.main = WebDesk(self._kit)
        self.all = [self.main]

    @property
    def project(self) -> Workbench:
        if not (workbench := self.main.workbench):
            raise StockadeError("stockade is still starting.")
        return workbench

    def connect(self, session_id: str) -> Tab:
        """A tab that comes back after a reload names the session that it showed."""
        self.tabs.append(tab := Tab(self.leading(session_id) or self.main))
        if session_id and not tab.shows(session_id):
            self._tasks.start_soon(self._return_to, tab, session_id)
        return tab

    def disconnect(self, tab: Tab) -> None:
        tab.connected = False
        self.tabs.remove(tab)

    def leading(self, session_id: str) -> WebDesk | None:
        return next((each for each in self.all if session_id and each.session_id == session_id), None)

    def watched(self, desk: WebDesk, besides: Tab | None = None) -> bool:
        return any(each.desk is desk for each in self.tabs if each is not besides)

    async def open(self, tab: Tab, session_id: str) -> None:
        """Shows that session in the tab, or with no id a new one in the project's folder."""
        if desk := self.leading(session_id):
            return self._move(tab, desk)
        tasks = self.project.features.tasks
        if session_id:
            self.project.agents.store.info(session_id)
        if name := tasks.records.sessions().get(session_id):
            await tasks.enter(name, session=session_id)
            holder: WebDesk | None = self._of_task(name)
        else:
            holder = self.holder(session_id)
        if holder and holder.session_id == session_id:
            return self._move(tab, holder)
        if holder and (holder.busy or self.watched(holder, besides=tab)):
            raise UsageError(
                "That session shares its workbench with one that is in use. Open it when that is not."
            )
        spare = (each for each in (tab.desk, self.main) if each.free and not each.task)
        if desk := holder or next((each for each in spare if not self.watched(each, besides=tab)), None):
            await self.switch(desk, session_id)
            return self._move(tab, desk)
        await self._open_beside(tab, session_id)

    async def switch(self, desk: WebDesk, session_id: str) -> None:
        """Takes the desk to another session, or with no id to a new one."""
        workbench = desk.workbench
        assert workbench
        with desk.awaiting(session_id):
            if session_id:
                await workbench.features.sessions.switch(workbench.agent, session_id)
            else:
                await workbench.features.sessions.new(workbench.agent)

    def seat(self, name: str) -> Seat:
        self.all.append(desk := WebDesk(self._kit, task=name))
        return Seat(
            asker=desk.asker, listener=desk.listen, serve=desk.serve, vacate=lambda: self._remove(desk)
        )

    def show(self, name: str) -> None:
        """Takes the tab that asked to the task. Where an extension asked, it takes those of the project."""
        asking = [each for each in self.tabs if each is acting.get(None)]
        for tab in asking or [each for each in self.tabs if each.desk is self.main]:
            self._move(tab, self._of_task(name))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """The desks beside the project's last no longer than this block, since they use its workbench."""
        async with (
            anyio.create_task_group() as self._holding,
            in_background(anyio.create_task_group()) as timer,
        ):
            timer.start_soon(self._close_spares)
            yield
            for desk in self._beside():
                desk.close()

    async def _close_spares(self) -> None:
        """Each desk keeps a process for each extension, so an unused one must not stay."""
        spare: list[WebDesk] = []
        while True:
            await anyio.sleep(_SPARE_SECONDS)
            before, spare = spare, [each for each in self._beside() if each.free and not self.watched(each)]
            for desk in spare:
                if desk in before:
                    desk.close()

    def _beside(self) -> list[WebDesk]:
        return [each for each in self.all if each is not self.main and not each.task]

    def _of_task(self, name: str) -> WebDesk:
        return next((each for each in self.all if each.task == name), self.main)

    def holder(self, session_id: str) -> WebDesk | None:
        """The desk at which an extension is running this session. Where it is only held, it is let go."""
        for desk in self.all:
            if desk.workbench and (agent := desk.workbench.agents.open.get(session_id)):
                if not agent.idle or agent.parent:
                    return desk
                if agent is not desk.workbench.agent:
                    desk.workbench.agents.close(agent)
        return None

    async def _open_beside(self, tab: Tab, session_id: str) -> None:
        if len(self._beside()) >= _MAX_BESIDE:
            raise Refused(f"{_MAX_BESIDE + 1} sessions are in use, which is the limit. Let one finish first.")
        before, desk = tab.desk, WebDesk(self._kit)
        self.all.append(desk)
        with desk.awaiting(session_id):
            self._move(tab, desk)
            try:
                await self._holding.start(self._hold, desk, session_id, before.agent)
                await desk.started.wait()
            except StockadeError:
                self._move(tab, before if before in self.all else self.main)
                raise

    async def _hold(
        self, desk: WebDesk, session_id: str, like: Agent | None, task_status: TaskStatus[None]
    ) -> None:
        """Runs a desk beside the project's until it is closed. Its failure costs no other."""
        try:
            async with open_beside(
                self.project, session_id or None, like, desk.asker, desk.listen
            ) as workbench:
                task_status.started()
                await desk.serve(workbench)
        except Exception as failure:
            if not desk.started.is_set():
                raise
            logging.getLogger("stockade").debug("a workbench failed", exc_info=failure)
            self.main.listen(Notice(f"A session has stopped: {leaves(failure)[0]}", "error"), "")
        finally:
            self._remove(desk)

    async def _return_to(self, tab: Tab, session_id: str) -> None:
        with suppress(StockadeError):  # It has been deleted, and the tab stays where it is.
            await self.open(tab, session_id)

    def _left(self, desk: WebDesk, session_id: str) -> None:
        """A command such as /new in one tab must not take the other tabs along."""
        if (asking := acting.get(None)) and asking.desk is desk:
            for tab in (each for each in self.tabs if each.desk is desk and each is not asking):
                self._tasks.start_soon(self._return_to, tab, session_id)

    def _move(self, tab: Tab, desk: WebDesk) -> None:
        tab.desk = desk
        desk.changed()

    def _remove(self, desk: WebDesk) -> None:
        desk.close()
        self.all.remove(desk)
        for tab in self.tabs:
            if tab.desk is desk:
                tab.desk = self.main
        self.main.changed()

    def _changed(self, desk: WebDesk, only_text: bool) -> None:
        self.revision += not only_text
        for tab in self.tabs:
            if tab.desk is desk or not only_text:
                tab.wake()

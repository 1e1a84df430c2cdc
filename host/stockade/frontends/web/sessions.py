"""The list of sessions and tasks, and its requests."""

import re
from contextlib import suppress
from typing import Literal

import anyio

from stockade.base.errors import StockadeError, UsageError
from stockade.base.text import one_line
from stockade.frontends.json_shapes import Record
from stockade.frontends.web.desks import WebDesks
from stockade.frontends.web.requests import request
from stockade.frontends.web.tabs import acting
from stockade.sessions.store import titles


class SessionList:
    def __init__(self, desks: WebDesks) -> None:
        self._desks = desks
        self._rows: tuple[int, list[Record]] = -1, []

    def rows(self) -> list[Record]:
        """The latest first. A task with no session to its name has a row with no id."""
        if self._rows[0] != self._desks.revision and self._desks.main.workbench:
            self._rows = self._desks.revision, self._list()
        return self._rows[1]

    @request
    async def open_session(self, session: str) -> str:
        """With no id, a new one. Gives the id of the session that the tab then shows."""
        await self._desks.open(tab := acting.get(), session)
        return tab.desk.session_id

    @request
    async def open_task(self, name: str) -> None:
        """Makes the task if there is none of that name."""
        await self._desks.project.features.tasks.enter(name, like=acting.get().desk.agent, show=True)

    @request
    async def finish_task(
        self, name: str, ending: Literal["merge", "keep", "discard"], commit: str = ""
    ) -> str:
        """`commit` is the one that the page showed, and a merge takes no other."""
        finishing = self._desks.project.features.tasks.finishing
        if ending != "merge":
            return await (finishing.keep if ending == "keep" else finishing.discard)(name)
        if not commit:
            raise UsageError("Review the task before you merge it.")
        return await finishing.merge(name, commit)

    @request
    async def delete_session(self, session: str) -> None:
        """A session that is open is left first. One that is gone already needs nothing more."""
        desks = self._desks
        if desk := desks.leading(session):
            if desk.busy:
                raise UsageError("That session is working. Stop it first.")
            await desks.switch(desk, "")
        if any(each.id == session for each in desks.project.agents.store.all()):
            desks.holder(session)
            await ((desk and desk.workbench) or desks.project).features.sessions.delete(session)

    @request
    async def search_sessions(self, wanted: str) -> dict[str, str]:
        """For each session in which that was said, the words round it."""
        store, scrub = self._desks.project.agents.store, self._desks.project.env.secrets.scrub
        pattern, found = re.compile(r"\s+".join(map(re.escape, wanted.split())), re.IGNORECASE), {}
        for row in self.rows() if wanted.strip() else ():
            if text := store.search(row["id"], pattern, scrub):
                found[row["id"]] = one_line(text)
            await anyio.lowlevel.checkpoint()  # so that a long search holds up no run
        return found

    def _list(self) -> list[Record]:
        desks, project = self._desks, self._desks.project
        task_of, tasks = {}, []
        with suppress(StockadeError):  # A damaged record is reported to whoever opens or lists the tasks.
            task_of, tasks = project.features.tasks.records.sessions(), project.features.tasks.all()
        shown = {each.session_id for each in desks.all if each.task or not each.free or desks.watched(each)}
        stored = [each for each in project.agents.store.all() if not (each.subagent or each.archived)]
        names, states = titles(stored), self._states()
        rows: list[Record] = [
            {
                "id": each.id,
                "name": one_line(project.env.secrets.scrub(names[each.id]), 120),
                "created": each.created,
                "updated": each.updated,
                "task": task_of.get(each.id, ""),
                "state": states.get(each.id, ""),
            }
            for each in stored
            if names[each.id] or each.id in shown
        ]
        listed = {row["task"] for row in rows}
        blank = {"id": "", "name": "", "created": 0, "updated": 0}
        return [
            *(
                blank | {"task": each.name, "state": each.state if each.state == "needs an answer" else ""}
                for each in tasks
                if each.name not in listed
            ),
            *rows,
        ]

    def _states(self) -> dict[str, str]:
        states: dict[str, str] = {}
        for desk in self._desks.all:
            agents = desk.workbench.agents.open if desk.workbench else {}
            states |= {key: "working" for key, agent in agents.items() if not agent.idle}
            if desk.asker.waiting or desk.busy:
                states[desk.session_id] = "needs an answer" if desk.asker.waiting else "working"
        return states

"""Starts, lists and closes the tasks of one project."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import anyio

from stockade.agent.agent import Agent
from stockade.agent.environment import Command, Environment, Feature
from stockade.base.cause import Cause, caused_by
from stockade.base.errors import Refused, StockadeError, UsageError, leaves
from stockade.base.events import Event, Listener, Notice, RunResult
from stockade.base.questions import Answer, Asker, Question
from stockade.base.text import one_line, well_formed
from stockade.config.paths import Paths
from stockade.features.tasks import slash
from stockade.features.tasks.finishing import Finishing
from stockade.features.tasks.records import TaskRecord, TaskRecords
from stockade.features.tasks.task import (
    Bench,
    Opener,
    OpenTask,
    Seat,
    TaskDisplay,
    TaskOpening,
    TaskState,
    checkout_of,
)
from stockade_protocol import pb

_MAX_OPEN = 16


@dataclass(frozen=True)
class TaskSummary:
    """One line of the list of tasks."""

    name: str
    state: TaskState
    folder: Path
    session_id: str


class Tasks(Feature):
    """Runs a project's tasks, each in a working tree and on a workbench of its own.

    The project's workbench owns this object, and its tasks' workbenches share it.
    """

    project: Bench

    def __init__(self, env: Environment, paths: Paths) -> None:
        self._env = env
        self.records = TaskRecords(paths, env.workspace.root)
        self.open: dict[str, OpenTask] = {}
        self.beside: list[Bench] = []  # the other workbenches in the project's own folder
        self.finishing = Finishing(self)
        self.display: TaskDisplay | None = None
        # The task that a front end such as `-p` is itself running in, and which therefore cannot close.
        self.occupied = ""

    def connect(self, project: Bench, opener: Opener, listener: Listener) -> None:
        """The host calls this once the project's workbench exists. `listener` is its front end's."""
        self.project, self._opener, self._listener = project, opener, listener

    def commands(self) -> Sequence[Command]:
        return slash.commands(self)

    async def instructions(self, agent: Agent) -> str:
        if not (task := self.holding(agent)):
            return ""
        return (
            f"You are in the task {task.name}: a separate checkout of the user's project, without its "
            "ignored files, so dependencies may need installing. The user reviews and merges what you leave "
            "here, committed or not."
        )

    def all(self) -> list[TaskSummary]:
        records = {record.name: record for record in self.records.all()}
        return [
            TaskSummary(
                name,
                self.open[name].state if name in self.open else "kept",
                self.records.folder_of(name),
                "".join(records[name].sessions[-1:]) if name in records else "",
            )
            for name in dict.fromkeys([*self.open, *records])
        ]

    def holding(self, agent: Agent) -> OpenTask | None:
        """The task that this agent works in. It is None for an agent in the project's own folder."""
        return next((each for each in self.open.values() if each.bench and each.bench.env is agent.env), None)

    def leading(self, session_id: str) -> OpenTask | None:
        """The open task whose lead session this is."""
        running = self.open.values()
        return next(
            (each for each in running if each.bench and each.bench.agents.lead.session.id == session_id), None
        )

    def located(self, info: pb.SessionInfo) -> pb.SessionInfo:
        """A session's description, with the folder of its task if it leads one."""
        if not ((task := self.leading(info.id)) and task.bench):
            return info
        located = pb.SessionInfo(worktree=well_formed(str(task.bench.env.workspace.root)))
        located.MergeFrom(info)
        return located

    def at(self, folder: str) -> Bench:
        """The workbench of the project or the open task that has this folder."""
        benches = {str(self._env.workspace.root): self.project}
        benches |= {
            str(each.bench.env.workspace.root): each.bench for each in self.open.values() if each.bench
        }
        if folder not in benches:
            raise UsageError(f"{one_line(folder)} is the folder of neither the project nor an open task.")
        return benches[folder]

    async def enter(
        self,
        name: str,
        *,
        like: Agent | None = None,
        session: str | None = None,
        carry_changes: bool = False,
        seat: Seat | None = None,
        show: bool = False,
    ) -> Bench:
        """Gives the task's workbench, after making the task or opening it again if need be.

        A new session gets the model, thinking level and autonomy of `like`. With `carry_changes`, a new task
        starts with a copy of the project's uncommitted work. With `show` the display goes to the task at
        once, so that what the user types next is the task's.
        """
        like, record = like or self.project.agents.lead, self.records.find(name)
        if not (task := self.open.get(name)):
            if len(self.open) >= _MAX_OPEN:
                raise Refused(f"{_MAX_OPEN} tasks are open, which is the limit. Finish one first.")
            task = self.open[name] = OpenTask(name, seat or self._seat_for(name), record)
            self._env.tasks.start_soon(self._hold, task, like, session, carry_changes)
        if show and self.display:
            self.display.show(name)
        await task.started.wait()
        if not task.bench:
            raise task.error or StockadeError(f"The task {name} was closed.")
        return task.bench

    async def move(self, agent: Agent, carry_changes: bool) -> Bench:
        """Carries a session of the project on in a new task."""
        if task := self.holding(agent):
            assert task.bench
            return task.bench
        if agent.parent or not agent.idle:
            raise UsageError("Only a session that is idle, and no sub-agent's, can move to a worktree.")
        project = next((each for each in self.beside if each.env is agent.env), self.project)
        session = agent.session
        await checkout_of(project).head()  # refuses, before the session is left, if there can be no task
        # An extension asks for this, and its work is held to the lead session's autonomy wherever it runs.
        project.env.approvals.lower_autonomy(session.id, project.agents.lead.autonomy)
        if led := agent is project.agents.lead:
            await project.features.sessions.new(agent)
        else:
            project.agents.close(agent)
        name = self.records.sessions().get(session.id) or f"task-{session.id[:8]}"
        return await self.enter(name, like=agent, session=session.id, carry_changes=carry_changes, show=led)

    async def close(self, name: str) -> None:
        """Stops the task's run and workbench. Its files and sessions stay."""
        if task := self.open.get(name):
            task.closing.cancel()
            await task.closed.wait()

    async def close_all(self) -> None:
        async with anyio.create_task_group() as closing:
            for name in self.open:
                closing.start_soon(self.close, name)

    def tell(self, text: str) -> None:
        """Shows a notice in the project's own session."""
        self._env.events.publish(Notice(text))

    async def _hold(self, task: OpenTask, like: Agent, session: str | None, carry_changes: bool) -> None:
        """Runs the task from its start until it is closed. Its failure costs no other task."""
        claim = None
        try:
            claim = self.records.claim(task.name)
            with caused_by(Cause()):
                await self._run(task, like, session, carry_changes)
        except Exception as failure:
            logging.getLogger("stockade").debug("a task failed", exc_info=failure)
            error = leaves(failure)[0]
            task.error = error if isinstance(error, StockadeError) else StockadeError(repr(error))
            if task.started.is_set():
                self._env.notify(f"The task {task.name} has stopped, and its files are kept. {task.error}")
        finally:
            if claim:
                claim.release()
            del self.open[task.name]
            task.bench = None
            task.seat.vacate()
            task.started.set()
            task.closed.set()

    async def _run(self, task: OpenTask, like: Agent, session: str | None, carry_changes: bool) -> None:
        record = task.record = self.records.find(task.name) or await self._create(task.name, carry_changes)
        stored = {info.id for info in self.project.agents.store.all()}
        session = session or next((each for each in reversed(record.sessions) if each in stored), None)
        if not (workspace := self.records.folder_of(task.name) / record.subfolder).is_dir():
            raise UsageError(f"{workspace} is missing. Commit that folder first, and discard this task.")
        opening = TaskOpening(
            workspace=workspace,
            objects=checkout_of(self.project).repository.common / "objects",
            session=session,
            model=None if session else like.selection.model or None,
            autonomy=like.autonomy,
            seat=replace(task.seat, asker=task),
        )
        async with self._opener(opening) as bench:
            if not session:
                await bench.agents.lead.select(pb.Selection(thinking=like.selection.thinking))
            self._note_session(record, bench)
            with bench.env.events.listening(partial(self._follow, task, bench)), task.closing:
                task.bench = bench
                task.started.set()
                await task.seat.serve(bench)

    async def _create(self, name: str, carry_changes: bool) -> TaskRecord:
        project = checkout_of(self.project)
        subfolder = str(self._env.workspace.root.relative_to(project.top))
        base, carried = (
            await project.snapshot("Carried over") if carry_changes else (await project.head(), "")
        )
        record = TaskRecord(name, base, subfolder)
        folder = await anyio.to_thread.run_sync(self.records.make_folder, name)
        await project.clone_into(folder, name, record.branch, base, carried)
        self.records.save(record)
        return record

    def _follow(self, task: OpenTask, bench: Bench, event: Event, session_id: str) -> None:
        lead = bench.agents.lead
        if isinstance(event, pb.SessionStartEvent) and task.record:
            try:
                self._note_session(task.record, bench)
            except StockadeError as error:
                self._env.notify(str(error))
        elif isinstance(event, RunResult) and session_id == lead.session.id:
            if self.occupied or lead.queue.next() or event.stop_reason == pb.STOP_REASON_ABORTED:
                return
            ending = "failed" if event.error else "has finished"
            self.tell(f"The task {task.name} {ending}. /finish {task.name} shows what it changed.")

    def _note_session(self, record: TaskRecord, bench: Bench) -> None:
        latest = bench.agents.lead.session.id
        record.sessions = [*(each for each in record.sessions if each != latest), latest]
        self.records.save(record)

    def _seat_for(self, name: str) -> Seat:
        """Without a display, a task's events and questions join the project's, as a sub-agent's do."""
        if self.display:
            return self.display.seat(name)
        return Seat(asker=_NamingTask(self._env.asker), listener=self._listener)


@dataclass(frozen=True)
class _NamingTask:
    """An asker that says in each question which task it comes from."""

    asker: Asker

    @property
    def interactive(self) -> bool:
        return self.asker.interactive

    async def ask(self, question: Question) -> Answer | None:
        return await self.asker.ask(
            replace(question, notes=(f"In the task {question.task}.", *question.notes))
        )

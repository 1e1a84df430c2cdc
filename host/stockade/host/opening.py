"""Opens and closes a workbench."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import anyio

from stockade.base.cause import Cause, caused_by
from stockade.base.errors import StockadeError, leaves
from stockade.base.events import Event, EventStream, Listener, Notice
from stockade.base.lazy import lazy_module
from stockade.base.questions import Asker, Unattended
from stockade.base.text import well_formed
from stockade.boundary.secrets import Secrets
from stockade.config.paths import Paths
from stockade.extensions.extension import Extension
from stockade.extensions.loading import ProjectDeclined
from stockade.features.cache_expiry import sweep_cache
from stockade.host.groundwork import Groundwork, lay_groundwork
from stockade.host.options import Options
from stockade.host.shared import Host, open_host
from stockade.host.workbench import Workbench
from stockade.models.interface import Model
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.agent.agent import Agent
    from stockade.features.tasks import task as task_types
    from stockade.host import assembly, task_opening
else:
    task_types = lazy_module("stockade.features.tasks.task")
    task_opening = lazy_module("stockade.host.task_opening")
    assembly = lazy_module("stockade.host.assembly")


@asynccontextmanager
async def open_workbench(
    options: Options,
    *,
    asker: Asker | None = None,
    listener: Listener | None = None,
    paths: Paths | None = None,
    secrets: Secrets | None = None,
    model: Model | None = None,
    preload: bool = True,
    attach: Callable[[Workbench], None] = lambda workbench: None,
) -> AsyncIterator[Workbench]:
    """Opens a host with a single workbench, which is all that most front ends need."""
    listener, asker = listener or (lambda event, session_id: None), asker or Unattended()
    async with open_host(options, lambda text: listener(Notice(text, "warning"), ""), paths, secrets) as host:
        if options.worktree is None:
            opened = open_workbench_on(host, options, asker, listener, model, preload, attach)
        else:
            opened = _open_in_task(host, options, asker, listener, model, attach)
        async with opened as workbench:
            yield workbench


@asynccontextmanager
async def _open_in_task(
    host: Host,
    options: Options,
    asker: Asker,
    listener: Listener,
    model: Model | None,
    attach: Callable[[Workbench], None],
) -> AsyncIterator[Workbench]:
    """Gives the task's workbench. The project's is opened too, with no extensions, to run git there."""
    assert options.worktree is not None

    def pass_on_notices(event: Event, session_id: str) -> None:
        if isinstance(event, Notice):
            listener(event, "")

    bare = replace(options, only=(), flags=(), allow=(), session=None, continue_last=False)
    async with open_workbench_on(host, bare, asker, pass_on_notices, model, preload=False) as project:
        _connect_tasks(project, options, listener, model)
        project.features.tasks.occupied = options.worktree
        seat = task_types.Seat(asker=asker, listener=listener, attach=attach)
        workbench = await project.features.tasks.enter(options.worktree, session=options.session, seat=seat)
        assert isinstance(workbench, Workbench)
        yield workbench


@asynccontextmanager
async def open_beside(
    project: Workbench, session: str | None, like: "Agent | None", asker: Asker, listener: Listener
) -> AsyncIterator[Workbench]:
    """Opens another workbench in the project's own folder, so that a second session can run there at once.

    A new session follows on from `like` as one that /new makes does: same model, mode and limit on autonomy.
    """

    def attach(workbench: Workbench) -> None:
        workbench.env.approvals.join(project.env.approvals)

    options, tasks = task_opening.options_beside(project, session), project.features.tasks
    async with open_workbench_on(project.host, options, asker, listener, attach=attach) as workbench:
        if like and not session:
            workbench.agent.setup.adopt(like.setup.choices())
            workbench.env.approvals.lower_autonomy(workbench.agent.session.id, like.autonomy)
        tasks.beside.append(workbench)
        try:
            yield workbench
        finally:
            tasks.beside.remove(workbench)


def _connect_tasks(project: Workbench, options: Options, listener: Listener, model: Model | None) -> None:
    """Lets the project open a workbench for each of its tasks, on the same host."""

    def open_task(opening: "task_types.TaskOpening") -> AbstractAsyncContextManager[Workbench]:
        seat, own = opening.seat, task_opening.options_for(opening, project, options)
        return open_workbench_on(project.host, own, seat.asker, seat.listener, model, attach=seat.attach)

    project.features.tasks.connect(project, open_task, listener)


@asynccontextmanager
async def open_workbench_on(
    host: Host,
    options: Options,
    asker: Asker,
    listener: Listener,
    model: Model | None = None,
    preload: bool = True,
    attach: Callable[[Workbench], None] = lambda workbench: None,
) -> AsyncIterator[Workbench]:
    """Starts the extensions and the lead session. Leaving the block ends all that the workbench started.

    `model` stands in for every model. `preload` gets the model's client ready before it is first needed.
    `attach` is called before any extension's call is answered.
    """
    events = EventStream()

    async def build(options: Options) -> Workbench:
        ground = await lay_groundwork(host, options, asker, events, stack)
        await stack.enter_async_context(ground.loader.running(partial(_greet_again, ground)))
        # The import runs in a thread, so that the event loop is free to launch the extensions meanwhile.
        assemble = await anyio.to_thread.run_sync(lambda: assembly.assemble)
        workbench = await assemble(host, ground, stack, model)
        # Extensions stop first, so that their clean-up can still use the rest of the workbench.
        stack.push_async_callback(ground.loader.stop)
        if preload and model is None:
            workbench.models.preload(chosen := workbench.agent.selection.model)
            # Only -p is sure to make a request. Other front ends contact no provider until the user does.
            if options.front_end in ("print", "json"):
                workbench.env.tasks.start_soon(workbench.models.connect, chosen)
        if not options.task:
            _connect_tasks(workbench, options, listener, model)
        attach(workbench)
        ground.complete(workbench)
        await ground.loader.started()
        return workbench

    try:
        with events.listening(listener), events.listening(host.events.publish):
            async with AsyncExitStack() as stack:
                try:
                    workbench = await build(options)
                except ProjectDeclined as declined:
                    # The project's settings have shaped every part by now, so all are made again.
                    await stack.aclose()
                    workbench = await build(replace(options, trust_project=False))
                    workbench.env.notify(str(declined))
                await _start(workbench)
                try:
                    yield workbench
                except StockadeError:
                    await _stop(workbench)
                    raise
                await _stop(workbench)
    except BaseExceptionGroup as group:
        # Task groups wrap even a lone error, and callers expect the error itself.
        if len(errors := leaves(group)) > 1:
            raise
        raise errors[0] from errors[0].__cause__


async def _start(workbench: Workbench) -> None:
    agent, env, options = workbench.agent, workbench.env, workbench.options
    for feature in env.features:
        await feature.start()
    # A trial or a test harness shares the cache, but does not know which of its contents are in use.
    if options.only is None and options.front_end != "test":
        env.tasks.start_soon(sweep_cache, workbench.paths)
    await agent.emit(pb.ProjectStartEvent(workspace=well_formed(str(env.workspace.root))))
    if options.model and agent.session.selection.model not in ("", options.model):
        await agent.select(pb.Selection(model=options.model))
    await workbench.agents.start()
    if workbench.loader.flags_hold:
        env.approvals.check_flags(workbench.agent.all_tools())


async def _stop(workbench: Workbench) -> None:
    if not workbench.options.task:
        await workbench.features.tasks.close_all()
    await workbench.agents.stop()
    await workbench.agent.emit(pb.ProjectStopEvent(workspace=well_formed(str(workbench.env.workspace.root))))


def _greet_again(ground: Groundwork, extension: Extension) -> None:
    """Sends session_start to a restarted process, since that is the event on which it rebuilds its state."""
    if not (workbench := ground.workbench):
        return
    event, end = pb.SessionStartEvent(reason=extension.start_reason), extension.greeting()

    async def greet() -> None:
        try:
            # As the extension's own work, this is not held back.
            with caused_by(Cause((extension.name,))):
                await workbench.extensions.emit_to(extension, event, workbench.agent.handle)
        finally:
            end()

    workbench.env.tasks.start_soon(greet)

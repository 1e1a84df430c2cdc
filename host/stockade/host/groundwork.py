"""The first part of a workbench: all that is needed to launch its extensions, and no more.

Launching an extension takes about as long as importing the rest of the host, so the two run side by side.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import cast

import anyio
from google.protobuf.message import Message

from stockade.base.errors import UsageError
from stockade.base.events import EventStream, Notice
from stockade.base.lazy import lazy_module
from stockade.base.questions import Answer, Asker, Question
from stockade.base.settings import Settings
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.calls.link import Link
from stockade.boundary.calls.methods import ContextCall
from stockade.boundary.consent.trust import Trust
from stockade.boundary.files import Workspace
from stockade.boundary.files.git import remote_of
from stockade.boundary.launch.confinement import Confinement
from stockade.boundary.launch.launcher import Launcher
from stockade.boundary.network.ports import Ports
from stockade.config.paths import Paths
from stockade.config.untrusted import hidden_by_project
from stockade.extensions.controls import ExtensionControls
from stockade.extensions.extension import Extension
from stockade.extensions.loaded import Loaded
from stockade.extensions.loading import Loader
from stockade.host.options import Options
from stockade.host.shared import Host
from stockade.host.workbench import Workbench
from stockade.packages.scope import Scope
from stockade.policy.model_providers import default_model
from stockade.policy.project import hiding, tightened
from stockade.sessions.session import Session
from stockade.sessions.store import SessionStore

_gate = lazy_module("stockade.boundary.calls.gate")
_task_records = lazy_module("stockade.features.tasks.records")


@dataclass(kw_only=True)
class Groundwork:
    """A workbench's settings, workspace, first session and extensions, before it has an agent."""

    options: Options
    asker: Asker
    events: EventStream
    audit: AuditLog
    settings: Settings
    project: Scope | None
    launcher: Launcher
    workspace: Workspace
    origin: Path  # the project's folder, which in a task is not the workspace
    variables: Mapping[str, str]  # those that the settings pass to `bash`
    store: SessionStore
    session: Session
    forked_from: Session | None  # the session that was asked for, if it is open elsewhere
    extensions: Loaded = field(default_factory=Loaded)
    loader: Loader = field(init=False)
    controls: ExtensionControls = field(init=False)
    ports: Ports | None = None  # the servers that commands run
    workbench: Workbench | None = None
    _built: anyio.Event = field(default_factory=anyio.Event)

    def lead_id(self) -> str:
        """The id of the session that the user is in."""
        return (self.workbench.agent.session if self.workbench else self.session).id

    def complete(self, workbench: Workbench) -> None:
        """Lets the extensions' context calls, which wait until now, be answered."""
        self.workbench = workbench
        self._built.set()

    async def answer(self, extension: Extension, link: Link, call: ContextCall) -> Message | None:
        while not self.workbench:
            await self._built.wait()
        return await self.workbench.serve(extension, link, call)


async def lay_groundwork(
    host: Host, options: Options, asker: Asker, events: EventStream, stack: AsyncExitStack
) -> Groundwork:
    """Starts no extension yet. Closing `stack` releases the session."""

    def notify(text: str) -> None:
        events.publish(Notice(text, "warning"))

    def listen(extension: Extension, link: Link, socket: Path) -> AbstractAsyncContextManager[None]:
        answer = partial(ground.answer, extension, link)
        gate = _gate.CallGate(extension, link, answer, settings.limits, ground.audit, host.secrets)
        return cast(AbstractAsyncContextManager[None], _gate.serve(gate, socket))

    root = host.writable.resolve(options.workspace)
    origin = options.task.origin if options.task else root
    borrowed = [options.task.objects] if options.task and options.task.objects else []
    if origin.is_relative_to(host.paths.tasks):
        raise UsageError("This is a task's folder. Go to its project, and run `stockade --worktree NAME`.")
    audit = host.audit.for_workbench(origin, remote_of(origin), lambda: lead_id())
    lead_id: Callable[[], str] = str  # Trust is settled before there is a session.
    settings, project = await _settings(host, options, root, asker, audit, notify)
    workspace = Workspace(root, host.paths, settings, host.writable, host.secrets.remember, borrowed)
    stack.callback(workspace.surveyor.close)
    store = SessionStore(host.database, origin)
    wanted = _first_session(store, options, host.paths, origin, notify)
    session = store.claim_or_fork(wanted)
    stack.callback(session.release)
    if not options.session:
        stack.callback(store.forget_if_unused, session.id)
    ground = Groundwork(
        options=options,
        asker=_NamingSession(asker, lambda: ground.lead_id()),
        events=events,
        audit=audit,
        settings=settings,
        project=project,
        # The copy shares the host's probes of the runners, and obeys this project's settings.
        launcher=replace(host.launcher, settings=settings),
        workspace=workspace,
        origin=origin,
        variables=host.secrets.environment(settings.sandbox.env),
        store=store,
        session=session,
        forked_from=None if session is wanted else wanted,
    )
    lead_id = ground.lead_id
    ground.loader = Loader(
        ground.extensions,
        paths=host.paths,
        confinement=Confinement(
            ground.launcher, workspace, host.secrets, audit, options.trial_variables, lambda: ground.ports
        ),
        database=host.database,
        events=events,
        front_end=options.front_end,
        asker=ground.asker,
        serve=listen,
        named=options.extensions,
        flags=options.grants,
        project=project,
        only=options.only,
        siblings=options.task.siblings if options.task else None,
    )
    ground.controls = ExtensionControls(ground.loader, host.paths, host.ceiling, ground.asker, audit)
    return ground


async def _settings(
    host: Host, options: Options, root: Path, asker: Asker, audit: AuditLog, notify: Callable[[str], None]
) -> tuple[Settings, Scope | None]:
    """Applies the user's settings, a trusted project's, the command line's, and last the team's ceiling."""
    settings = Scope.of_user(host.paths).settings
    if options.task:
        project = None if options.trust_project is False else options.task.project
    else:
        trusted = await Trust(root, host.paths).settle(
            options.trust_project, settings.default_project_trust, asker, audit, notify
        )
        project = Scope.of_project(trusted) if trusted else None
    if project:
        settings, ignored = tightened(settings, project.settings, default_model(host.secrets.get) or "")
        if ignored and not options.task:
            notify(f"A project can only tighten your settings, so these were ignored: {', '.join(ignored)}.")
    else:
        try:
            if hidden := hidden_by_project(root):
                settings = hiding(settings, hidden)
        except UsageError as error:
            notify(f"Any files that this project asks to hide are not hidden: {error}")
    settings = options.override(settings)
    if not options.task and (overruled := host.ceiling.overruled(settings)):
        notify(f"The team's policy overrules {', '.join(overruled)}. See `stockade policy explain`.")
    return host.ceiling.cap(settings), project


def _first_session(
    store: SessionStore, options: Options, paths: Paths, origin: Path, notify: Callable[[str], None]
) -> Session:
    if options.session and options.continue_last:
        raise UsageError("Give --continue or --session, not both.")
    # A task's session speaks of the files in that task, so it carries on only there.
    resumes = (options.session or options.continue_last) and not options.task
    in_tasks: dict[str, str] = _task_records.TaskRecords(paths, origin).sessions() if resumes else {}
    if task := in_tasks.get(options.session or ""):
        raise UsageError(f"That session is in the task {task}. Add --worktree {task}.")
    if options.session:
        return store.open(options.session)
    if options.continue_last:
        if latest := store.latest(besides=in_tasks):
            return latest
        notify("This workspace has no session to continue, so this is a new one.")
    return store.create()


@dataclass(frozen=True)
class _NamingSession:
    """An asker that gives the lead session's id to each question that names no session of its own."""

    asker: Asker
    lead_id: Callable[[], str]

    @property
    def interactive(self) -> bool:
        return self.asker.interactive

    async def ask(self, question: Question) -> Answer | None:
        return await self.asker.ask(replace(question, session_id=question.session_id or self.lead_id()))

"""Puts the parts together. Every front end starts here."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import anyio

from stockade import features
from stockade.agent.agent import Agent
from stockade.agent.agents import Agents
from stockade.agent.environment import Environment, Feature
from stockade.base.errors import StockadeError, UsageError, leaves
from stockade.base.events import EventStream, Listener, Notice
from stockade.base.questions import Asker, Unattended
from stockade.base.settings import Autonomy, RunnerName, Settings
from stockade.base.text import well_formed
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.audit.telemetry import exporting
from stockade.boundary.calls.gate import serve
from stockade.boundary.consent.approvals import Approvals
from stockade.boundary.consent.trust import Trust
from stockade.boundary.files import Workspace
from stockade.boundary.launch.launcher import Launcher
from stockade.boundary.network import bash_egress
from stockade.boundary.secrets import Secrets
from stockade.config.paths import Paths
from stockade.config.team import read_ceiling
from stockade.extensions.extension import Extension
from stockade.extensions.facilities import Facilities
from stockade.extensions.loaded import Loaded
from stockade.extensions.loading import Loader, ProjectDeclined
from stockade.models import Model, Models, default_model
from stockade.packages.scope import Scope
from stockade.packages.source import Source
from stockade.policy.capabilities import Grants
from stockade.policy.project import tightened
from stockade.sessions.database import Database
from stockade.sessions.session import Session
from stockade.sessions.store import SessionStore
from stockade.tools.builtin import builtin_tools
from stockade.tools.overflow import Overflow
from stockade_protocol import pb

F = TypeVar("F", bound=Feature)


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the command line can say. What is None comes from the settings."""

    workspace: Path = field(default_factory=Path.cwd)
    model: str | None = None
    extensions: Sequence[str] = ()
    grants: Sequence[str] = ()
    runner: RunnerName | None = None
    autonomy: Autonomy | None = None
    allow: Sequence[str] = ()
    accept_unprotected_workspace: bool = False
    continue_last: bool = False
    session: str | None = None
    flags: Sequence[str] = ()  # the words that the host does not know, which extensions may
    trust_project: bool | None = None  # for this run, whatever is remembered
    only: Sequence[tuple[Source, Grants]] | None = None  # in place of every extension that would load
    front_end: str = "library"


class Host:
    """Made by `open_host`."""

    env: Environment
    agents: Agents
    loader: Loader

    def __init__(self, options: Options, paths: Paths, secrets: Secrets, asker: Asker) -> None:
        self.options, self.paths, self.asker = options, paths, asker
        self.secrets = secrets
        self.events = EventStream()
        self.extensions = Loaded()
        self.shutdown_requested = anyio.Event()
        self.ceiling = read_ceiling()
        # The trusted snapshot of the project's .stockade/, and its settings as written.
        self.project_folder: Path | None = None
        self.project_settings: dict[str, Any] = {}

    @property
    def agent(self) -> Agent:
        """The one in front of the user."""
        return self.agents.current

    def feature(self, kind: type[F]) -> F:
        return next(each for each in self.env.features if isinstance(each, kind))

    def resource_paths(self, kind: str) -> list[tuple[str, Path]]:
        """Where to look for skills, prompts and so on, with the extension that brings each, if one does."""
        return self.loader.resource_paths(kind)

    def notify(self, text: str) -> None:
        self.events.publish(Notice(text, "warning"))

    async def _settings(self, audit: AuditLog) -> tuple[Settings, Scope | None]:
        """The user's, then a trusted project's, then the command line's, all under the team's ceiling."""
        options, settings = self.options, Scope.of_user(self.paths).settings
        trusted = await Trust(options.workspace, self.paths).settle(
            options.trust_project, settings.default_project_trust, self.asker, audit, self.notify
        )
        project = Scope.of_project(trusted) if trusted else None
        if project:
            self.project_folder = project.copy
            self.project_settings = project.settings.model_dump(exclude_unset=True)
            settings, ignored = tightened(settings, project.settings, default_model(self.secrets.get) or "")
            if ignored:
                self.notify(
                    f"A project can only tighten your settings, so these were ignored: {', '.join(ignored)}."
                )
        settings = _with_options(settings, options)
        if overruled := self.ceiling.overruled(settings):
            self.notify(f"The team's policy overrules {', '.join(overruled)}. See `stockade policy explain`.")
        return self.ceiling.cap(settings), project

    async def _assemble(self, stack: AsyncExitStack, model: Model | None, preload: bool) -> None:
        options, paths, secrets, asker = self.options, self.paths, self.secrets, self.asker
        audit = AuditLog(paths.audit, secrets.scrub)
        await stack.enter_async_context(
            exporting(self.ceiling.layers, audit, self.events, secrets.scrub, self.notify)
        )
        settings, project = await self._settings(audit)
        approvals = Approvals(settings, options.allow, asker, paths)
        self.models = Models(settings, secrets.get)
        stack.push_async_callback(self.models.aclose)
        if preload and model is None:
            self.models.preload()
        workspace = Workspace(options.workspace, paths, settings)
        self.launcher = Launcher(settings, self.ceiling)
        self.database = stack.enter_context(closing(Database(paths.database)))
        self.sessions = SessionStore(self.database, workspace.root)
        session = self._first_session()
        if not options.session:
            stack.callback(self.sessions.forget_if_unused, session.id)

        egress = await stack.enter_async_context(
            bash_egress(settings, paths, asker, audit, store=secrets, forbidden=self.ceiling.forbids)
        )

        async def proxy() -> Path:
            return egress.socket

        overflow = Overflow(paths)
        tools = builtin_tools(
            workspace,
            settings=settings,
            paths=paths,
            launcher=self.launcher,
            asker=asker,
            proxy=proxy,
            env={**secrets.environment(settings.sandbox.env), **egress.env},
            notify=self.notify,
            overflow=overflow,
            secrets=secrets,
            proxy_files=egress.files,
            finish_command=egress.finish_command,
        )
        self.env = Environment(
            settings=settings,
            workspace=workspace,
            models=model or self.models,
            hooks=self.extensions,
            events=self.events,
            approvals=approvals,
            audit=audit,
            secrets=secrets,
            overflow=overflow,
            tools=await stack.enter_async_context(tools),
            tasks=await stack.enter_async_context(anyio.create_task_group()),
            default_model=settings.model or default_model(secrets.get) or "",
        )
        stack.callback(self.env.tasks.cancel_scope.cancel)
        self.agents = Agents(self.env, self.sessions, session)
        self.env.features += features.create_all(self)
        facilities = Facilities(
            paths=paths,
            settings=settings,
            workspace=workspace,
            launcher=self.launcher,
            secrets=secrets,
            audit=audit,
            database=self.database,
            events=self.events,
            front_end=options.front_end,
            has_ui=asker.interactive,
            serve=partial(serve, self),
        )
        self.loader = Loader(
            self.extensions, facilities, asker, options.extensions, options.grants, project, options.only
        )
        await stack.enter_async_context(self.loader.running(self._greet_again))

    async def _start(self) -> None:
        agent, root = self.agent, self.env.workspace.root
        for feature in self.env.features:
            await feature.start()
        await agent.emit(pb.ProjectStartEvent(workspace=well_formed(str(root))))
        if self.options.model and agent.session.selection.model not in ("", self.options.model):
            await agent.select(pb.Selection(model=self.options.model))
        await self.agents.start()
        self.env.approvals.check_flags(self.agent.all_tools())

    async def _stop(self) -> None:
        await self.agents.stop()
        await self.agent.emit(pb.ProjectStopEvent(workspace=well_formed(str(self.env.workspace.root))))

    def _greet_again(self, extension: Extension) -> None:
        """A new process knows nothing, and this is the event on which extensions rebuild their state."""
        event = pb.SessionStartEvent(reason=extension.start_reason)
        self.env.tasks.start_soon(self.extensions.emit_to, extension, event, self.agent.handle)

    def _first_session(self) -> Session:
        if self.options.session and self.options.continue_last:
            raise UsageError("Give --continue or --session, not both.")
        if self.options.session:
            return self.sessions.open(self.options.session)
        if self.options.continue_last:
            if latest := self.sessions.latest():
                return latest
            self.notify("This workspace has no session to continue, so this is a new one.")
        return self.sessions.create()


@asynccontextmanager
async def open_host(
    options: Options,
    *,
    asker: Asker | None = None,
    listener: Listener | None = None,
    paths: Paths | None = None,
    secrets: Secrets | None = None,
    model: Model | None = None,
    preload: bool = True,
) -> AsyncIterator[Host]:
    """Starts the extensions and the first session. Leaving the block ends all that the host started.

    `model` stands in for every model. `preload` loads the model library before it is first needed.
    """
    paths = paths or Paths.locate()
    secrets, asker = secrets or Secrets(paths), asker or Unattended()
    host = Host(options, paths, secrets, asker)

    async def assemble(host: Host, stack: AsyncExitStack) -> None:
        if listener:
            stack.enter_context(host.events.listening(listener))
        await host._assemble(stack, model, preload)

    try:
        async with AsyncExitStack() as stack:
            try:
                await assemble(host, stack)
            except ProjectDeclined as declined:
                # The project's settings have shaped every part by now, so all are made again.
                await stack.aclose()
                host = Host(replace(options, trust_project=False), paths, secrets, asker)
                await assemble(host, stack)
                host.notify(str(declined))
            await host._start()
            try:
                yield host
            except StockadeError:
                await host._stop()
                raise
            await host._stop()
    except BaseExceptionGroup as group:
        # Task groups wrap even a lone error.
        if len(errors := leaves(group)) > 1:
            raise
        raise errors[0] from errors[0].__cause__


def _with_options(settings: Settings, options: Options) -> Settings:
    approval = settings.approval.model_copy(update={"autonomy": options.autonomy} if options.autonomy else {})
    given: dict[str, Any] = {
        "model": options.model,
        "runner": options.runner,
        "accept_unprotected_workspace": options.accept_unprotected_workspace,
        "approval": approval,
    }
    return settings.model_copy(update={key: value for key, value in given.items() if value})

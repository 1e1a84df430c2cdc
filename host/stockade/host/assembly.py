"""Builds the parts of a workbench in order, and gives each what it needs."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import anyio

from stockade.agent.agents import Agents
from stockade.agent.environment import Environment
from stockade.base.errors import UsageError
from stockade.base.events import EventStream, Notice
from stockade.base.questions import Answer, Asker, Question
from stockade.base.settings import Settings
from stockade.boundary.calls.gate import CallGate, serve
from stockade.boundary.calls.link import Link
from stockade.boundary.consent.approvals import Approvals
from stockade.boundary.consent.grant_store import GrantStore
from stockade.boundary.consent.trust import Trust
from stockade.boundary.files import Workspace
from stockade.boundary.launch.confinement import Confinement
from stockade.boundary.launch.launcher import Launcher
from stockade.boundary.launch.shell import Shell
from stockade.boundary.network import bash_egress
from stockade.extensions.extension import Extension
from stockade.extensions.loaded import Loaded
from stockade.extensions.loading import Loader
from stockade.features.budget import Budget
from stockade.features.commands import Commands
from stockade.features.commands.builtin import selecting
from stockade.features.compaction import Compaction
from stockade.features.components import Components
from stockade.features.context_files import ContextFiles
from stockade.features.dialogs import Dialogs
from stockade.features.file_turns import FileTurns
from stockade.features.flags import ExtensionFlags
from stockade.features.git import Git
from stockade.features.grant_offers import GrantOffers
from stockade.features.lifetime import Lifetime
from stockade.features.memory import Memory
from stockade.features.providers.catalogue import Providers
from stockade.features.record import Features
from stockade.features.repo_map import RepoMap
from stockade.features.resources import Resources
from stockade.features.sessions import Sessions
from stockade.features.subagents import Subagents
from stockade.features.surfaces import Surfaces
from stockade.features.terminal import Terminal
from stockade.features.todos import Todos
from stockade.host.options import Options
from stockade.host.shared import Host
from stockade.host.workbench import Workbench
from stockade.models import Model
from stockade.models.builtin import Models
from stockade.packages.scope import Scope
from stockade.policy.model_providers import default_model
from stockade.policy.project import tightened
from stockade.sessions.session import Session
from stockade.sessions.store import SessionStore
from stockade.tools.builtin import builtin_tools
from stockade.tools.overflow import Overflow


async def assemble(
    host: Host,
    options: Options,
    asker: Asker,
    events: EventStream,
    stack: AsyncExitStack,
    model: Model | None,
    preload: bool,
) -> Workbench:
    """Starts no extension yet. Closing `stack` ends all that was opened."""
    paths, secrets, audit, ceiling = host.paths, host.secrets, host.audit, host.ceiling

    def notify(text: str) -> None:
        events.publish(Notice(text, "warning"))

    root = host.writable.resolve(options.workspace)
    settings, project = await _settings(host, options, root, asker, notify)
    # The copy shares the host's probes of the runners, and obeys this project's settings.
    launcher = replace(host.launcher, settings=settings)
    models = Models(settings, secrets.get, ceiling, host.connections)
    users_model = settings.model or default_model(secrets.get) or ""
    if preload and model is None:
        models.preload(users_model)
    workspace = Workspace(root, paths, settings, host.writable)
    store = SessionStore(host.database, workspace.root)
    wanted = _first_session(store, options, notify)
    session = store.claim_or_fork(wanted)
    if not options.session:
        stack.callback(store.forget_if_unused, session.id)
    asker = _NamingSession(asker, lambda: agents.lead.session.id)
    approvals = Approvals(settings, options.allow, asker, paths, ceiling)

    egress = await stack.enter_async_context(
        bash_egress(settings, paths, asker, audit, store=secrets, forbidden=ceiling.forbids)
    )
    variables = secrets.environment(settings.sandbox.env)
    shell = Shell(workspace, launcher, paths, env=variables, notify=notify, egress=egress)
    overflow, extensions = Overflow(paths), Loaded()
    tools = builtin_tools(
        workspace,
        shell,
        settings=settings,
        paths=paths,
        asker=asker,
        notify=notify,
        overflow=overflow,
        secrets=secrets,
    )
    env = Environment(
        settings=settings,
        workspace=workspace,
        models=model or models,
        hooks=extensions,
        events=events,
        asker=asker,
        approvals=approvals,
        audit=audit,
        secrets=secrets,
        overflow=overflow,
        tools=await stack.enter_async_context(tools),
        tasks=await stack.enter_async_context(anyio.create_task_group()),
        default_model=users_model,
    )
    stack.callback(env.tasks.cancel_scope.cancel)
    agents = Agents(env, store, session)
    stack.callback(agents.release_all)

    def listen(extension: Extension, link: Link, socket: Path) -> AbstractAsyncContextManager[None]:
        answer = partial(workbench.serve, extension, link)
        return serve(CallGate(extension, link, answer, settings.limits, audit, secrets), socket)

    loader = Loader(
        extensions,
        paths=paths,
        confinement=Confinement(launcher, workspace, secrets, audit),
        database=host.database,
        events=events,
        front_end=options.front_end,
        asker=asker,
        serve=listen,
        named=options.extensions,
        flags=options.grants,
        project=project,
        only=options.only,
    )
    features = _features(host, options, env, agents, extensions, loader, models, launcher, project)
    env.features, models.provided = features.in_order(), features.providers
    if session is not wanted:
        features.sessions.forked_from = wanted
    workbench = Workbench(
        host=host,
        options=options,
        launcher=launcher,
        shell=shell,
        env=env,
        features=features,
        agents=agents,
        extensions=extensions,
        loader=loader,
        models=models,
        database=host.database,
        paths=paths,
        ceiling=ceiling,
        project=project,
    )
    return workbench


def _features(
    host: Host,
    options: Options,
    env: Environment,
    agents: Agents,
    extensions: Loaded,
    loader: Loader,
    models: Models,
    launcher: Launcher,
    project: Scope | None,
) -> Features:
    paths, database, ceiling = host.paths, host.database, host.ceiling
    budget = Budget(env)
    resources = Resources(env, agents, extensions, loader, paths, project.copy if project else None)
    sessions = Sessions(env, agents, database, budget, first_is_new=not (options.session or agents.resumed))
    asks = env.asker.interactive and options.front_end in ("tui", "web")
    return Features(
        budget=budget,
        commands=Commands(env, extensions, resources, database, selecting(env, models, ceiling)),
        compaction=Compaction(budget),
        components=Components(extensions, agents, drawn=options.front_end == "web"),
        context_files=ContextFiles(env, extensions, database),
        dialogs=Dialogs(env.asker),
        file_turns=FileTurns(env),
        flags=ExtensionFlags(extensions, options.flags),
        git=Git(env, paths, launcher),
        grant_offers=GrantOffers(
            env, extensions, loader, GrantStore(paths), ceiling, offers=options.only is None, asks=asks
        ),
        lifetime=Lifetime(env, agents, resources),
        memory=Memory(env, agents, database, paths.cache),
        providers=Providers(env, extensions, database, ceiling),
        repo_map=RepoMap(),
        resources=resources,
        sessions=sessions,
        subagents=Subagents(env, agents, sessions, budget),
        surfaces=Surfaces(env),
        terminal=Terminal(env),
        todos=Todos(database),
    )


async def _settings(
    host: Host, options: Options, root: Path, asker: Asker, notify: Callable[[str], None]
) -> tuple[Settings, Scope | None]:
    """Applies the user's settings, a trusted project's, the command line's, and last the team's ceiling."""
    settings = Scope.of_user(host.paths).settings
    trusted = await Trust(root, host.paths).settle(
        options.trust_project, settings.default_project_trust, asker, host.audit, notify
    )
    if project := Scope.of_project(trusted) if trusted else None:
        settings, ignored = tightened(settings, project.settings, default_model(host.secrets.get) or "")
        if ignored:
            notify(f"A project can only tighten your settings, so these were ignored: {', '.join(ignored)}.")
    settings = options.override(settings)
    if overruled := host.ceiling.overruled(settings):
        notify(f"The team's policy overrules {', '.join(overruled)}. See `stockade policy explain`.")
    return host.ceiling.cap(settings), project


def _first_session(store: SessionStore, options: Options, notify: Callable[[str], None]) -> Session:
    if options.session and options.continue_last:
        raise UsageError("Give --continue or --session, not both.")
    if options.session:
        return store.open(options.session)
    if options.continue_last:
        if latest := store.latest():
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

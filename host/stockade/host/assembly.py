"""Builds the rest of a workbench on its groundwork, in order, and gives each part what it needs."""

from contextlib import AsyncExitStack, closing

import anyio

from stockade.agent.agents import Agents
from stockade.agent.environment import Environment
from stockade.base.events import Notice
from stockade.base.tasks import in_background
from stockade.boundary.consent.approvals import Approvals
from stockade.boundary.consent.grant_store import GrantStore
from stockade.boundary.launch.shell import Shell
from stockade.boundary.network import bash_egress
from stockade.boundary.network.ports import Ports
from stockade.boundary.oauth.tokens import SignIns
from stockade.features.accounts import Accounts
from stockade.features.attachments import Attachments
from stockade.features.budget import Budget
from stockade.features.code_mode import CodeMode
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
from stockade.features.jobs import Jobs
from stockade.features.lifetime import Lifetime
from stockade.features.login import Login
from stockade.features.manual import Manual
from stockade.features.memory import Memory
from stockade.features.model_menu import ModelMenu
from stockade.features.model_setup import ModelSetup
from stockade.features.providers.catalogue import Providers
from stockade.features.record import Features
from stockade.features.repo_map import RepoMap
from stockade.features.resources import Resources
from stockade.features.secret_files import SecretFiles
from stockade.features.sessions import Sessions
from stockade.features.subagents import Subagents
from stockade.features.surfaces import Surfaces
from stockade.features.tasks.running import Tasks
from stockade.features.terminal import Terminal
from stockade.features.todos import Todos
from stockade.features.tool_search import ToolSearch
from stockade.features.undo import Recorder, Undo
from stockade.host.groundwork import Groundwork
from stockade.host.shared import Host
from stockade.host.workbench import Workbench
from stockade.models import Model
from stockade.models.builtin import Models
from stockade.policy.model_providers import default_model
from stockade.tools.builtin import builtin_tools
from stockade.tools.overflow import Overflow


async def assemble(host: Host, ground: Groundwork, stack: AsyncExitStack, model: Model | None) -> Workbench:
    """Adds the models, tools, agents and features. Closing `stack` ends all that was opened."""
    paths, secrets, audit, ceiling = host.paths, host.secrets, ground.audit, host.ceiling
    options, settings, asker, events = ground.options, ground.settings, ground.asker, ground.events
    workspace, launcher, extensions = ground.workspace, ground.launcher, ground.extensions

    def notify(text: str) -> None:
        events.publish(Notice(text, "warning"))

    models = Models(settings, secrets.get, ceiling, host.connections, SignIns(paths, secrets))
    approvals = Approvals(settings, options.allow, asker, paths, ceiling, ground.origin)

    egress = await stack.enter_async_context(
        bash_egress(
            settings,
            paths,
            asker,
            audit,
            project=ground.origin,
            store=secrets,
            session=ground.lead_id,
            openings=workspace.openings,
            ceiling=ceiling,
            notify=lambda text: events.publish(Notice(text)),
        )
    )
    ground.ports = egress.ports
    shell = Shell(
        workspace,
        launcher,
        paths,
        env=ground.variables,
        notify=notify,
        asker=asker,
        audit=audit,
        egress=egress,
    )
    recorder = stack.enter_context(closing(Recorder(workspace, paths, secrets, audit, notify)))
    overflow = Overflow(paths, workspace.saved_output)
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
        origin=ground.origin,
        models=model or models,
        hooks=extensions,
        events=events,
        asker=asker,
        approvals=approvals,
        audit=audit,
        secrets=secrets,
        overflow=overflow,
        tools=await stack.enter_async_context(tools),
        # A bare task group raises the cancellation that it is given again. The stack then makes that error
        # its own context, and anyio follows the loop for ever.
        tasks=await stack.enter_async_context(in_background(anyio.create_task_group())),
        default_model=settings.model or default_model(secrets.get) or "",
    )
    stack.callback(env.tasks.cancel_scope.cancel)
    agents = Agents(env, ground.store, ground.session)
    stack.callback(agents.release_all)
    features = _features(host, ground, env, agents, models, shell, recorder, egress.ports)
    env.tools, extensions.around_call = (
        list(map(features.undo.recorded, env.tools)),
        features.undo.around_call,
    )
    env.features, models.provided = features.in_order(), features.providers
    features.sessions.forked_from = ground.forked_from
    return Workbench(
        host=host,
        options=options,
        launcher=launcher,
        shell=shell,
        env=env,
        features=features,
        agents=agents,
        extensions=extensions,
        loader=ground.loader,
        controls=ground.controls,
        models=models,
        database=host.database,
        paths=paths,
        ceiling=ceiling,
        project=ground.project,
    )


def _features(
    host: Host,
    ground: Groundwork,
    env: Environment,
    agents: Agents,
    models: Models,
    shell: Shell,
    recorder: Recorder,
    ports: Ports,
) -> Features:
    options, extensions, loader, project = ground.options, ground.extensions, ground.loader, ground.project
    paths, database, ceiling = host.paths, host.database, host.ceiling
    budget = Budget(env)
    resources = Resources(env, agents, extensions, loader, paths, project.copy if project else None)
    sessions = Sessions(env, agents, database, budget, first_is_new=not (options.session or agents.resumed))
    asks = env.asker.interactive and options.front_end in ("tui", "web")
    model_menu = ModelMenu(models, paths.state)
    built_in = [*selecting(env, model_menu, ceiling), SecretFiles(env, shell, paths, ceiling).command()]
    accounts = Accounts(
        paths=paths,
        workspace=env.workspace.root,
        secrets=env.secrets,
        settings=env.settings,
        ceiling=ceiling,
        audit=env.audit,
        connections=host.connections,
        asker=env.asker,
        say=lambda text: env.events.publish(Notice(text)),
    )
    login = Login(env, extensions, accounts)
    built_in += login.built_in()
    return Features(
        attachments=Attachments(),
        budget=budget,
        code_mode=CodeMode(env, ground.launcher, paths),
        commands=Commands(env, extensions, resources, database, built_in),
        compaction=Compaction(budget),
        components=Components(extensions, agents, drawn=options.front_end == "web"),
        context_files=ContextFiles(env, extensions, database),
        dialogs=Dialogs(env.asker, extensions),
        file_turns=FileTurns(env),
        flags=ExtensionFlags(extensions, options.flags),
        git=Git(env, shell, ground.launcher),
        grant_offers=GrantOffers(
            env,
            extensions,
            loader,
            ground.controls,
            GrantStore(paths),
            ceiling,
            offers=options.only is None,
            asks=asks,
        ),
        jobs=Jobs(shell, ports, env.secrets.scrub),
        lifetime=Lifetime(env, agents, resources),
        login=login,
        manual=Manual(env, loader, paths),
        memory=Memory(env, agents, database, paths.cache),
        model_menu=model_menu,
        model_setup=ModelSetup(env, models, paths, ceiling),
        providers=Providers(env, extensions, database, ceiling),
        repo_map=RepoMap(),
        resources=resources,
        sessions=sessions,
        subagents=Subagents(env, agents, sessions, budget),
        surfaces=Surfaces(env),
        tasks=options.task.tasks if options.task else Tasks(env, paths),
        terminal=Terminal(env),
        todos=Todos(database),
        tool_search=ToolSearch(),
        undo=Undo(env, agents, sessions, shell, recorder),
    )

"""What all the workbenches of one host have in common."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing
from dataclasses import dataclass

from stockade.base.events import EventStream
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.audit.telemetry import exporting
from stockade.boundary.files.exposure import WritableFolders
from stockade.boundary.launch.launcher import Launcher
from stockade.boundary.secrets import Secrets
from stockade.config.paths import Paths
from stockade.config.team import read_ceiling
from stockade.host.options import Options
from stockade.models import Connections
from stockade.packages.scope import Scope
from stockade.policy.ceiling import Ceiling
from stockade.sessions.database import Database


@dataclass(frozen=True, kw_only=True)
class Host:
    """One running stockade. It holds what must be the same for every workbench, or is costly to have twice.

    The team's policy is read once, into `ceiling`, so editing the file changes nothing until the next start.
    """

    paths: Paths
    ceiling: Ceiling
    secrets: Secrets
    audit: AuditLog
    database: Database
    launcher: Launcher
    connections: Connections
    # Shared, so that no workbench follows a link that another one's sandbox planted.
    writable: WritableFolders
    # The events of every workbench, for telemetry.
    events: EventStream


@asynccontextmanager
async def open_host(
    options: Options,
    warn: Callable[[str], None],
    paths: Paths | None = None,
    secrets: Secrets | None = None,
) -> AsyncIterator[Host]:
    """Opens a host with no workbench yet. `warn` is given the problems that belong to no workbench."""
    paths, ceiling, events = paths or Paths.locate(), read_ceiling(), EventStream()
    secrets = secrets or Secrets(paths)
    audit, settings = AuditLog(paths.audit, secrets.scrub), options.override(Scope.of_user(paths).settings)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(exporting(ceiling.layers, audit, events, secrets.scrub, warn))
        connections = Connections(settings.network, ceiling.check_endpoint)
        yield Host(
            paths=paths,
            ceiling=ceiling,
            secrets=secrets,
            audit=audit,
            database=stack.enter_context(closing(Database(paths.database))),
            launcher=Launcher(settings, ceiling),
            connections=await stack.enter_async_context(aclosing(connections)),
            writable=WritableFolders(paths),
            events=events,
        )

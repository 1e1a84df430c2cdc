"""What the host lends to the running of extensions."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from stockade.config.paths import Paths
from stockade.config.settings import Settings
from stockade.events import EventStream
from stockade.policy.audit import AuditLog
from stockade.runners import Runners
from stockade.secrets import Secrets
from stockade.sessions.database import Database
from stockade.workspace import Workspace

if TYPE_CHECKING:
    from stockade.extensions.extension import Extension
    from stockade.extensions.link import Link


@dataclass(frozen=True, kw_only=True)
class Facilities:
    paths: Paths
    settings: Settings
    workspace: Workspace
    runners: Runners
    secrets: Secrets
    audit: AuditLog
    database: Database
    events: EventStream
    front_end: str
    has_ui: bool
    # Listens on a socket for one process of one extension.
    serve: Callable[["Extension", "Link", Path], AbstractAsyncContextManager[None]]

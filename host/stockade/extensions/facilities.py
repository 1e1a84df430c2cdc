"""What the host lends to the running of extensions."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from stockade.base.events import EventStream
from stockade.base.settings import Settings
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.files import Workspace
from stockade.boundary.launch.launcher import Launcher
from stockade.boundary.secrets import Secrets
from stockade.config.paths import Paths
from stockade.sessions.database import Database

if TYPE_CHECKING:
    from stockade.boundary.calls.link import Link
    from stockade.extensions.extension import Extension


@dataclass(frozen=True, kw_only=True)
class Facilities:
    paths: Paths
    settings: Settings
    workspace: Workspace
    launcher: Launcher
    secrets: Secrets
    audit: AuditLog
    database: Database
    events: EventStream
    front_end: str
    has_ui: bool
    # Listens on a socket for one process of one extension.
    serve: Callable[["Extension", "Link", Path], AbstractAsyncContextManager[None]]

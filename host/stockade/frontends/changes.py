"""`stockade diff`, `undo` and `redo`. They start no sandbox, and leave the conversation alone."""

import sys
from collections.abc import Callable
from contextlib import closing
from typing import TypeVar

import anyio

from stockade.base.errors import StockadeError
from stockade.base.text import inert, well_formed
from stockade.boundary.files import Workspace
from stockade.features.tasks.records import TaskRecords
from stockade.features.undo import Recorder
from stockade.features.undo.history import ChangeHistory, Restored
from stockade.host import Options, open_host
from stockade.sessions.store import SessionStore

T = TypeVar("T")


def diff(session_id: str | None, number: int | None) -> None:
    text = "".join(anyio.run(_with_history, session_id, "", lambda history: history.diff(number)).values())
    if not text:
        _warn("No file has been changed.")
    elif sys.stdout.isatty():
        print(inert(well_formed(text)), end="")
    else:
        # The bytes stay as they are in the files, so that the diff can be applied.
        sys.stdout.buffer.write(text.encode(errors="surrogateescape"))


def undo(session_id: str | None) -> None:
    done = anyio.run(_with_history, session_id, "undo", ChangeHistory.undo)
    print(inert(f"{done.report}\n`stockade redo` brings it back."))


def redo(session_id: str | None) -> None:
    print(inert(anyio.run(_with_history, session_id, "redo", ChangeHistory.redo).report))


async def _with_history(session_id: str | None, action: str, work: Callable[[ChangeHistory], T]) -> T:
    """`action` names the work in the audit log, and is empty for work that changes nothing."""
    options = Options()
    async with open_host(options, _warn) as host:
        root, settings = host.writable.resolve(options.workspace), host.launcher.settings
        store, tasks = SessionStore(host.database, root), TaskRecords(host.paths, root)
        in_tasks = tasks.sessions()
        if task := in_tasks.get(session_id or ""):
            root = tasks.folder_of(task) / tasks.get(task).subfolder
        workspace = Workspace(root, host.paths, settings, host.writable, host.secrets.remember)
        if not (session := store.open(session_id) if session_id else store.latest(besides=in_tasks)):
            raise StockadeError(
                f"There has been no session in {workspace.root}. Run this where you ran stockade."
            )
        with closing(Recorder(workspace, host.paths, host.secrets, host.audit, _warn)) as recorder:
            done = await recorder.use(lambda view: work(ChangeHistory(view, recorder.store, session)))
        if isinstance(done, Restored):
            done.audit(host.audit, action, session.id)
        return done


def _warn(text: str) -> None:
    print(f"stockade: {inert(text)}", file=sys.stderr)

"""Looks at the workspace before and after each call that can change it, and credits changes to a prompt."""

import os
import stat
import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import anyio

from stockade.base.cause import current_cause
from stockade.base.errors import StockadeError
from stockade.base.text import well_formed
from stockade.boundary.audit.log import AuditLog, Record
from stockade.boundary.files import Workspace
from stockade.boundary.files.descriptors import real
from stockade.boundary.files.files import View
from stockade.boundary.secrets import Secrets
from stockade.config.paths import Paths
from stockade.features.undo.git_activity import BY_GIT, git_activity
from stockade.features.undo.history import changed_files
from stockade.features.undo.snapshot import Differences, Snapshot
from stockade.features.undo.store import ABSENT, FileChange, UndoStore

T = TypeVar("T")

BY_OTHERS = "something else changed it while a command ran"
MOVED_IN = "it may have been moved out of a place that is not covered"
_UNFINISHED = "its end was not recorded", "what the last call changed"
_EXPIRE_EVERY_SECONDS = 600
_FILES_AUDITED = 32
# The kernel stamps files with a clock that can be this far behind.
_TICK_NS = 12_000_000


@dataclass(eq=False)
class _Call:
    """A call that is running, and may change the workspace."""

    prompt_id: str
    # The only file that it can change, if that is known.
    only: str | None
    # The paths that the sandbox set out to write, if its runner can tell.
    written: set[str] | None
    # The files that it has been credited with.
    changed: list[FileChange] = field(default_factory=list)
    began_ns: int = field(default_factory=lambda: time.time_ns() - _TICK_NS)


class Recorder:
    """Records what calls change in one workspace. What changes between calls is left to the user."""

    def __init__(
        self,
        workspace: Workspace,
        paths: Paths,
        secrets: Secrets,
        audit: AuditLog,
        notify: Callable[[str], None],
    ) -> None:
        self._audit = audit
        self._workspace, self._paths, self._secrets, self._notify = workspace, paths, secrets, notify
        self._lock = anyio.Lock(fast_acquire=True)
        self._calls: list[_Call] = []
        self._expired_at = -float(_EXPIRE_EVERY_SECONDS)
        self._complained = False

    @cached_property
    def store(self) -> UndoStore:
        """Use it only inside `use`."""
        return UndoStore(self._paths, self._workspace.root, self._secrets)

    @cached_property
    def _snapshot(self) -> Snapshot:
        return Snapshot(self._workspace.root, self.store)

    def close(self) -> None:
        if "store" in vars(self):
            self.store.database.close()

    async def use(self, work: Callable[[View], T]) -> T:
        """Does blocking work on the store and the workspace, one piece at a time."""
        async with self._lock:
            return await self._workspace.files.use(work)

    async def prepare(self) -> None:
        """Takes the first snapshot, which is slow in a large workspace, before a call has to wait for it."""
        await self.attempt(lambda view: self._credit(self._look(view, None), None))

    @asynccontextmanager
    async def recording(
        self, prompt_id: str, actor: str, *, only: str | None = None, witnessed: bool = False
    ) -> AsyncIterator[None]:
        """Credits the prompt with what changes during the block, and audits it.

        `only` names the one file that can change. `witnessed` says that the sandbox reports each file that
        it writes, so that a file which the user saves meanwhile is not taken for the prompt's work.
        """
        call, root = _Call(prompt_id, None, set() if witnessed else None), self._workspace.root
        surveyor = self._workspace.surveyor

        def begin(view: View) -> None:
            if only is not None:
                try:
                    call.only = str(view.resolve_to_write(only).relative_to(root))
                except (StockadeError, ValueError):
                    return  # The tool will refuse the path, or it is outside the workspace.
            self._expire()
            stack.enter_context(self.store.in_use())
            self._credit(self._look(view, call.only), None)
            # If stockade is killed during the call, this stays and tells the user so.
            self.store.add_omissions(prompt_id, [_UNFINISHED])
            self._calls.append(call)
            call.began_ns = time.time_ns() - _TICK_NS
            if call.written is not None:
                with surveyor.lock:
                    surveyor.origins.read_journals()
                    surveyor.origins.witnesses[call] = call.written

        def end(view: View) -> None:
            self._credit(self._look(view, call.only), call)
            self._calls.remove(call)

        with ExitStack() as stack:
            try:
                await self.attempt(begin)
                yield
            finally:
                if call in self._calls:
                    # A call that was interrupted has changed things too.
                    with anyio.CancelScope(shield=True):
                        await self.attempt(end)
                surveyor.origins.witnesses.pop(call, None)
                with suppress(ValueError):
                    self._calls.remove(call)
                if files := changed_files(call.changed):
                    cause, names = current_cause(), list(map(well_formed, files[:_FILES_AUDITED]))
                    about: Record = {"call": cause.call, "files": names, "count": len(files)}
                    self._audit.record("change", "made", actor=actor, session=cause.session, **about)

    async def attempt(self, work: Callable[[View], T]) -> T | None:
        """Like `use`, but a store that fails, on a full disk for example, must not stop the user's work."""
        try:
            return await self.use(work)
        except (StockadeError, OSError) as error:
            if not self._complained:
                self._notify(f"Undo cannot record what this prompt changes. {error}")
            self._complained = True
            return None

    def _look(self, view: View, only: str | None) -> Differences:
        try:
            if only is not None:
                return self._snapshot.look_at(view, only)
            return self._snapshot.look_at_all(view, may_drop=not self._calls)
        except BaseException:
            # After a failure or an interrupt, the snapshot may refer to content that was never stored.
            vars(self).pop("_snapshot", None)
            raise

    def _expire(self) -> None:
        if time.monotonic() - self._expired_at > _EXPIRE_EVERY_SECONDS:
            self._expired_at = time.monotonic()
            self.store.expire()

    def _credit(self, found: Differences, ending: _Call | None) -> None:
        """Gives each change to a call that could have made it. The call that is ending has the first turn."""
        if not self._calls:
            return
        root, left = self._workspace.root, found.changes
        with self._workspace.surveyor.lock:
            self._workspace.surveyor.origins.read_journals()
        calls = sorted(self._calls, key=lambda call: (call.only is None, call is not ending))
        with self.store.database.transaction():
            for call in calls:
                omissions = {(reason, path) for path, reason in found.omitted.items() if _reaches(call, path)}
                own, others = [], []
                written = None if call.written is None else _real_paths(call.written) if left else set()
                removed = {change.old.digest for change in left if change.new == ABSENT}
                for change in left:
                    if not _reaches(call, change.path):
                        others.append(change)
                    elif found.uncovered_gone and _moved_in(root, change, call, removed):
                        omissions.add((MOVED_IN, change.path))
                    elif written is None or _is_witnessed(root, change, written):
                        own.append(change)
                    else:
                        others.append(change)
                        if call is calls[-1]:
                            omissions.add((BY_OTHERS, change.path))
                if call.only is None and found.in_git:
                    omissions.update((BY_GIT, each) for each in git_activity(root, call.began_ns))
                left = others
                call.changed += own
                if own or omissions:
                    self.store.save(self.store.prompt(call.prompt_id))
                    self.store.add_changes(call.prompt_id, own)
                    self.store.add_omissions(call.prompt_id, omissions)
            if ending and [each.prompt_id for each in calls].count(ending.prompt_id) == 1:
                self.store.remove_omission(ending.prompt_id, *_UNFINISHED)


def _reaches(call: _Call, path: str) -> bool:
    return call.only is None or f"{call.only}/".startswith(f"{path}/")


def _real_paths(written: set[str]) -> set[str]:
    """A sandbox names a file as its program did, which may have been through a link."""
    named = written.copy()
    folders = {folder: str(real(Path(folder))) for folder in set(map(os.path.dirname, named))}
    entries = {os.path.join(folders[os.path.dirname(path)], os.path.basename(path)) for path in named}
    return named | entries | {str(real(Path(path))) for path in entries if os.path.islink(path)}


def _is_witnessed(root: Path, change: FileChange, written: set[str]) -> bool:
    """Only writes are reported. Taking back a removal, a mode or an empty folder loses nobody's bytes."""
    if change.new.digest in ("", change.old.digest):
        return True
    path = f"{root}/{change.path}"
    while path and path not in written:  # A rename of a folder is reported by the folder's name.
        path = path.rpartition("/")[0]
    return bool(path)


def _moved_in(root: Path, change: FileChange, call: _Call, removed: set[str]) -> bool:
    """Whether a new file has old content that the store did not hold, and so may be the only copy."""
    if change.old != ABSENT or stat.S_ISDIR(change.new.mode) or change.new.digest in removed:
        return False
    with suppress(OSError):
        return os.lstat(root / change.path).st_mtime_ns < call.began_ns
    return False

"""Keeps the protection of running launches current, while the user and the launches change the workspace."""

import os
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import anyio
from anyio.abc import SocketListener, SocketStream

from stockade.base.errors import StockadeError
from stockade.base.tasks import in_background
from stockade.base.text import one_line
from stockade.boundary.files import Workspace, tampering
from stockade.boundary.files.protection import Protection, within
from stockade.boundary.files.reach import plan, store
from stockade.boundary.files.view import FileView
from stockade.boundary.launch import Launch, Process
from stockade.boundary.launch.git_settings import files_for_git, variables_for_git
from stockade.boundary.launch.launcher import OpenSandbox, runner_errors
from stockade.boundary.launch.referee import Referee
from stockade.boundary.network.folder import socket_folder

_POLL_SECONDS = 0.25
_HISTORY_SECONDS = 10
_MAX_REQUEST_BYTES = 65 << 20


@dataclass(frozen=True)
class Prepared:
    """A launch with the files of a view, and the survey that its protection comes from."""

    launch: Launch
    protection: Protection
    # What the launch reaches, git's own folders included.
    view: FileView
    # The launch and the workspace's view that this was prepared from.
    base: Launch
    whole: FileView


class LiveProtection:
    """Gives launches their files, and adds to their protection for as long as they run.

    It watches the workspace while any launch is running. A secret that is saved is hidden from all of them a
    moment later, and a launch that cannot be protected is ended.
    """

    def __init__(self, workspace: Workspace, referee: Referee, notify: Callable[[str], None]) -> None:
        self._workspace, self.referee, self._notify = workspace, referee, notify
        self._running: dict[Process, Prepared] = {}
        self._latest: dict[tuple[int, bool], Prepared] = {}
        self._preparing, self._updating = threading.Lock(), anyio.Lock()
        self._started = anyio.Event()
        self._referees: dict[object, Path] = {}
        self._reported: Protection | None = None
        self._learnt, self._learning = False, anyio.Lock()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        with socket_folder() as self.folder:
            for name in ("tmp", "git", "stand-ins"):
                (self.folder / name).mkdir()
            self._workspace.use_temporary(self.folder / "tmp")
            self._tasks = anyio.create_task_group()
            try:
                async with in_background(self._tasks):
                    self._tasks.start_soon(self._watch)
                    yield
            finally:
                _unlock(self.folder / "tmp")

    async def prepare(self, base: Launch, *, read_only: bool = False) -> Prepared:
        """Adds the workspace's files to a launch. Raises Refused.

        A launch that has private folders of its own does not get bash's own folders.
        It gives the same object for as long as nothing has changed, which is quick.
        """
        return await anyio.to_thread.run_sync(self._prepare, base, read_only, abandon_on_cancel=True)

    async def start(self, sandbox: OpenSandbox, prepared: Prepared, launch: Launch) -> Process:
        """Starts `launch`, which has the files of `prepared`, and keeps it protected until `forget`."""
        async with self._learning:
            await self._learn_history(sandbox, prepared)
        process = await sandbox.start(self._with_referee(prepared, launch))
        self.follow(process, prepared)
        return process

    def follow(self, process: Process, prepared: Prepared) -> None:
        self._running[process] = prepared
        self._started.set()

    def forget(self, process: Process) -> Prepared | None:
        """Stops keeping a launch current, and gives what it was last protected with."""
        return self._running.pop(process, None)

    async def update(self) -> None:
        """Brings every running launch up to date."""
        async with self._updating:
            for process, old in list(self._running.items()):
                try:
                    new = await self.prepare(old.base, read_only=not old.view.write)
                    if new.protection is old.protection:
                        continue
                    with runner_errors():
                        alive = await process.protect(self._with_referee(new, new.launch))
                except StockadeError as error:
                    await process.stop()
                    if not self.forget(process):
                        continue
                    alive, note = (
                        False,
                        f"A command was stopped, because a file could not be protected: {error}",
                    )
                    self.referee.notes[note] = None
                    self._notify(note)
                if not alive:
                    self.forget(process)
                elif process in self._running:
                    self._running[process] = new

    async def report(self, base: Launch, *, end_claims: bool = False) -> list[str]:
        """Tells the user of what runs by itself and has appeared or changed since the last report.

        With `end_claims` the commands have ended, so a later change to what they wrote is the user's. It
        cannot be cancelled, because a command that was cancelled may have planted something too.
        """

        def survey() -> Prepared:
            prepared = self._prepare(base, False)
            return (
                self._prepare(base, False)
                if end_claims and self._workspace.surveyor.end_claims()
                else prepared
            )

        with anyio.CancelScope(shield=True):
            try:
                return self.report_on(await anyio.to_thread.run_sync(survey))
            except (OSError, StockadeError) as error:
                self._notify(f"The workspace could not be checked for new hooks: {error}")
        return []

    def report_on(self, now: Prepared) -> list[str]:
        if not now.view.write:
            return []
        before, self._reported = self._reported or now.protection, now.protection
        if not (changed := tampering.changed(before, now.protection, now.view.changeable)):
            return []
        self._notify(note := tampering.warning(changed, self._workspace.root))
        return [note]

    def _prepare(self, base: Launch, read_only: bool) -> Prepared:
        with self._preparing:
            workspace, whole = self._workspace, self._workspace.view()
            known = self._latest.get((id(base), read_only))
            if (
                known
                and known.whole is whole
                and workspace.surveyor.survey(*_surveyed(known.view)) is known.protection
            ):
                return known
            read, write = workspace.roots(whole.read, whole.write)
            view = (
                replace(whole, read=(*read, *write), write=())
                if read_only
                else replace(whole, read=read, write=write)
            )
            if base.private:
                view = replace(view, home=None, temporary=None, saved=None)
            protection = workspace.surveyor.survey(*_surveyed(view))
            prepared = Prepared(self._launch(base, view, protection), protection, view, base, whole)
            self._latest[id(base), read_only] = prepared
            return prepared

    def _launch(self, base: Launch, view: FileView, protection: Protection) -> Launch:
        reach = plan(view.read, view.write, view.toolchains.runtime, protection)
        git, root = self.folder / "git", self._workspace.root
        secrets = (path for path in reach.hidden if within(path, (view.repository or root,)))
        refereed = bool(view.repository) or any(".git" not in path.parts for path in reach.frozen)
        for name, text in files_for_git(root, secrets, git, refereed=refereed).items():
            store(git / name, text)
        for folder in filter(None, (view.home, view.saved)):
            folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            folder.mkdir(0o755, exist_ok=True)
        # The home folder holds programs and settings that later commands use, so a look may not change it.
        home = tuple(filter(None, [view.home]))
        runtime = (path for path in view.toolchains.runtime if not protection.hides(path.resolve()))
        return replace(
            base,
            env={**variables_for_git(git), **base.env},
            runtime=(*runtime, *base.runtime),
            search=view.toolchains.search,
            code=(*base.code, git, *(() if view.write else home)),
            private=(*base.private, *(home if view.write else ())),
            temporary=view.temporary,
            **replace(reach, read=(*reach.read, *filter(None, [view.saved]))).fields(
                self.folder / "stand-ins"
            ),
        )

    async def _watch(self) -> None:
        surveyor = self._workspace.surveyor
        while True:
            await self._started.wait()
            if surveyor.descriptor < 0:
                await anyio.sleep(_POLL_SECONDS)
            else:
                # A file tool's survey may take the news first, and some filesystems give none.
                with anyio.move_on_after(_POLL_SECONDS):
                    await anyio.wait_readable(surveyor.descriptor)
            began, used = anyio.current_time(), time.process_time()
            await self.update()
            if not self._running:
                self._started = anyio.Event()
            # A build can change thousands of files a second. Resting leaves it most of the processor. Time
            # spent waiting on a busy machine earns no rest, since a new secret is readable during the rest.
            await anyio.sleep(2 * min(anyio.current_time() - began, time.process_time() - used))

    async def _learn_history(self, sandbox: OpenSandbox, prepared: Prepared) -> None:
        """Before anything else runs, notes which versions of the self-running files the user has had."""
        if self._learnt:
            return
        top, output = prepared.view.repository or self._workspace.root, b""
        if (argv := self.referee.history_command(prepared.protection, top)) and os.path.lexists(top / ".git"):
            # The workspace's own programs are left off the PATH, so that this is the real git.
            launch = replace(prepared.launch, argv=argv, proxy=None, search=(), takes_input=False)
            output, _ = await sandbox.run(launch, _HISTORY_SECONDS, _MAX_REQUEST_BYTES)
        await anyio.to_thread.run_sync(self.referee.learn_history, output, prepared.protection, top)
        self._learnt = True

    def _with_referee(self, prepared: Prepared, launch: Launch) -> Launch:
        """Adds the folder through which launches with this view reach the referee."""
        if not (view := prepared.view).write:
            return launch
        if (key := (view.read, view.write)) not in self._referees:
            folder = self._referees[key] = self.folder / str(len(self._referees))
            folder.mkdir()
            (folder / "journal").touch()
            self._workspace.surveyor.origins.follow(folder / "journal")
            server = socket.create_server(str(folder / "socket"), family=socket.AF_UNIX)
            self._tasks.start_soon(self._serve, server, view, folder)
        return replace(launch, referee=self._referees[key])

    async def _serve(self, server: socket.socket, view: FileView, folder: Path) -> None:
        async def answer(stream: SocketStream) -> None:
            request = bytearray()
            with suppress(anyio.BrokenResourceError, ValueError):
                async with stream:
                    async for chunk in stream:
                        request += chunk
                        if len(request) > _MAX_REQUEST_BYTES:
                            return
                    verb, path, data, *_ = (*bytes(request).split(b"\0", 2), b"", b"")
                    await stream.send(b"%d" % await self._answer(view, folder, verb, path, data))

        async with await SocketListener.from_socket(server) as listener:
            await listener.serve(answer)

    async def _answer(self, view: FileView, folder: Path, verb: bytes, path: bytes, data: bytes) -> int:
        if verb == b"journal":
            with (folder / "journal").open("ab") as journal:
                journal.write(data[:8192])
            return 0
        name = Path(os.fsdecode(path))
        number = await self.referee.answer(view, one_line(os.fsdecode(verb)), name, data)
        if verb == b"replace":
            # Git reads its config again at once, so the stand-in must show the change by then.
            with suppress(StockadeError):
                for prepared in list(self._running.values())[:1]:
                    await self.prepare(prepared.base)
        return number


def _unlock(top: Path) -> None:
    """Lets a folder be removed although commands left read-only folders in it, as Go does."""
    for folder, names, _ in os.walk(top):
        for path in (Path(folder, name) for name in names):
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)


def _surveyed(view: FileView) -> tuple[Sequence[Path], Sequence[Path]]:
    return (*view.read, *view.write), view.toolchains.runtime

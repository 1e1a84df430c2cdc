"""Opens a workbench's extensions, settles their grants, and starts them."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio

from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.events import EventStream, Notice
from stockade.base.questions import Asker, Choice, Question, Unattended
from stockade.base.settings import PackageEntry
from stockade.base.tasks import in_background
from stockade.base.text import well_formed
from stockade.boundary.calls.dispatch import catch_up
from stockade.boundary.consent.grant_store import GrantStore
from stockade.boundary.consent.grants import ask_grant, settle
from stockade.boundary.launch.confinement import Confinement
from stockade.config.paths import Paths
from stockade.extensions.extension import Extension, Serve
from stockade.extensions.live_grants import LiveGrants
from stockade.extensions.loaded import Loaded
from stockade.extensions.siblings import Siblings
from stockade.extensions.storage import Storage
from stockade.packages import plan, resources
from stockade.packages.fetcher import Fetcher
from stockade.packages.manifest import RESOURCES_NEED
from stockade.packages.scope import Listed, Scope, resource_paths
from stockade.packages.source import Source
from stockade.policy.capabilities import Grants
from stockade.policy.grants import Decision, assign, decide, requested_by
from stockade.policy.spec import Spec
from stockade.sessions.database import Database
from stockade_protocol import pb

_STOP_SECONDS = 10


class ProjectDeclined(Refused):
    """An extension of the user's declined to trust the project."""


@dataclass(frozen=True)
class OpenedPackage:
    """An entry in the list of extensions, with the code that was fetched for it."""

    listed: Listed
    source: Source

    @property
    def runs(self) -> bool:
        return self.source.manifest.runtime != "none"


class Loader:
    """Decides which extensions one workbench runs, gets them their grants, and starts and stops them."""

    def __init__(
        self,
        loaded: Loaded,
        *,
        paths: Paths,
        confinement: Confinement,
        database: Database,
        events: EventStream,
        asker: Asker,
        front_end: str,
        serve: Serve,
        named: Sequence[str],
        flags: Sequence[str],
        project: Scope | None = None,
        only: Sequence[tuple[Source, Grants]] | None = None,
        siblings: Siblings | None = None,
    ) -> None:
        """`named` and `flags` are the command line's sources and grants. `only` replaces all others."""
        launcher, secrets, audit = confinement.launcher, confinement.secrets, confinement.audit
        self.loaded, self._asker, self._named, self._flags = loaded, asker, named, flags
        self._paths, self._secrets, self._audit, self._database = paths, secrets, audit, database
        self.settings, self._root, self._events = launcher.settings, confinement.workspace.root, events
        self._project, self._only, self._front_end = project, only, front_end
        self.siblings = siblings or Siblings()
        self._fetcher = Fetcher(paths, launcher, self._progress)
        self.grants = LiveGrants(loaded, GrantStore(paths), launcher.ceiling, secrets, audit, self._warn)
        self._new_extension = partial(
            Extension,
            confinement=confinement,
            serve=serve,
            around_call=lambda extension, handle: loaded.around_call(extension, handle),
            paths=paths,
            database=database,
            events=events,
            front_end=front_end,
            has_ui=asker.interactive,
        )
        self._starting, self._started = anyio.CancelScope(), anyio.Event()
        self._start_error: Exception | None = None
        self._ended: list[anyio.Event] = []  # one for each extension, set when its supervision has ended
        self._scopes: list[Scope] = []
        # False if a flag may fairly name what is not loaded, since the user has chosen to do without it.
        self.flags_hold = True
        self.packages: dict[str, OpenedPackage] = {}  # by source
        self._failed: dict[str, StockadeError] = {}
        self._added: dict[str, Listed] = {}  # by source: those that `add` loaded
        # What the user has just allowed, by source and hash of the code. Each is used for one start.
        self._agreed: dict[tuple[str, str], Grants] = {}
        # Called when an extension's `wants` have grown.
        self.on_want: Callable[[Extension], None] = lambda extension: None
        # Called when `follow` has loaded or dropped a package.
        self.on_change: Callable[[], Awaitable[None]] = anyio.lowlevel.checkpoint

    @property
    def failed(self) -> dict[str, StockadeError]:
        """The extensions that could not be loaded, by name, each with its error."""
        up = {each.name for each in self.loaded.all if each.available}
        return {name: error for name, error in self._failed.items() if name not in up}

    @asynccontextmanager
    async def running(self, on_restart: Callable[[Extension], None]) -> AsyncIterator[None]:
        """Starts the extensions in the background. Leaving the block ends those that `stop` has not."""
        self._on_restart = on_restart
        async with in_background(anyio.create_task_group()) as self._tasks:
            self._tasks.start_soon(self._start_all)
            self.siblings.loaders.append(self)
            try:
                yield
            finally:
                self.siblings.loaders.remove(self)

    async def started(self) -> None:
        """Waits for the start to end. Raises unless every extension that the run needs is ready."""
        await self._started.wait()
        if self._start_error:
            raise self._start_error

    async def stop(self) -> None:
        """Gives each extension some time to clean up."""
        self._starting.cancel()
        self.grants.stop()
        with anyio.move_on_after(_STOP_SECONDS):
            for extension in list(self.loaded.all):
                if extension.running:
                    await catch_up(extension)
        for extension in self.loaded.all:
            extension.close()
        with anyio.move_on_after(_STOP_SECONDS):
            for ended in self._ended:
                await ended.wait()

    async def _start_all(self) -> None:
        try:
            with self._starting:
                await self._start()
        except Exception as error:
            self._start_error = error
        self._started.set()

    def resource_paths(self, kind: str) -> list[tuple[str, Path]]:
        """Where resources of this kind are: the project's, the user's, then each package's with its name."""
        found = [("", path) for scope in reversed(self._scopes) for path in scope.resource_paths(kind)]
        # Use the code that is running. After a failed reload it differs from the code last opened.
        live = {each.source.id: each.source for each in self.loaded.all if each.state != "disabled"}
        failed = self.failed
        for key, package in self.packages.items():
            source = live.get(key) or self.grants.resource_packages.get(key)
            if source and source.manifest.name not in failed:
                declared = getattr(source.manifest.resources, kind) if kind in resources.KINDS else None
                paths = resource_paths(source.code, kind, declared, package.listed.entry)
                found += [(source.manifest.name, path) for path in paths]
        return found

    async def add(self, source: Source) -> None:
        """Loads code that the agent offers, until stockade exits, if the user agrees to the one question.

        The question lists even the basic capabilities, because the user did not choose this code.
        """
        name, denied = source.manifest.name, Grants(self._fetcher.ceiling.denied)
        self._check_name(source)
        if source.id in self.packages and source.id not in self._added:
            raise Refused(f"The user loaded {name}, so only they can load its new code. Ask them to /reload.")
        wanted = Grants(c for c in requested_by(source.manifest) if not any(map(c.touches, denied)))
        needed = Grants(decide(source.manifest, Grants(), denied).missing | Grants(wanted - wanted.sensitive))
        notes = ["The agent wants to load this code, which runs in a sandbox."]
        if dependencies := source.manifest.dependencies:
            notes.append(f"Loading it downloads {', '.join(dependencies)}.")
        choice = await ask_grant(
            source,
            Decision(Grants(), wanted, needed),
            self._asker,
            GrantStore(self._paths),
            self._audit,
            choices=(Choice("run", "Load it until stockade exits"), Choice("no", "No")),
            notes=notes,
        )
        if choice != "run":
            raise Refused(f"The user declined to load {name}.")
        listed = Listed(
            level="user", spec=source.spec, entry=PackageEntry(source=source.id), place=Path(source.id)
        )
        fetched = await self._fetcher.open_listed(listed)
        if fetched.content != source.content:
            raise Refused(f"The code of {name} changed while the question was open. Load it again.")
        self._added[source.id], self._agreed[source.id, fetched.digest] = listed, wanted
        package = self.packages[source.id] = OpenedPackage(listed, fetched)
        await self._load([package], starting=False)
        if error := self.failed.get(name) or (package.runs and self.loaded.named(name).error):
            raise error

    async def follow(self, source_id: str) -> None:
        """Loads, replaces or drops one source in every sibling, after the user has changed its entry."""
        if all(each.spec.id != source_id for each in self.listed()):
            self.siblings.switched.pop(source_id, None)
        await self._follow(source_id, leader=None)
        await self.spread(source_id)

    async def spread(self, source_id: str) -> None:
        """Makes each other sibling run the source as this one does."""

        async def once_started(loader: Loader) -> None:
            await loader._started.wait()
            if not (loader._start_error or loader._starting.cancel_called):
                await loader._follow(source_id, leader=self)

        for loader in [each for each in self.siblings.loaders if each is not self and each._only is None]:
            if loader._started.is_set():
                await once_started(loader)
            else:  # It has read the list already, and may be waiting for an answer.
                loader._tasks.start_soon(once_started, loader)

    async def _follow(self, source_id: str, leader: "Loader | None") -> None:
        wanted = [each for each in self._wanted() if each.spec.id == source_id]
        if wanted and not self.siblings.is_off(source_id):
            opened = await self._open(wanted, starting=False, leader=leader)
            await self._load(self._changed(opened), starting=False, leader=leader)
        elif source_id in self.packages:
            self._drop(source_id)
        await self.on_change()

    async def reload(self, fresh_code: bool) -> None:
        """Restarts each extension once its calls have ended. Only the user may ask for `fresh_code`."""
        fresh: list[OpenedPackage] = []
        if fresh_code and self._only is None:
            wanted = self._wanted()
            for key in self.packages.keys() - {each.spec.id for each in wanted}:
                self._drop(key)
            fresh = self._changed(await self._open(wanted, starting=False))
        replaced = await self._load(fresh, starting=False)
        async with anyio.create_task_group() as tasks:
            for each in self.loaded.all:
                if each.state != "disabled" and each.source.id not in replaced:
                    tasks.start_soon(each.reload, each.source)

    def _changed(self, packages: Sequence[OpenedPackage]) -> list[OpenedPackage]:
        """Those that are not loaded yet, or whose code differs from what runs."""
        running = {each.source.id: each for each in self.loaded.all}
        return [
            package
            for package in packages
            if not (old := running.get(package.source.id))
            or (old.state != "disabled" and _code_identity(old.source) != _code_identity(package.source))
        ]

    async def _start(self) -> None:
        if self._only is not None:
            for extension in [self._start_extension(source, grants) for source, grants in self._only]:
                await extension.restarted()
            return
        wanted, first = self._wanted(), self.siblings.loaders[0]
        leader = first if first is not self and first._only is None else None

        async def load(listed: Sequence[Listed]) -> None:
            await self._load(
                await self._open(listed, starting=True, leader=leader), starting=True, leader=leader
            )

        await load([each for each in wanted if each.level != "project"])
        if self._project:
            workspace = well_formed(str(self._root))
            outcome = await self.loaded.emit(pb.ProjectTrustEvent(workspace=workspace))
            if outcome.blocked_by:
                self._audit.record("trust", "deny", actor=outcome.blocked_by, subject=workspace)
                raise ProjectDeclined(
                    f"{outcome.blocked_by} declined to trust this project: {outcome.reason}"
                )
            await load([each for each in wanted if each.level == "project"])
        # Check the --grant flags only now, when the name of every extension is known.
        self.flags_hold = not leader and not self.siblings.any_off
        if self.flags_hold:
            sources = [each.source for each in self.packages.values()]
            assign(self._flags, sources, self._command_line(), self._warn)

    def left_out(self, name: str) -> list[OpenedPackage]:
        """The package of this name if it could not be loaded, and otherwise nothing."""
        return [
            each
            for each in self.packages.values()
            if name in self.failed and each.source.manifest.name == name
        ]

    async def try_again(self, packages: Sequence[OpenedPackage]) -> None:
        """Loads packages that were left out, now that they may have their grants."""
        await self._load(packages, starting=False)

    def _wanted(self) -> list[Listed]:
        return [
            each for each in self.listed() if each.entry.enabled or self.siblings.switched.get(each.spec.id)
        ]

    def listed(self) -> list[Listed]:
        """All that the command line and the settings name, also what is disabled there."""
        paths = self._paths
        self._scopes = [Scope.of_user(paths), *filter(None, [self._project])]
        listed = plan.wanted(self._named, self._scopes, self._fetcher.ceiling, paths, self._is_guard)
        added = (each for key, each in self._added.items() if all(key != other.spec.id for other in listed))
        return [*listed, *added]

    async def _open(
        self, wanted: Sequence[Listed], *, starting: bool, leader: "Loader | None" = None
    ) -> list[OpenedPackage]:
        """Takes the code that `leader` runs where there is some, since the files may have changed unseen."""
        opened = []
        running = {source.id: source for source, _ in leader._holdings()} if leader else {}
        for listed in (each for each in wanted if not self.siblings.is_off(each.spec.id)):
            try:
                source = running.get(listed.spec.id) or await self._fetcher.open_listed(listed)
                self._check_name(source)
            except StockadeError as error:
                await self._fail(listed, None, error, starting)
                continue
            self._failed.pop(listed.name, None)
            for skipped in source.manifest.skipped:
                self._warn(f"{source.manifest.name}: {skipped}")
            package = self.packages[source.id] = OpenedPackage(listed, plan.narrowed(source, listed.entry))
            opened.append(package)
            if not package.runs and listed.level == "command line" and self._front_end == "call":
                raise UsageError(f"{source.spec} has no code to run, and so no tool to call.")
        return opened

    async def _load(
        self, packages: Sequence[OpenedPackage], *, starting: bool, leader: "Loader | None" = None
    ) -> set[str]:
        """Starts each package, replacing older code that runs. Returns the sources that got their grants.

        With a `leader`, nobody is asked: the same code gets what it holds in that sibling now, so a
        grant that was revoked there does not come back with the command line's flags.
        """
        if not packages:
            return set()
        await self.grants.watch(self._tasks)
        if leader:
            self._agreed |= {(source.id, source.digest): held for source, held in leader._holdings()}
        agreed = [
            f"{each.source.manifest.name}={capability}"
            for each in packages
            for capability in self._agreed.pop((each.source.id, each.source.digest), ())
        ]
        self._agreed.clear()
        settled = await settle(
            [each.source for each in packages],
            agreed if leader else [*self._flags, *agreed],
            GrantStore(self._paths),
            Unattended() if leader else self._asker,
            self._audit,
            command_line=self._command_line(),
            notify=self._warn,
            partial=True,
            ceiling=self._fetcher.ceiling.denied,
            team={each.source.id: each.listed.pinned.grants for each in packages if each.listed.pinned},
        )
        ready = []
        for package, grants in zip(packages, settled, strict=True):
            try:
                if isinstance(grants, Refused):
                    raise grants
                # Check all before starting any, so that no `env:` grant hands over a secret that another
                # extension binds to a host.
                self._secrets.check_grants(grants)
                ready.append((package, grants))
            except StockadeError as error:
                await self._fail(package.listed, package.source, error, starting)
        running = {each.source.id: each for each in self.loaded.all}
        new = []
        async with anyio.create_task_group() as tasks:
            for package, grants in ready:
                source = package.source
                self._failed.pop(source.manifest.name, None)
                if self._project and package.listed.level == "project":
                    self._configure(source.manifest.name, self._project)
                if not package.runs:
                    self.grants.enable_resources(source, grants)
                elif source.id in running:
                    tasks.start_soon(self.grants.replace, running[source.id], source, grants)
                else:
                    # A guard or a required extension always starts now, to show that it can (promise 6).
                    may_idle = not package.listed.required and not source.manifest.guard
                    new.append((package, self._start_extension(source, grants, may_idle)))
        for package, extension in new:
            await extension.restarted()
            if extension.error:
                await self._fail(package.listed, package.source, extension.error, starting)
            elif not starting:
                self._on_restart(extension)
        self.grants.refresh()
        return {package.source.id for package, _ in ready}

    def _holdings(self) -> list[tuple[Source, Grants]]:
        resources = [(source, RESOURCES_NEED) for source in self.grants.resource_packages.values()]
        return [*((each.source, each.grants) for each in self.loaded.all), *resources]

    def _drop(self, key: str) -> None:
        """Stops and forgets a package that the user has removed or disabled."""
        self._failed.pop(self.packages.pop(key).source.manifest.name, None)
        self.grants.resource_packages.pop(key, None)
        for extension in [each for each in self.loaded.all if each.source.id == key]:
            extension.close()
            self.loaded.all.remove(extension)

    def _start_extension(self, source: Source, grants: Grants, may_idle: bool = False) -> Extension:
        extension = self._new_extension(source, grants, may_idle=may_idle)
        extension.on_want = lambda wanting: self.on_want(wanting)
        self.loaded.all.append(extension)
        self._ended.append(ended := anyio.Event())

        async def supervise() -> None:
            await extension.supervise(self._on_restart)
            ended.set()

        self._tasks.start_soon(supervise)
        if extension.attendance:
            self._tasks.start_soon(extension.attendance.deliver, partial(self.loaded.emit_to, extension))
        return extension

    def _configure(self, name: str, project: Scope) -> None:
        """Applies a project's config to its own extension. It must not reconfigure one of the user's."""
        if name in project.settings.config:
            self.settings.config.setdefault(name, project.settings.config[name])

    def _check_name(self, source: Source) -> None:
        name = source.manifest.name
        for other in (each.source for each in self.packages.values()):
            if other.manifest.name == name and other.id != source.id:
                raise UsageError(f"{other.id} and {source.id} are both named {name}. Rename or disable one.")
            if other.id == source.id and other.manifest.name != name:
                raise UsageError(
                    f"{other.manifest.name} is now named {name}. Start stockade again to load it."
                )

    async def _fail(
        self, listed: Listed, source: Source | None, error: StockadeError, starting: bool
    ) -> None:
        """Stops the run if a guard or a required extension cannot load (promise 6). Otherwise warns."""
        name = source.manifest.name if source else listed.name
        guards = self._is_guard(listed) or bool(source and source.manifest.guard)
        if (
            starting
            and (listed.required or guards)
            and not await self._does_without(listed, name, error, guards)
        ):
            if listed.required:
                raise error
            kind = next((kind for kind in (Refused, UsageError) if isinstance(error, kind)), StockadeError)
            raise kind(
                f"{error}\n{name} is a guard, so nothing runs without it. "
                f"To do without, run `stockade ext disable {'-l ' * (listed.level == 'project')}{name}`."
            )
        self.grants.resource_packages.pop(listed.spec.id, None)
        if any(each.source.id == listed.spec.id and each.available for each in self.loaded.all):
            return self._warn(f"{name} keeps its old code. {error}")
        self._failed[name] = error
        self._warn(f"{name} was not loaded. {error}")

    async def _does_without(self, listed: Listed, name: str, error: StockadeError, guards: bool) -> bool:
        """Asks whether to go on without an extension. Only the page does, having no command line."""
        if self._front_end != "web" or listed.pinned:
            return False
        question = Question(
            kind="confirm",
            title=f"The extension {name} could not start. Go on without it?",
            subject=self._secrets.scrub(str(error)),
            notes=("Warning: it is a guard, so what it would block will run.",) * guards,
            choices=(Choice("run", "Go on without it"), Choice("no", "No")),
        )
        answer = await self._asker.ask(question)
        if agreed := bool(answer and answer.choice == "run"):
            self._audit.record("extension", "disable", actor=name, subject=listed.spec.id, approver="user")
            for extension in (each for each in self.loaded.all if each.source.id == listed.spec.id):
                extension.disable()
            if self is self.siblings.loaders[0]:  # A failure in another workbench says nothing of the rest.
                self.siblings.switched[listed.spec.id] = False
        return agreed

    def _is_guard(self, listed: Listed) -> bool:
        storage = Storage(self._database, listed.spec.id, 0)
        return bool(listed.locked and listed.locked.guard) or storage.get("host", "guard") is not None

    def _command_line(self) -> list[str]:
        # A source named with -e counts even when the team's policy also lists it, and its entry won.
        named = {Spec.parse(text).id for text in self._named}
        return [k for k, each in self.packages.items() if each.listed.level == "command line" or k in named]

    def _progress(self, text: str) -> None:
        self._events.publish(Notice(text))

    def _warn(self, text: str) -> None:
        self._events.publish(Notice(text, "warning"))


def _code_identity(source: Source) -> object:
    return source.digest, source.manifest.entries

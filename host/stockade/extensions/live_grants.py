"""Keeps the grants of running extensions in step with the stored grants."""

from collections.abc import Callable
from importlib import import_module

import anyio
from anyio.abc import TaskGroup

from stockade.base.errors import StockadeError
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.consent import grant_changes
from stockade.boundary.consent.grant_store import GrantStore, Stored
from stockade.boundary.secrets import Secrets
from stockade.config.paths import private_folder
from stockade.extensions.extension import Extension
from stockade.extensions.loaded import Loaded
from stockade.packages.manifest import RESOURCES_NEED
from stockade.packages.source import Source
from stockade.policy.capabilities import Grants
from stockade.policy.ceiling import Ceiling


class LiveGrants:
    """Applies each grant and revocation to running extensions, also one made by another stockade process."""

    def __init__(
        self,
        loaded: Loaded,
        store: GrantStore,
        ceiling: Ceiling,
        secrets: Secrets,
        audit: AuditLog,
        warn: Callable[[str], None],
    ) -> None:
        self._loaded, self._store, self._ceiling = loaded, store, ceiling
        self._secrets, self._audit, self._warn = secrets, audit, warn
        self._seen: dict[str, Stored] | None = None
        self._stopped = anyio.Event()
        # Packages with no code whose skills, prompts and themes are loaded, since they hold `session:write`.
        self.resource_packages: dict[str, Source] = {}

    async def watch(self, tasks: TaskGroup) -> None:
        """Starts to watch the file of grants, unless it is watched already."""
        if self._seen is None:
            self._seen = self._store.all()
            tasks.start_soon(self._follow)
            await anyio.lowlevel.checkpoint()

    def stop(self) -> None:
        self._stopped.set()

    def enable_resources(self, source: Source, grants: Grants) -> None:
        if grants >= RESOURCES_NEED:
            self.resource_packages[source.id] = source

    def check(self, source: Source, capabilities: Grants) -> None:
        """Raises if the capabilities cannot be granted, so that nobody is asked in vain."""
        self._secrets.check_grants(capabilities)
        grant_changes.check_grantable(source, capabilities, self._ceiling.forbids)

    def grant(self, source: Source, capabilities: Grants, lasting: bool) -> None:
        self._secrets.check_grants(capabilities)
        store = self._store if lasting else None
        grant_changes.grant(source, capabilities, store, self._audit, self._ceiling.forbids)
        self.apply(source, capabilities)

    def apply(self, source: Source, capabilities: Grants) -> None:
        """Gives the capabilities to the running extension, if it still runs exactly this code."""
        self.refresh()
        for extension in self._loaded.all:
            if extension.source.id == source.id and extension.source.digest == source.digest:
                given, stored = Grants(extension.grants | capabilities), self._store.get(source.id)
                extension.regrant(
                    grant_changes.holding(source, given, stored, self._ceiling.denied, self._team(source))
                )

    def revoke(self, source: Source, capabilities: Grants | None) -> None:
        name = source.manifest.name
        grant_changes.check_revocable(source.id, name, self._ceiling.pinned)
        grant_changes.revoke(source.id, name, capabilities, self._store, self._audit)
        self.refresh()

    async def replace(self, extension: Extension, source: Source, grants: Grants) -> None:
        """Reloads the extension with new code. A grant revoked while the old code finishes stays revoked."""
        since = self._store.get(source.id)
        await extension.reload(source, grants)
        if (now := self._held_now(source, extension.grants, since, self._store.get(source.id))) != grants:
            extension.regrant(now)

    def refresh(self) -> None:
        if self._seen is None:
            return
        before, after = self._seen, self._store.all()
        self._seen = after

        def held_now(source: Source, held: Grants) -> Grants:
            return self._held_now(
                source, held, before.get(source.id, Stored()), after.get(source.id, Stored())
            )

        for extension in self._loaded.all:
            if (grants := held_now(extension.source, extension.grants)) != extension.grants:
                extension.regrant(grants)
        self.resource_packages = {
            key: each for key, each in self.resource_packages.items() if held_now(each, RESOURCES_NEED)
        }

    def _team(self, source: Source) -> Grants | None:
        return grant_changes.by_source(self._ceiling.pinned).get(source.id)

    def _held_now(self, source: Source, held: Grants, old: Stored, new: Stored) -> Grants:
        if old == new:
            return held
        grants = grant_changes.follow(source, held, old, new, self._ceiling.denied, self._team(source))
        if lost := Grants(held - grants):
            self._warn(f"{source.manifest.name} no longer holds {', '.join(map(str, lost))}.")
        return grants

    async def _follow(self) -> None:
        try:
            await self._follow_file(polling=None)
        except (OSError, RuntimeError):
            # The system has run out of file watches. Poll instead, since a revocation must still arrive.
            await self._follow_file(polling=True)

    async def _follow_file(self, polling: bool | None) -> None:
        # Importing watchfiles is slow, and a run with no extensions does not need it.
        awatch = import_module("watchfiles").awatch
        files = {self._store.path, self._store.path.resolve()}
        names = {file.name for file in files}
        async for _ in awatch(
            *{private_folder(file.parent) for file in files},
            watch_filter=lambda change, path: path.rpartition("/")[2] in names,
            # Use a long step. The watcher wakes once a step while the folder changes, and the busy audit log
            # may be in the same folder.
            debounce=200,
            step=100,
            stop_event=self._stopped,
            recursive=False,
            force_polling=polling,
        ):
            try:
                self.refresh()
            except StockadeError as error:
                self._warn(f"The change to the grants was not applied. {error}")

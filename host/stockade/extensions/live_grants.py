"""Keeps what running extensions hold in step with the user's word, whichever process heard it."""

import anyio
from anyio.abc import TaskGroup

from stockade.base.errors import StockadeError
from stockade.base.events import Notice
from stockade.boundary.consent import grant_changes
from stockade.boundary.consent.grant_store import GrantStore, Stored
from stockade.config.paths import private_folder
from stockade.extensions.extension import Extension
from stockade.extensions.facilities import Facilities
from stockade.extensions.loaded import Loaded
from stockade.packages.manifest import RESOURCES_NEED
from stockade.packages.source import Source
from stockade.policy.capabilities import Grants
from stockade.policy.ceiling import Ceiling


class LiveGrants:
    def __init__(self, loaded: Loaded, host: Facilities, ceiling: Ceiling) -> None:
        self._loaded, self._host, self._ceiling = loaded, host, ceiling
        self._store = GrantStore(host.paths)
        self._seen: dict[str, Stored] | None = None
        self._stopped = anyio.Event()
        self.speaking: dict[str, Source] = {}  # the packages with no code whose resources count

    async def watch(self, tasks: TaskGroup) -> None:
        """From here on, no change to the file is missed."""
        if self._seen is None:
            self._seen = self._store.all()
            tasks.start_soon(self._follow)
            await anyio.lowlevel.checkpoint()

    def stop(self) -> None:
        self._stopped.set()

    def let_speak(self, source: Source, grants: Grants) -> None:
        if grants >= RESOURCES_NEED:
            self.speaking[source.id] = source

    def grant(self, source: Source, capabilities: Grants, lasting: bool) -> None:
        host = self._host
        host.secrets.check_grants(capabilities)
        store = self._store if lasting else None
        grant_changes.grant(source, capabilities, store, host.audit, self._ceiling.forbids)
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
        grant_changes.revoke(source.id, name, capabilities, self._store, self._host.audit)
        self.refresh()

    async def replace(self, extension: Extension, source: Source, grants: Grants) -> None:
        """Reloads it with new code. What is revoked while the old code finishes its calls stays revoked."""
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
        self.speaking = {key: each for key, each in self.speaking.items() if held_now(each, RESOURCES_NEED)}

    def _team(self, source: Source) -> Grants | None:
        return grant_changes.by_source(self._ceiling.pinned).get(source.id)

    def _held_now(self, source: Source, held: Grants, old: Stored, new: Stored) -> Grants:
        if old == new:
            return held
        grants = grant_changes.follow(source, held, old, new, self._ceiling.denied, self._team(source))
        if lost := Grants(held - grants):
            self._say(f"{source.manifest.name} no longer holds {', '.join(map(str, lost))}.")
        return grants

    async def _follow(self) -> None:
        try:
            await self._follow_file(polling=None)
        except (OSError, RuntimeError):
            # The system has run out of watches, and a revocation must still arrive.
            await self._follow_file(polling=True)

    async def _follow_file(self, polling: bool | None) -> None:
        from watchfiles import awatch

        files = {self._store.path, self._store.path.resolve()}
        names = {file.name for file in files}
        async for _ in awatch(
            *{private_folder(file.parent) for file in files},
            watch_filter=lambda change, path: path.rpartition("/")[2] in names,
            # Its thread wakes once a step, and the audit log may be in the same folder.
            debounce=200,
            step=100,
            stop_event=self._stopped,
            recursive=False,
            force_polling=polling,
        ):
            try:
                self.refresh()
            except StockadeError as error:
                self._say(f"The change to the grants was not applied. {error}")

    def _say(self, text: str) -> None:
        self._host.events.publish(Notice(text, "warning"))

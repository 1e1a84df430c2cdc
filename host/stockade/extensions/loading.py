"""Settles the extensions' grants and starts them."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial

import anyio
from anyio.abc import TaskGroup

from stockade.errors import Refused, UsageError
from stockade.events import Notice
from stockade.extensions.extension import Extension
from stockade.extensions.facilities import Facilities
from stockade.extensions.loaded import Loaded
from stockade.extensions.source import Source, open_source
from stockade.policy.capabilities import Grants
from stockade.policy.grants import GrantStore, settle
from stockade.questions import Asker

_STOP_SECONDS = 10


class Loader:
    def __init__(
        self, loaded: Loaded, host: Facilities, asker: Asker, named: Sequence[str], flags: Sequence[str]
    ) -> None:
        """`named` are the sources on the command line, and `flags` its grants."""
        self._loaded, self._host, self._asker, self._named, self._flags = loaded, host, asker, named, flags

    @asynccontextmanager
    async def running(self, on_restart: Callable[[Extension], None]) -> AsyncIterator[None]:
        """Raises unless every extension that the run cannot do without is ready."""
        async with anyio.create_task_group() as tasks:
            try:
                await self._start(tasks, on_restart)
                yield
            except Exception as error:
                # Held back, or the group would kill them before they have cleaned up.
                failure: Exception | None = error
            else:
                failure = None
            for extension in self._loaded.all:
                extension.close()
            tasks.cancel_scope.deadline = anyio.current_time() + _STOP_SECONDS
        if failure:
            raise failure

    async def _start(self, tasks: TaskGroup, on_restart: Callable[[Extension], None]) -> None:
        extensions = [Extension(source, grants, self._host) for source, grants in await self._settle()]
        self._loaded.all += extensions
        for extension in extensions:
            tasks.start_soon(extension.supervise, on_restart)
        for extension in extensions:
            await extension.restarted()
            if extension.error:
                raise extension.error

    async def reload(self, fresh_code: bool) -> None:
        """Restarts each extension once its calls have ended. Only the user may ask for `fresh_code`."""
        running = {each.source.id: each for each in self._loaded.all if each.state != "disabled"}
        plan = {key: (each.source, each.grants) for key, each in running.items()}
        if fresh_code:
            opened = await self._open_sources()
            changed = [
                new for new in opened if new.id in running and new.digest != running[new.id].source.digest
            ]
            plan |= {source.id: (source, grants) for source, grants in await self._settle(changed)}
        async with anyio.create_task_group() as tasks:
            for key, (source, grants) in plan.items():
                tasks.start_soon(running[key].reload, source, grants)

    async def _settle(self, only: Sequence[Source] | None = None) -> list[tuple[Source, Grants]]:
        host = self._host
        sources = await self._open_sources() if only is None else only
        names = {source.manifest.name for source in sources}
        flags = [
            flag
            for flag in self._flags
            if only is None or (sources and flag.partition("=")[0] in {flag, *names})
        ]
        settled = await settle(
            sources,
            flags,
            GrantStore(host.paths),
            self._asker,
            host.audit,
            notify=lambda text: host.events.publish(Notice(text, "warning")),
        )
        granted = []
        for source, grants in zip(sources, settled, strict=True):
            if isinstance(grants, Refused):
                raise grants
            # For all of them first: one extension's bound secret is refused to another's `env:`.
            host.secrets.check_grants(grants)
            granted.append((source, grants))
        return granted

    async def _open_sources(self) -> list[Source]:
        by_name: dict[str, Source] = {}
        for text in self._named:
            source = await anyio.to_thread.run_sync(partial(open_source, text, self._host.paths))
            first = by_name.setdefault(source.manifest.name, source)
            if first.id != source.id:
                raise UsageError(
                    f"{first.id} and {source.id} are both named {source.manifest.name}. Rename one."
                )
        return list(by_name.values())

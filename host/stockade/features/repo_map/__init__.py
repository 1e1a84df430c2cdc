"""An outline of the definitions that the workspace's code refers to most."""

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import anyio

from stockade.agent.agent import Agent
from stockade.agent.environment import Feature
from stockade.base.errors import Refused
from stockade.base.lazy import lazy_module
from stockade.boundary.files.files import FileError, Files, View
from stockade.features.repo_map.ranking import Symbols, outline
from stockade.tools.listing import files_under, name_of
from stockade.tools.patterns import Deadline

if TYPE_CHECKING:
    from stockade.features.repo_map import parsing
else:
    parsing = lazy_module("stockade.features.repo_map.parsing")

_DEFAULT_TOKENS = 2000
_MAX_FILES = 20_000
_MAX_FILE_BYTES = 256 << 10
# Less than a hook's deadline. What was parsed is kept, so the next map gets further.
_SECONDS = 8


class RepoMap(Feature):
    def __init__(self) -> None:
        self._parsed: dict[Path, tuple[tuple[int, ...], Symbols]] = {}
        self._shown: WeakKeyDictionary[Agent, str] = WeakKeyDictionary()
        self._lock = anyio.Lock()

    async def draw(self, files: Files, max_tokens: int | None = None) -> str:
        tokens = _DEFAULT_TOKENS if max_tokens is None else max_tokens
        async with self._lock:
            return await files.use(lambda view: outline(self._survey(view), tokens))

    async def instructions(self, agent: Agent) -> str:
        if not agent.profile.include_repo_map:
            return ""
        # Drawn once, because a change to the system prompt empties the provider's cache.
        if not self._shown.get(agent):
            self._shown[agent] = agent.env.secrets.scrub(await self.draw(agent.env.workspace.files))
        drawn = self._shown[agent]
        return drawn and f"The workspace's most used definitions, as they were earlier:\n\n{drawn}"

    async def reset(self, agent: Agent) -> None:
        self._shown.pop(agent, None)

    def _survey(self, view: View) -> dict[str, Symbols]:
        root, found = view.files.root, {}
        with suppress(TimeoutError, Refused, FileError):
            paths = files_under(view, view.resolve(root), Deadline(_SECONDS))
            for path in islice((path for path in paths if path.suffix in parsing.SUFFIXES), _MAX_FILES):
                with suppress(OSError, Refused), view.open_real(path) as file:
                    status = os.fstat(file.fileno())
                    stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                    if status.st_size > _MAX_FILE_BYTES:
                        continue
                    if path not in self._parsed or self._parsed[path][0] != stamp:
                        self._parsed[path] = (
                            stamp,
                            parsing.symbols_of(file.read(_MAX_FILE_BYTES), path.suffix),
                        )
                    found[name_of(path, root)] = self._parsed[path][1]
        return found

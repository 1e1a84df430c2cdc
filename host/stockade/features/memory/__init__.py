"""What the agent remembers between sessions."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

import anyio

from stockade.agent.agent import Agent
from stockade.agent.agents import Agents
from stockade.agent.environment import Command, Environment, Feature
from stockade.base.errors import StockadeError, UsageError
from stockade.base.events import Notice
from stockade.base.lazy import lazy_module
from stockade.base.text import inert, one_line
from stockade.base.tool import Tool
from stockade.features.memory import keywords
from stockade.features.memory.store import MemoryStore
from stockade.features.memory.tools import described, memory_tools
from stockade.sessions.database import Database
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.features.memory import model_files as _model_files
else:
    _model_files = lazy_module("stockade.features.memory.model_files")

_embedding = lazy_module("stockade.features.memory.embedding")


_EXTRA = ("numpy", "onnxruntime", "tokenizers")
_DEFAULT_MATCHES = 5
_MAX_QUERY_CHARACTERS = 4000


class Embedder(Protocol):
    """What `embedding.py` offers. That module needs the `memory` extra, so it is loaded by name."""

    def embed(self, text: str) -> bytes: ...
    def ranked(self, query: str, vectors: Sequence[bytes]) -> list[int]: ...


class Memory(Feature):
    def __init__(self, env: Environment, agents: Agents, database: Database, cache: Path) -> None:
        self._env, self._cache = env, cache
        self._store = MemoryStore(database, env.origin)
        self._tools = memory_tools(self, agents, env.secrets)
        self._embedder: Embedder | None = None
        self._loaded: anyio.Event | None = None
        # Why search is by keyword, if it is.
        self.limitation = ""

    @property
    def enabled(self) -> bool:
        return self._env.settings.memory.enabled

    @property
    def store(self) -> MemoryStore:
        if not self.enabled:
            raise StockadeError("Memory is switched off. The setting memory.enabled switches it on.")
        return self._store

    async def search(self, query: str, scopes: Sequence[str], limit: int | None = None) -> pb.MemoryMatches:
        if not query.strip():
            raise UsageError("Give a query to search for.")
        query = query[:_MAX_QUERY_CHARACTERS]
        memories = [memory for scope in scopes for memory in self.store.all(scope)]
        if not all(map(importlib.util.find_spec, _EXTRA)):
            self.limitation = "The extra stockade[memory] is not installed."
        if not memories:
            return pb.MemoryMatches(by_meaning=not self.limitation)
        if embedder := None if self.limitation else await self._model():
            order = await self._by_meaning(embedder, query, memories)
        else:
            order = await anyio.to_thread.run_sync(
                keywords.ranked, query, [each.content for each in memories]
            )
        best = order[: _DEFAULT_MATCHES if limit is None else limit]
        return pb.MemoryMatches(memories=[memories[index] for index in best], by_meaning=bool(embedder))

    def tools(self, agent: Agent) -> Sequence[Tool]:
        return self._tools if self.enabled else ()

    def commands(self) -> Sequence[Command]:
        spec = pb.CommandSpec(
            name="memory", description="List the memories, or delete one: /memory forget ID"
        )
        return [Command(spec, self._command)]

    async def _command(self, agent: Agent, arguments: str) -> None:
        match arguments.split():
            case []:
                agent.publish(Notice(inert("\n".join(map(described, self._store.all()))) or "No memories."))
            case ["forget", memory_id]:
                if not self._store.delete(memory_id):
                    raise UsageError(f"There is no memory {one_line(memory_id)}. /memory lists them.")
                agent.publish(Notice("Forgotten."))
            case _:
                raise UsageError("Use /memory, or /memory forget ID.")

    async def _by_meaning(self, embedder: Embedder, query: str, memories: Sequence[pb.Memory]) -> list[int]:
        model = self._env.settings.memory.model
        vectors = self._store.vectors(model)
        for memory in memories:
            if memory.id not in vectors:
                vectors[memory.id] = await anyio.to_thread.run_sync(embedder.embed, memory.content)
                self._store.save_vector(memory, model, vectors[memory.id])
        return await anyio.to_thread.run_sync(embedder.ranked, query, [vectors[each.id] for each in memories])

    async def _model(self) -> Embedder | None:
        """The host owns the loading, so that a search that is cancelled does not waste the download."""
        if not self._loaded:
            self._loaded = anyio.Event()
            self._env.tasks.start_soon(self._load, self._loaded)
        await self._loaded.wait()
        return self._embedder

    async def _load(self, loaded: anyio.Event) -> None:
        def open_model() -> Embedder:
            return cast(Embedder, _embedding.OnnxEmbedder(*files))

        settings = self._env.settings
        try:
            files = await _model_files.model_files(
                settings.memory.model,
                self._cache,
                settings.network,
                lambda text: self._env.events.publish(Notice(text)),
            )
            self._embedder = await anyio.to_thread.run_sync(open_model, abandon_on_cancel=True)
        except (StockadeError, ImportError) as error:
            self.limitation = str(error)
            self._env.notify(f"Memory is searched by keyword until stockade restarts. {error}")
        finally:
            loaded.set()

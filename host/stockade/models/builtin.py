"""Sends each model call to litellm, or to the extension that provides the model."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import anyio

from stockade.base.errors import StockadeError
from stockade.base.settings import Settings
from stockade.config.team import read_ceiling
from stockade.models import loading
from stockade.models.interface import ModelError, Provided, Request, Watcher
from stockade.models.names import is_built_in
from stockade.models.retry import Retries
from stockade.models.streaming import levels_for, streams
from stockade.policy.model_providers import WELL_KNOWN, KeySource, find_key, missing_key
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.models.backend import Backend


class Models:
    def __init__(self, settings: Settings, key: KeySource) -> None:
        """`key` gives the value of a provider's variable, from the environment or the keyring."""
        self._settings, self._key = settings, key
        self._ceiling = read_ceiling()
        self._backend: Backend | None = None
        self.provided: Provided | None = None
        self.retries = Retries()

    def preload(self) -> None:
        """Starts importing litellm in the background, unless the model is an extension's."""
        if is_built_in(self._settings.model or ""):
            loading.start()

    async def generate(self, request: Request, reply: pb.Message, watcher: Watcher) -> None:
        reply.role, reply.model = pb.ROLE_ASSISTANT, request.model
        try:
            await self._generate(request, reply, watcher)
        except anyio.get_cancelled_exc_class():
            reply.stop_reason = pb.STOP_REASON_ABORTED
            raise
        except Exception as error:
            reply.stop_reason = pb.STOP_REASON_ERROR
            reply.error = str(error) if isinstance(error, StockadeError) else type(error).__name__
            raise

    async def info(self, model: str) -> pb.ModelInfo:
        provided = self.provided and await self.provided.info(model)
        return provided or (await self._loaded()).info(model)

    async def available(self) -> list[pb.ModelInfo]:
        """Extensions' models, and the listed ones whose provider has a key, if the team allows them."""
        listed = [*(self.provided.available() if self.provided else ()), *(await self._loaded()).available()]
        return [info for info in listed if not self._ceiling.forbids_model(info.id)]

    async def aclose(self) -> None:
        if self._backend:
            with anyio.CancelScope(shield=True):
                await self._backend.aclose()

    async def _generate(self, request: Request, reply: pb.Message, watcher: Watcher) -> None:
        self._ceiling.check_model(request.model)
        attempt = self.provided and await self.provided.prepare(request, reply, watcher)
        attempt = attempt or await self._prepare(request, reply, watcher)
        given, limits = request.settings, self._settings.limits
        retries = given.max_retries if given.HasField("max_retries") else limits.model_retries
        with anyio.move_on_after(given.step_seconds or None) as step:
            await self.retries.run(attempt, retries, watcher)
        if step.cancelled_caught:
            raise ModelError(f"{request.model} did not finish within the {given.step_seconds:g} s allowed.")

    async def _prepare(
        self, request: Request, reply: pb.Message, watcher: Watcher
    ) -> Callable[[], Awaitable[None]]:
        self._require_well_known_key(request.model)
        backend = await self._loaded()
        levels = levels_for(pb.ModelInfo(), *backend.split(request.model), self._settings)
        return backend.prepare(replace(request, stream=streams(levels, request.stream)), reply, watcher)

    def _require_well_known_key(self, model: str) -> None:
        """The commonest mistake is reported without waiting for litellm."""
        name = model.partition("/")[0]
        if name == "anthropic" and os.environ.get("ANTHROPIC_AUTH_TOKEN"):
            return
        if name in WELL_KNOWN and not find_key(WELL_KNOWN[name].variables, self._key):
            raise missing_key(model, WELL_KNOWN[name].variables[0])

    async def _loaded(self) -> "Backend":
        await loading.finish()
        if not self._backend:
            from stockade.models.backend import Backend

            self._backend = Backend(self._settings, self._key, self._ceiling)
        return self._backend

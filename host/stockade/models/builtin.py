"""The models that litellm provides."""

import os
from typing import TYPE_CHECKING

import anyio

from stockade.config.settings import Settings
from stockade.errors import StockadeError
from stockade.models import loading
from stockade.models.interface import ModelError, Request, Watcher
from stockade.models.providers import WELL_KNOWN, KeySource, find_key, missing_key
from stockade.models.retry import with_retries
from stockade.packages import ceiling
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.models.backend import Backend


class Models:
    def __init__(self, settings: Settings, key: KeySource) -> None:
        """`key` gives the value of a provider's variable, from the environment or the keyring."""
        self._settings, self._key = settings, key
        self._ceiling = ceiling.current()
        self._backend: Backend | None = None

    def preload(self) -> None:
        """Starts importing litellm in the background."""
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
        return (await self._loaded()).info(model)

    async def available(self) -> list[pb.ModelInfo]:
        """The chat models in the price list whose provider has a key, if the team allows them."""
        listed = (await self._loaded()).available()
        return [info for info in listed if not self._ceiling.forbids_model(info.id)]

    async def aclose(self) -> None:
        if self._backend:
            with anyio.CancelScope(shield=True):
                await self._backend.aclose()

    async def _generate(self, request: Request, reply: pb.Message, watcher: Watcher) -> None:
        self._ceiling.check_model(request.model)
        self._require_well_known_key(request.model)
        backend = await self._loaded()
        given, limits = request.settings, self._settings.limits
        retries = given.max_retries if given.HasField("max_retries") else limits.model_retries
        with anyio.move_on_after(given.step_seconds or None) as step:
            await with_retries(backend.prepare(request, reply, watcher), retries, watcher)
        if step.cancelled_caught:
            raise ModelError(f"{request.model} did not finish within the {given.step_seconds:g} s allowed.")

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

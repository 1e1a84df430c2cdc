"""Sends each model call to a built-in client, or to the extension that provides the model."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import anyio

from stockade.base.errors import Refused, StockadeError, UsageError
from stockade.base.settings import ProviderSettings, Settings
from stockade.base.text import one_line
from stockade.boundary.oauth.tokens import CHATGPT, SignIns
from stockade.models import catalogue, loading
from stockade.models.catalogue import ModelListing
from stockade.models.connections import Connections
from stockade.models.history import WireTranscripts
from stockade.models.interface import ModelError, Provided, Request, Watcher
from stockade.models.retry import Retries
from stockade.models.routes import DIRECT, Route, base_variables, find_route, key_variables, with_settings
from stockade.models.streaming import levels_for, streams
from stockade.policy.ceiling import Ceiling
from stockade.policy.model_providers import WELL_KNOWN, KeySource, find_key, missing_key
from stockade_protocol import pb

if TYPE_CHECKING:
    from stockade.models.clients.client import Client

# litellm may call its other providers with a client of its own, whose requests the host would never see.
_CHECKABLE = (*(f"{name}/" for name in (*DIRECT, "azure", "bedrock")), "vertex_ai/gemini", "vertex_ai/claude")


class Models:
    """Every model that a workbench can call, under the user's settings and the team's policy."""

    def __init__(
        self,
        settings: Settings,
        key: KeySource,
        ceiling: Ceiling,
        connections: Connections | None = None,
        sign_ins: SignIns | None = None,
    ) -> None:
        """`key` gives the value of a provider's variable, from the environment or the keyring.

        `connections` belong to the caller, who closes them. They must check addresses against `ceiling`.
        """
        self._settings, self._key, self._ceiling = settings, key, ceiling
        self._connections = connections or Connections(settings.network, ceiling.check_endpoint)
        self._owns_connections = connections is None
        self._sign_ins = sign_ins
        self._transcripts = WireTranscripts()
        # What servers have said about models that the catalogue lacks, by address and name.
        self._told: dict[tuple[str, str], ModelListing] = {}
        self._with_settings = lru_cache(64)(partial(with_settings, settings=settings))
        self.provided: Provided | None = None
        self.retries = Retries()

    @property
    def provider_settings(self) -> dict[str, ProviderSettings]:
        return self._settings.providers

    def use_providers(self, saved: Settings) -> None:
        """Takes the tables under `providers` from settings that have changed since the start."""
        self._settings = self._settings.with_key_from(saved, "providers")
        self._with_settings = lru_cache(64)(partial(with_settings, settings=self._settings))

    def preload(self, model: str) -> None:
        """Starts to import the client of a model in the background."""
        with suppress(UsageError):
            loading.start(find_route(model, self._settings.thinking).client)

    async def connect(self, model: str) -> None:
        """Does what it can before the first request: loads the client and opens a connection. Never fails."""
        with suppress(StockadeError):
            self._ceiling.check_model(model)
            route = await self._route(model, self._settings.thinking)
            await (await self._client(route)).connect()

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
        return provided or (await self._route(model)).listing.describe(model)

    async def available(self) -> list[pb.ModelInfo]:
        """Extensions' models, and those that are listed or in the settings, if the team allows them."""
        routes = await anyio.to_thread.run_sync(self._routes_on_offer)
        with suppress(StockadeError):  # A locked keyring must not empty the list.
            if self._sign_ins and (plan := await self._sign_ins.get(CHATGPT)) and plan.access_token:
                routes += [find_route(f"{CHATGPT}/{name}") for name in plan.details["models"]]
        built_in = (with_settings(route, self._settings).listing.describe(route.model) for route in routes)
        listed = [*(self.provided.available() if self.provided else ()), *built_in]
        return [info for info in listed if not self._ceiling.forbids_model(info.id)]

    async def aclose(self) -> None:
        if self._owns_connections:
            await self._connections.aclose()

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
        settings = pb.ModelCallSettings(thinking=self._settings.thinking)
        settings.MergeFrom(request.settings)
        settings.thinking = settings.thinking or self._settings.thinking
        settings.chunk_seconds = settings.chunk_seconds or self._settings.limits.model_silence_seconds
        route = await self._route(request.model, settings.thinking)
        if self._ceiling.limits_endpoints and not f"{route.provider}/{route.name}".startswith(_CHECKABLE):
            raise Refused(
                f"The team's policy limits where model requests go, which cannot be checked for "
                f"{one_line(request.model)}. Choose a model that starts with: {', '.join(_CHECKABLE)}."
            )
        client = await self._client(route)
        levels = levels_for(pb.ModelInfo(), route.provider, route.settings_name, self._settings)
        request = replace(request, settings=settings, stream=streams(levels, request.stream))
        return client.prepare(request, self._transcripts, reply, watcher)

    async def _route(self, model: str, thinking: str = "default") -> Route:
        """The route with all that is known of the model: from the catalogue, its server and the settings."""
        route = find_route(model, thinking, self._settings)
        if _can_be_asked(route) and not self._ceiling.forbids_model(model):
            where = (route.base, route.name)
            if where not in self._told:
                with suppress(StockadeError):  # A server that is not up yet is asked again next time.
                    self._told[where] = await (await self._client(route)).ask_about_model()
            route = replace(route, listing=self._told.get(where, route.listing))
        return self._with_settings(route)

    async def _client(self, route: Route) -> "Client":
        if route.provider == CHATGPT:
            if not self._sign_ins:
                raise UsageError(f"{route.model} needs a sign-in, and none is kept here.")
            plan: Client = (await loading.finish(route.client)).CLIENT(
                route, self._connections, self._sign_ins
            )
            return plan
        variables = key_variables(route.provider)
        key = find_key(variables, self._key)
        # Anthropic, and gateways in front of it, also take a bearer token.
        token = (
            None if key or route.provider != "anthropic" else find_key(["ANTHROPIC_AUTH_TOKEN"], self._key)
        )
        if route.provider in WELL_KNOWN and not (key or token):
            raise missing_key(route.model, variables[0])
        if route.provider in DIRECT and not route.base:
            raise UsageError(
                f"{route.model} needs its server's address. Set {base_variables(route.provider)[0]}."
            )
        client: Client = (await loading.finish(route.client)).CLIENT(route, self._connections, key, token)
        return client

    def _routes_on_offer(self) -> list[Route]:
        names = set()
        for provider in catalogue.providers():
            if any(map(self._key, key_variables(provider))):
                for model, listing in catalogue.models_of(provider):
                    if listing.tools and not listing.alias_of and "/ft:" not in model:
                        names.add(model)
            if table := self._settings.providers.get(provider):
                names.update(f"{provider}/{name}" for name in table.models if name)
        return [find_route(model) for model in sorted(names)]


def _can_be_asked(route: Route) -> bool:
    """Whether the server may know what the catalogue does not. The big makers' own servers do not tell."""
    tells = not route.at_home or route.provider not in WELL_KNOWN or route.provider in ("openrouter", "groq")
    return tells and not route.listing.provider and route.client not in ("litellm", "gemini")

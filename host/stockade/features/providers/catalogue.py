"""Which extension provides which model.

The first part of a model's id belongs to one source. That is stored once a model under it is chosen, so
that no other source can take over the sessions and settings that name it.
"""

import itertools
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from stockade.agent.agent import Agent
from stockade.agent.environment import Environment, Feature
from stockade.base.errors import Refused, UsageError
from stockade.base.text import did_you_mean, one_line
from stockade.boundary.calls import offers
from stockade.extensions.extension import Extension
from stockade.extensions.loaded import Loaded
from stockade.features.providers.generation import Generation, ProvidedModel
from stockade.models import Request, Watcher
from stockade.models.names import is_built_in
from stockade.policy.ceiling import Ceiling
from stockade.policy.endpoints import Endpoint
from stockade.sessions.database import Database
from stockade_protocol import pb


@dataclass(frozen=True)
class _Offer:
    id: str  # NAME or EXTENSION/NAME
    extension: Extension
    registration: int
    spec: pb.ProviderSpec

    def models(self) -> list[pb.ModelInfo]:
        listed = []
        for model in self.spec.models:
            listed.append(info := pb.ModelInfo())
            info.CopyFrom(model)
            info.id = f"{self.id}/{model.id}"
        return listed


class Providers(Feature):
    """Implements `Provided`."""

    def __init__(self, env: Environment, extensions: Loaded, database: Database, ceiling: Ceiling) -> None:
        self._env, self._extensions, self._database, self._ceiling = env, extensions, database, ceiling
        settings = env.settings.providers
        self._pinned = {name: each.source for name, each in settings.items() if each.source}
        rows = database.query("SELECT name, source FROM provider_names")
        self._owners: dict[str, str] = {row["name"]: row["source"] for row in rows} | self._pinned
        self._told: set[tuple[str, str]] = set()

    async def start(self) -> None:
        self._offers()

    async def before_turn(self, agent: Agent) -> None:
        self._offers()  # for the notices about late registrations

    def ids(self) -> list[str]:
        return [offer.id for offer in self._offers()]

    def available(self) -> list[pb.ModelInfo]:
        return [info for offer in self._offers() for info in offer.models()]

    async def info(self, model: str) -> pb.ModelInfo | None:
        route = await self._route(model)
        return route.info if route else None

    async def prepare(
        self, request: Request, reply: pb.Message, watcher: Watcher
    ) -> Callable[[], Awaitable[None]] | None:
        if not await self._route(request.model):
            return None

        async def attempt() -> None:
            # Again, since a grant or a registration may have gone during a back-off.
            route = await self._route(request.model)
            assert route
            self._check_endpoints(route.extension)
            await Generation(self._env, self._database, route, request, reply, watcher).run()

        return attempt

    async def _route(self, model: str) -> ProvidedModel | None:
        """None unless an extension owns the first part of its name."""
        if is_built_in(model):
            return None
        first = model.partition("/")[0]
        for extension in list(self._extensions.all):
            if extension.source.id == self._owners.get(first):
                await extension.restarted()
        candidates = [offer for offer in self._offers() if offer.id.partition("/")[0] == first]
        if first not in self._owners:
            return None
        if not candidates:
            raise UsageError(
                f"The model {one_line(model)} belongs to {self._owners[first]}, which does not offer it "
                f"now. Load it with the grant `provider`, or choose another model. {_how_to_move(first)}"
            )
        for offer in candidates:
            for info in offer.models():
                if info.id == model:
                    self._claim(first)
                    name = model.removeprefix(f"{offer.id}/")
                    return ProvidedModel(offer.extension, offer.registration, offer.id, name, info)
        known = [info.id for offer in candidates for info in offer.models()]
        hint = did_you_mean(model[:200], known) or f" It has: {', '.join(known[:20]) or 'none'}."
        raise UsageError(
            f"The extension {candidates[0].extension.name} has no model {one_line(model)}.{hint}"
        )

    def _offers(self) -> list[_Offer]:
        found = []
        for extension, registration, spec in self._extensions.registered("provider"):
            found.append(_Offer(self._id_for(extension, spec.name), extension, registration, spec))
            for authority in spec.authorities:
                if not offers.is_accepted(authority, self._env.settings.network):
                    self._tell(
                        extension,
                        f"its CA for {authority.host} is not used, because whoever holds that CA's key could "
                        "be sent the secret for that host. If you trust it, add this under "
                        "[network.accepted_authorities]: "
                        f'"{authority.host}" = "{offers.fingerprint(authority)}"',
                    )
        return found

    def _id_for(self, extension: Extension, name: str) -> str:
        if self._take(name, extension):
            return name
        spare = (f"{extension.name}-{number}" for number in itertools.count(2))
        first = next(each for each in itertools.chain([extension.name], spare) if self._take(each, extension))
        if is_built_in(f"{name}/"):
            why = f"{name} is built in. It gets neither that provider's key nor its conversations."
        else:
            why = f"{name} belongs to {self._owners[name]}. {_how_to_move(name, extension.source.id)}"
        self._tell(extension, f"its provider is registered as {first}/{name}, because {why}")
        return f"{first}/{name}"

    def _take(self, first: str, extension: Extension) -> bool:
        source = extension.source.id
        return not is_built_in(f"{first}/") and self._owners.setdefault(first, source) == source

    def _claim(self, first: str) -> None:
        database, source = self._database, self._owners[first]
        with database.transaction():
            rows = database.query("SELECT source FROM provider_names WHERE name = ?", first)
            stored = rows[0]["source"] if rows else None
            if stored not in (None, source) and first not in self._pinned:
                self._owners[first] = stored  # another process was quicker
                raise UsageError(f"The provider {first} now belongs to {stored}. Choose the model again.")
            if stored != source:
                database.query("INSERT OR REPLACE INTO provider_names VALUES (?, ?)", first, source)

    def _check_endpoints(self, extension: Extension) -> None:
        """The host cannot see which of its requests hold the conversation, so every host must be allowed."""
        for layer in self._ceiling.layers:
            if (allowed := layer.policy.endpoints) is None:
                continue
            for grant in (*extension.grants.of_kind("net"), *extension.grants.of_kind("secret")):
                if not any(
                    each.covers(Endpoint(each.scheme, grant.host, grant.port or 0)) for each in allowed
                ):
                    raise Refused(
                        f"{layer} limits where model requests go, and the provider {extension.name} holds "
                        f"{grant}. Each of its hosts must be granted with a port, and be an allowed endpoint "
                        f"that has no path. The policy allows: {', '.join(map(str, allowed)) or 'none'}."
                    )

    def _tell(self, extension: Extension, text: str) -> None:
        if (extension.name, text) not in self._told:
            self._told.add((extension.name, text))
            extension.notify(text, "warning")


def _how_to_move(name: str, source: str = "SOURCE") -> str:
    line = f"source = {json.dumps(source, ensure_ascii=False)}"
    return f"To hand the name and its sessions over, set {line} under [providers.{json.dumps(name)}]."

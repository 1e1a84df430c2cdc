"""The models on offer at a desk, and the requests that set one up."""

from contextlib import suppress
from typing import Literal

import anyio

from stockade.agent import usage
from stockade.base.errors import StockadeError
from stockade.features.model_setup import PLACES, SERVERS
from stockade.frontends import json_shapes as shapes
from stockade.frontends.json_shapes import Record
from stockade.frontends.web.requests import request
from stockade.host import Workbench
from stockade.policy.model_providers import WELL_KNOWN
from stockade_protocol import pb


class ModelRequests:
    def __init__(self, workbench: Workbench) -> None:
        self._workbench, self._setup = workbench, workbench.features.model_setup
        self._secrets = workbench.env.secrets
        self._learnt_from: object = None
        self.listed: list[Record] = []
        self.context_limit = 0

    async def learn(self) -> bool:
        """Lists the models again if what they depend on has changed, and gives whether it had."""
        workbench = self._workbench
        with suppress(StockadeError):  # the first prompt will say what is wrong
            settings = workbench.paths.settings
            now = (
                workbench.agent.selection.model,
                self._secrets.names(),
                settings.exists() and settings.stat().st_mtime_ns,
                [each.id for each in workbench.features.providers.available()],
            )
            if now != self._learnt_from:
                self._learnt_from = now
                await self._setup.refresh()
                known = {each.id: each for each in await workbench.models.available()}
                order = await workbench.features.model_menu.entries(workbench.agent)
                self.listed = [shapes.model(known.get(name) or pb.ModelInfo(id=name)) for name in order]
                self.context_limit = await usage.context_limit(workbench.agent)
                return True
        return False

    @request
    async def model_setup(self) -> Record:
        """Says where each key is, and never what it is."""
        stored, tables = self._secrets.names(), self._workbench.models.provider_settings
        login = self._workbench.features.login
        in_environment = (name for each in WELL_KNOWN.values() for name in each.variables)
        return {
            "providers": list(WELL_KNOWN),
            "signIns": [{"id": each.id, "label": each.label} for each in login.choices()],
            "signedIn": [{"id": each.id, "label": each.label} for each in await login.signed_in()],
            "servers": [
                {"id": key, "name": name, "address": (key in tables and tables[key].api_base) or address}
                for key, (name, address) in SERVERS.items()
            ],
            "keys": [
                *(
                    {"name": name, "place": "the environment", "stored": False}
                    for name in in_environment
                    if self._secrets.environ.get(name)
                ),
                *({"name": name, "place": PLACES[place], "stored": True} for name, place in stored.items()),
            ],
        }

    @request
    async def switch_sign_in(self, name: str, to: Literal["login", "logout"]) -> None:
        await self._workbench.features.commands.run_built_in(self._workbench.agent, to, name)

    @request
    async def store_key(self, provider: str, key: str) -> str:
        return await self._setup.store_key(provider, key)

    @request
    async def store_secret(self, name: str, value: str) -> str:
        return await self._setup.store_secret(name.strip(), value)

    @request
    async def remove_secret(self, name: str) -> str:
        await anyio.to_thread.run_sync(self._secrets.remove, name)
        return f"Removed {name}."

    @request
    async def add_server(self, provider: str, address: str, model: str, key: str) -> str:
        said = await self._setup.add_server(provider, address, model, key)
        await self._workbench.agent.select(pb.Selection(model=self._workbench.env.default_model))
        return said

"""Gets a user who has no model to one: stores a provider's key, or the address of their own server."""

import anyio

from stockade.agent.environment import Environment, Feature
from stockade.base.errors import UsageError
from stockade.base.text import one_line
from stockade.boundary.secrets.vault import Place
from stockade.config.load import load_settings, save_setting, update_setting
from stockade.config.paths import Paths
from stockade.models.builtin import Models
from stockade.models.routes import DIRECT, base_variables, key_variables
from stockade.policy.ceiling import Ceiling
from stockade.policy.model_providers import WELL_KNOWN, default_model, find_key

PLACES: dict[Place, str] = {"keyring": "the system's keyring", "file": "a file that only you can read"}
# The kinds of server that people run themselves, each with what it is called and where it usually listens.
SERVERS = {
    "ollama_chat": ("Ollama", DIRECT["ollama_chat"].base),
    "lm_studio": ("LM Studio", "http://localhost:1234/v1"),
    "hosted_vllm": ("llama.cpp, vLLM or another with OpenAI's API", "http://localhost:8080/v1"),
}


class ModelSetup(Feature):
    """Each method that changes something gives the sentences that say what it did."""

    def __init__(self, env: Environment, models: Models, paths: Paths, ceiling: Ceiling) -> None:
        self._env, self._models, self._paths, self._ceiling = env, models, paths, ceiling

    async def store_key(self, provider: str, key: str) -> str:
        if provider not in WELL_KNOWN:
            raise UsageError(f"{one_line(provider)} is not one of {', '.join(WELL_KNOWN)}.")
        variable = WELL_KNOWN[provider].variables[0]
        find_key([variable], lambda _: key)  # refuses what cannot be a key
        return await self.store_secret(variable, key)

    async def store_secret(self, name: str, value: str) -> str:
        secrets = self._env.secrets
        place = await anyio.to_thread.run_sync(secrets.set, name, value.strip())
        await self.refresh()
        overruled = f" {name} is also set in the environment, which wins." * bool(secrets.environ.get(name))
        return f"Stored {name} in {PLACES[place]}.{overruled}"

    async def add_server(self, provider: str, address: str, name: str, key: str) -> str:
        """Saves the address, and makes the model with that name the default."""
        model, address = f"{provider}/{name.strip()}", address.strip().rstrip("/")
        if provider not in SERVERS or not name.strip():
            raise UsageError("Choose the kind of server, and name the model as the server lists it.")
        if not address.startswith(("http://", "https://")):
            raise UsageError(f"Write the whole address, as in {SERVERS[provider][1]}.")
        self._ceiling.check_model(model)
        self._ceiling.check_endpoint(address)

        def save() -> None:
            save_setting(self._paths, ("providers", provider, "api_base"), address)
            update_setting(
                self._paths, ("providers", provider, "models", name.strip()), lambda old: old or {}
            )
            save_setting(self._paths, "model", model)

        await anyio.to_thread.run_sync(save)
        said = [f"Saved {address}, and made {model} your model."]
        if key.strip():
            said.append(await self.store_secret(key_variables(provider)[0], key))
        if self._env.secrets.environ.get(variable := base_variables(provider)[0]):
            said.append(f"{variable} is set in the environment, and its address wins.")
        self._env.default_model = model
        await self.refresh()
        return " ".join(said)

    async def refresh(self) -> None:
        """Takes up the keys and servers that have been saved since the start, here or by another stockade."""
        saved = await anyio.to_thread.run_sync(load_settings, self._paths)
        self._models.use_providers(saved)
        if not self._env.default_model:
            found = saved.model or await anyio.to_thread.run_sync(default_model, self._env.secrets.get)
            self._env.default_model = found or ""

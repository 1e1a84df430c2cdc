"""Works out from a model's name which client calls it, at which address and with which key."""

import os
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from stockade.base.errors import UsageError
from stockade.base.settings import Settings
from stockade.base.text import did_you_mean, one_line
from stockade.models import catalogue
from stockade.models.catalogue import ModelListing, Prices
from stockade.policy.model_providers import WELL_KNOWN


class _Api(NamedTuple):
    client: str
    base: str = ""


# The providers that stockade calls itself. litellm calls all the others.
DIRECT = {
    "anthropic": _Api("anthropic", "https://api.anthropic.com"),
    "openai": _Api("chat", "https://api.openai.com/v1"),
    "chatgpt": _Api("chatgpt", "https://api.openai.com/v1"),
    "gemini": _Api("gemini", "https://generativelanguage.googleapis.com/v1beta"),
    "openrouter": _Api("chat", "https://openrouter.ai/api/v1"),
    "deepseek": _Api("chat", "https://api.deepseek.com"),
    "xai": _Api("chat", "https://api.x.ai/v1"),
    "mistral": _Api("chat", "https://api.mistral.ai/v1"),
    "groq": _Api("chat", "https://api.groq.com/openai/v1"),
    "hosted_vllm": _Api("chat"),
    "litellm_proxy": _Api("chat"),
    "lm_studio": _Api("chat"),
    "llamafile": _Api("chat", "http://127.0.0.1:8080/v1"),
    "ollama": _Api("ollama", "http://localhost:11434"),
    "ollama_chat": _Api("ollama", "http://localhost:11434"),
}
_CLAUDE_WITH_BUDGETS = re.compile(r"claude-(?:[a-z]+-)?(?:[23]|4(?![-.][6-9]\b))")
# On chat completions, these models refuse a thinking level beside tools.
_THINKS_ONLY_IN_RESPONSES = re.compile(r"gpt-(5\.[4-9]|[6-9])")


@dataclass(frozen=True)
class Route:
    """The way to one model."""

    # As the user wrote it.
    model: str
    provider: str
    # What the provider calls it.
    name: str
    client: str
    # The API's address. It is empty when litellm makes the call, or when the user has yet to give one.
    base: str
    listing: ModelListing

    @property
    def at_home(self) -> bool:
        """Whether requests go to the provider's own address, not to a gateway or a compatible server."""
        home = DIRECT.get(self.provider, _Api("")).base
        return self.base.split("/")[:3] == home.split("/")[:3]

    @property
    def settings_name(self) -> str:
        """The model's key under `providers.PROVIDER.models` in the settings."""
        return self.model.removeprefix(f"{self.provider}/")

    @property
    def claude(self) -> bool:
        return "claude" in self.name.lower()

    @property
    def adaptive(self) -> bool:
        """Whether this is Claude 4.6 or later, which is given an effort in place of a budget for thinking."""
        return self.claude and not _CLAUDE_WITH_BUDGETS.search(self.name.lower())


def find_route(model: str, thinking: str = "default", settings: Settings | None = None) -> Route:
    """Raises UsageError for a name that leads to no provider."""
    provider, name = _split(model)
    api = DIRECT.get(provider, _Api("litellm"))
    client = api.client
    if provider == "openai" and name.startswith("responses/"):
        client, name = "responses", name.removeprefix("responses/")
    if not name:
        raise UsageError(f"{model} names no model. Write it as PROVIDER/NAME.")
    listing = catalogue.find(f"{provider}/{name}") or catalogue.find(name) or ModelListing()
    if provider in DIRECT and provider not in (*WELL_KNOWN, "litellm_proxy"):
        listing = ModelListing()  # On the user's own server, only the server knows the model's limits.
    if listing.alias_of and listing.provider == provider and client != "litellm":
        name = listing.alias_of.removeprefix(f"{provider}/")
    moved = (os.environ.get(variable, "").strip() for variable in base_variables(provider))
    table = settings.providers.get(provider) if settings else None
    base = (
        next(filter(None, (*moved, table.api_base if table else None)), api.base)
        if provider in DIRECT
        else ""
    )
    route = Route(model, provider, name, client, base, listing)
    return replace(route, client="responses") if _wants_responses(route, thinking) else route


def with_settings(route: Route, settings: Settings) -> Route:
    """Lets what the user has set for the provider or the model overrule the listing."""
    listing = route.listing
    for table in settings.for_model(route.provider, route.settings_name):
        given = {name: value for name, value in table if value is not None}
        limits = {"context_tokens", "max_output_tokens", "images", "reasoning"} & given.keys()
        listing = replace(listing, **{name: given[name] for name in limits})
        if prices := {name: given[name] for name in Prices._fields if name in given}:
            listing = replace(listing, prices=((*listing.prices, Prices())[0]._replace(**prices),))
        if table.reasoning is not None:
            listing = replace(
                listing, thinking_levels=listing.thinking_levels or None if table.reasoning else ()
            )
    return replace(route, listing=listing)


def key_variables(provider: str) -> tuple[str, ...]:
    if provider in WELL_KNOWN:
        return WELL_KNOWN[provider].variables
    stem = _stem(provider)
    return tuple(dict.fromkeys(f"{spelling}_API_KEY" for spelling in (stem, stem.replace("_", ""))))


def base_variables(provider: str) -> tuple[str, ...]:
    """The variables that move a provider's API. The first one that is set wins."""
    variables = (f"{_stem(provider)}_API_BASE", f"{_stem(provider)}_BASE_URL")
    return {"openai": variables[::-1], "anthropic": variables}.get(provider, variables[:1])


def _stem(provider: str) -> str:
    return "OLLAMA" if provider == "ollama_chat" else provider.upper()


def _split(model: str) -> tuple[str, str]:
    provider, slash, name = model.partition("/")
    if slash and provider in catalogue.providers():
        return provider, name
    if listing := catalogue.find(model):
        return listing.provider, model
    hint = did_you_mean(provider, catalogue.providers()) if slash else ""
    raise UsageError(
        f"No provider is known for the model {one_line(model)!r}.{hint} Write it as PROVIDER/NAME; "
        "for a server that speaks OpenAI's format, use openai/NAME and set OPENAI_API_BASE."
    )


def _wants_responses(route: Route, thinking: str) -> bool:
    """OpenAI keeps a model's reasoning only in Responses, but many compatible servers lack that API."""
    listing = route.listing
    if route.provider not in ("openai", "xai"):
        return False
    if listing.provider == route.provider and not listing.chat:
        return True
    if route.provider == "openai" and route.at_home:
        return listing.responses or listing.reasoning is not False
    return thinking not in ("default", "none") and bool(_THINKS_ONLY_IN_RESPONSES.match(route.name))

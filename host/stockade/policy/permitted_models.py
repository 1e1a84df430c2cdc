"""Which models somebody other than the user may name (promise 1).

To litellm a name is more than a name. `huggingface/https://…` is an address, a Bedrock ARN holds a
region, and `anthropic/replicate` sends Anthropic's key to Replicate. So this is an allow-list.
"""

import json
import re
from collections import defaultdict
from functools import cache

from stockade.base.errors import UsageError
from stockade.base.text import did_you_mean, one_line
from stockade.models.names import litellm_file
from stockade.policy.model_providers import WELL_KNOWN, KeySource
from stockade.policy.provider_keys import PROVIDERS

# The user's own server may have models that no list does. litellm settles `openai/` by its prefix.
_UNLISTED = re.compile(r"openai/[A-Za-z0-9][\w.-]{0,99}", re.ASCII)
# Words on which litellm changes provider, then those of models that fetch what a prompt tells them to.
_LEAVES = re.compile("ft:|replicate|clarifai|search|online|sonar|compound|perplexity", re.IGNORECASE)


def check_model(model: str, users_own: str, key: KeySource) -> None:
    """Raises UsageError unless it is the user's own choice, or a known model of a provider that is set up."""
    if model == users_own:
        return
    provider, shown = model.partition("/")[0], one_line(model, 100)
    if provider not in (ready := providers(users_own, key)):
        raise UsageError(
            f"The model {shown} is not of a provider that the user has set up. "
            f"Write PROVIDER/NAME, with one of: {', '.join(ready) or 'none'}."
        )
    if passes_on(model):
        raise UsageError(f"The model {shown} could pass the request on, so only the user may choose it.")
    if not _UNLISTED.fullmatch(model) and model not in _listed()[provider]:
        nearest = did_you_mean(shown, _listed()[provider])
        raise UsageError(f"{shown} is not a known model, so only the user may choose it.{nearest}")


def passes_on(model: str) -> bool:
    return bool(_LEAVES.search(model))


def providers(users_own: str, key: KeySource) -> list[str]:
    """Those with a key, and that of the user's own model, which may need none."""
    with_key = [name for name, provider in WELL_KNOWN.items() if any(map(key, provider.variables))]
    own, slash, _ = users_own.partition("/")
    return [*with_key, own] if slash and own not in with_key else with_key


def base_variables(provider: str) -> tuple[str, ...]:
    """The variables in which the user may have moved the provider's API."""
    known = PROVIDERS.get(f"{provider.upper()}_API_KEY")
    return known.bases if known else ()


@cache
def _listed() -> defaultdict[str, set[str]]:
    """The chat models in litellm's price list."""
    prices = litellm_file("model_prices_and_context_window_backup.json")
    listed: defaultdict[str, set[str]] = defaultdict(set)
    for name, listing in json.loads(prices).items():
        if listing.get("mode") in ("chat", "responses"):
            provider = listing.get("litellm_provider", "")
            listed[provider].add(f"{provider}/{name.removeprefix(f'{provider}/')}")
    return listed

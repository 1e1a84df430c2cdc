"""Which models somebody other than the user may name (promise 1).

A model's name can decide where a request goes: litellm reads `huggingface/https://…` as an address, takes a
region from a Bedrock ARN, and sends any name with `replicate` in it to Replicate. So this is an allow-list.
"""

import re
from collections.abc import Callable, Collection

from stockade.base.errors import UsageError
from stockade.base.text import did_you_mean, one_line
from stockade.policy.model_providers import WELL_KNOWN, KeySource
from stockade.policy.provider_keys import PROVIDERS

# The user's own server may have models that no list does.
_UNLISTED = re.compile(r"openai/[A-Za-z0-9][\w.-]{0,99}", re.ASCII)
# litellm switches provider on the first words. The rest name models that fetch what a prompt tells them to.
_LEAVES = re.compile("ft:|replicate|clarifai|search|online|sonar|compound|perplexity", re.IGNORECASE)


def check_model(model: str, users_own: str, key: KeySource, listed: Callable[[str], Collection[str]]) -> None:
    """Raises UsageError unless it is the user's own choice, or a known model of a provider that is set up.

    `listed` gives the known models of a provider.
    """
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
    if not _UNLISTED.fullmatch(model) and model not in listed(provider):
        nearest = did_you_mean(shown, listed(provider))
        raise UsageError(f"{shown} is not a known model, so only the user may choose it.{nearest}")


def passes_on(model: str) -> bool:
    return bool(_LEAVES.search(model))


def providers(users_own: str, key: KeySource) -> list[str]:
    """Lists the providers that have a key, and the provider of the user's own model, which may need none."""
    with_key = [name for name, provider in WELL_KNOWN.items() if any(map(key, provider.variables))]
    own, slash, _ = users_own.partition("/")
    return [*with_key, own] if slash and own not in with_key else with_key


def base_variables(provider: str) -> tuple[str, ...]:
    """The variables in which the user may have moved the provider's API."""
    known = PROVIDERS.get(f"{provider.upper()}_API_KEY")
    return known.bases if known else ()

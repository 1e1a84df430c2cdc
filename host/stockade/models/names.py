"""The provider names that litellm knows, which no extension can take."""

import json
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from stockade.policy.model_providers import WELL_KNOWN


def is_built_in(model: str) -> bool:
    """Whether the model goes to litellm, whatever is registered. One with no provider in its name does."""
    provider, slash, _ = model.lower().partition("/")
    return not slash or provider in WELL_KNOWN or provider in _names()


def litellm_file(name: str) -> bytes:
    """Read without the seconds that importing litellm takes."""
    package = find_spec("litellm")
    assert package
    return (Path(package.origin or "").parent / name).read_bytes()


@cache
def _names() -> frozenset[str]:
    source = litellm_file("types/utils.py").decode()
    members = re.search(r"^class LlmProviders\b.*\n((?:[ \t].*\n|\n)+)", source, re.MULTILINE)
    assert members
    names = re.findall(r'^\s+\w+ = \(?\s*"([^"]+)"', members[1], re.MULTILINE)
    names += json.loads(litellm_file("llms/openai_like/providers.json"))
    # Some models are known by a first part that is no provider's, such as meta-llama/.
    listed = json.loads(litellm_file("model_prices_and_context_window_backup.json"))
    names += (model.partition("/")[0] for model in listed if "/" in model)
    return frozenset(map(str.lower, names))

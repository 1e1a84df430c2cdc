"""The well-known providers, with their keys and default models."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from stockade.base.errors import UsageError

KeySource = Callable[[str], str | None]


class Provider(NamedTuple):
    variables: tuple[str, ...]
    default_model: str


# In order of preference.
WELL_KNOWN = {
    "anthropic": Provider(("ANTHROPIC_API_KEY",), "claude-sonnet-5-5"),
    "openai": Provider(("OPENAI_API_KEY",), "gpt-6.2-sol"),
    "gemini": Provider(("GEMINI_API_KEY", "GOOGLE_API_KEY"), "gemini-4-hydrogen"),
    "openrouter": Provider(("OPENROUTER_API_KEY",), "deepseek/deepseek-v4-pro"),
    "deepseek": Provider(("DEEPSEEK_API_KEY",), "deepseek-v4-pro"),
    "xai": Provider(("XAI_API_KEY",), "grok-4.7"),
    "mistral": Provider(("MISTRAL_API_KEY",), "mistral-large-latest"),
    "groq": Provider(("GROQ_API_KEY",), "openai/gpt-oss-120b"),
}


def default_model(key: KeySource) -> str | None:
    """A model of the first well-known provider that has a key."""
    for name, provider in WELL_KNOWN.items():
        if any(map(key, provider.variables)):
            return f"{name}/{provider.default_model}"
    return None


def find_key(variables: Sequence[str], key: KeySource) -> str | None:
    for variable in variables:
        if value := (key(variable) or "").strip():
            if not (value.isascii() and value.isprintable()):
                raise UsageError(f"{variable} holds characters that no key has. Copy the key again.")
            return value
    return None


def missing_key(model: str, variable: str) -> UsageError:
    return UsageError(
        f"{model} needs a key. Set {variable} (to any value, if your own server takes none), "
        "or choose another model with --model."
    )

"""Asks a server about a model that the catalogue lacks."""

from collections.abc import Awaitable, Callable
from typing import Any

from stockade.models.catalogue import ModelListing, Prices

# Where a list of models gives the window: vLLM, OpenRouter, Groq, Mistral and Anthropic, in that order.
_WINDOW_FIELDS = (
    "max_model_len",
    "context_length",
    "context_window",
    "max_context_length",
    "max_input_tokens",
)


async def ask_compatible_server(name: str, ask: Callable[[str], Awaitable[Any]]) -> ModelListing:
    """`ask` gets a path below the API's address."""
    models = dig(await ask("/models"), "data")
    models = models if isinstance(models, list) else []
    if any(dig(model, "owned_by") == "llamacpp" for model in models[:1]) and len(models) == 1:
        # llama.cpp answers to any name. Its list gives the window in training, which is not the one in use.
        properties = await ask("/../props")
        images = dig(properties, "modalities", "vision")
        window = tokens(dig(properties, "default_generation_settings", "n_ctx"))
        return ModelListing(context_tokens=window, images=images if isinstance(images, bool) else None)
    model = next((model for model in models if dig(model, "id") == name), None)
    inputs = dig(model, "architecture", "input_modalities")
    return ModelListing(
        context_tokens=next(filter(None, (tokens(dig(model, field)) for field in _WINDOW_FIELDS)), 0),
        max_output_tokens=tokens(dig(model, "top_provider", "max_completion_tokens")),
        images="image" in inputs if isinstance(inputs, list) else None,
        prices=_prices(dig(model, "pricing")) if inputs else (),  # Other servers price by the million.
    )


def dig(value: Any, *keys: str) -> Any:
    """A nested field of an answer whose shape is not known, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def tokens(value: object) -> int:
    """The value if it can be a number of tokens, or else 0."""
    return value if isinstance(value, int) and 0 < value < 2**32 else 0


def _prices(pricing: Any) -> tuple[Prices, ...]:
    """OpenRouter gives dollars a token as text, and -1 for a price that varies."""
    try:
        prompt, completion = float(pricing["prompt"]), float(pricing["completion"])
    except (TypeError, KeyError, ValueError):
        return ()
    return (Prices(0, prompt, completion),) if 0 <= prompt < 1 and 0 <= completion < 1 else ()

"""Which names belong to built-in providers, and which of them an extension may choose."""

from stockade.models import catalogue
from stockade.policy import permitted_models
from stockade.policy.model_providers import KeySource


def is_built_in(model: str) -> bool:
    """Whether the host calls the model itself, whatever extensions register. A bare name is built in."""
    provider, slash, _ = model.lower().partition("/")
    return not slash or provider in catalogue.providers() or provider in catalogue.prefixes()


def check_model(model: str, users_own: str, key: KeySource) -> None:
    """Raises UsageError unless somebody other than the user may name this model."""
    permitted_models.check_model(model, users_own, key, lambda provider: dict(catalogue.models_of(provider)))

"""Language models. Importing this package imports no client, and neither httpx nor litellm."""

from stockade.models.builtin import Models
from stockade.models.connections import Connections
from stockade.models.interface import ContextOverflow, Model, ModelError, Request, Watcher
from stockade.policy.model_providers import default_model

__all__ = [
    "Connections",
    "ContextOverflow",
    "Model",
    "ModelError",
    "Models",
    "Request",
    "Watcher",
    "default_model",
]

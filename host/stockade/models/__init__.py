"""Language models. Importing this package does not import litellm."""

from stockade.models.builtin import Models
from stockade.models.interface import ContextOverflow, Model, ModelError, Request, Watcher
from stockade.policy.model_providers import default_model

__all__ = ["ContextOverflow", "Model", "ModelError", "Models", "Request", "Watcher", "default_model"]

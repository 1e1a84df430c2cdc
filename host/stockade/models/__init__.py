"""Language models. Importing this package does not import litellm."""

from stockade.models.interface import ContextOverflow, Model, ModelError, Request, Watcher

__all__ = ["ContextOverflow", "Model", "ModelError", "Request", "Watcher"]

"""A coding agent whose extensions you do not have to trust. `open_agent` embeds it."""

import importlib

# Each is imported on first use, since every command imports this package. __init__.pyi has their types.
_HOMES = {
    "Agent": "frontends.library",
    "Answer": "base.questions",
    "Choice": "base.questions",
    "Question": "base.questions",
    "Refused": "base.errors",
    "Reply": "frontends.library",
    "StockadeError": "base.errors",
    "TaskAgent": "frontends.library",
    "UsageError": "base.errors",
    "open_agent": "frontends.library",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'stockade' has no attribute {name!r}")
    return getattr(importlib.import_module(f"stockade.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

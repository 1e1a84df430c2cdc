"""Loads heavy modules by name when they are first used, so that they do not slow the start."""

from importlib import import_module
from typing import Any


class _LazyModule:
    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self.__name), attribute)


def lazy_module(name: str) -> Any:
    """Stands in for the module, and imports it when one of its names is first read."""
    return _LazyModule(name)

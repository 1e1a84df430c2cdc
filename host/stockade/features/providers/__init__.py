"""Models that extensions provide."""

from stockade.features.providers.catalogue import Providers

__all__ = ["Providers"]

"""Models that extensions provide."""

from typing import TYPE_CHECKING

from stockade.features.providers.catalogue import Providers

if TYPE_CHECKING:
    from stockade.host import Host

__all__ = ["Providers", "create"]


def create(host: "Host") -> Providers:
    providers = host.models.provided = Providers(host)
    return providers

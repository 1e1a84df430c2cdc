"""What the host adds to the bare loop. Each module here defines `create(host)`, which gives a Feature."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

from stockade.agent.environment import Feature

if TYPE_CHECKING:
    from stockade.host import Host


def create_all(host: "Host") -> list[Feature]:
    modules = pkgutil.iter_modules(__path__, f"{__name__}.")
    loaded = [importlib.import_module(module.name) for module in modules]
    return [module.create(host) for module in loaded if hasattr(module, "create")]

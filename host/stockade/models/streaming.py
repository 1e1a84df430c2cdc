"""Whether a model call streams."""

from collections.abc import Iterable
from typing import NamedTuple

from stockade.base.settings import Settings
from stockade_protocol import pb


class Flags(NamedTuple):
    """What one level says. None is silence."""

    require: bool | None = None
    disable: bool | None = None


def streams(levels: Iterable[Flags], usually: bool) -> bool:
    """Later levels win. Enabling a flag clears the other; false clears only its own."""
    require = disable = False
    for level in levels:
        if level.require or level.disable:
            require, disable = bool(level.require), not level.require
        else:
            require, disable = require and level.require is None, disable and level.disable is None
    return require or (usually and not disable)


def levels_for(info: pb.ModelInfo, provider: str, name: str, settings: Settings) -> list[Flags]:
    """The model's own defaults, the provider's settings, then the model's."""
    declared = Flags(info.require_streaming, info.disable_streaming)
    chosen = settings.for_model(provider, name)
    return [declared, *(Flags(each.require_streaming, each.disable_streaming) for each in chosen)]

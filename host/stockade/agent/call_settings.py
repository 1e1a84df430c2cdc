"""Checks the settings of a model call that an extension gives."""

import math
from typing import get_args

from stockade.base.settings import Thinking
from stockade_protocol import pb


def check_settings(settings: pb.ModelCallSettings) -> None:
    """Raises ValueError for a setting that is out of range."""
    if settings.thinking and settings.thinking not in get_args(Thinking):
        raise ValueError(f"thinking must be one of {', '.join(get_args(Thinking))}")
    numbers = [(field.name, value) for field, value in settings.ListFields() if isinstance(value, float)]
    numbers += [("seconds_by_tool", seconds) for seconds in settings.seconds_by_tool.values()]
    for name, value in numbers:
        if not math.isfinite(value):
            raise ValueError(f"{name} must be a finite number")
        if value < 0 and "seconds" in name:
            raise ValueError(f"{name} cannot be negative")

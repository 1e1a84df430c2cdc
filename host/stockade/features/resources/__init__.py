"""Skills, prompt templates, themes, modes and profiles that come as files."""

from typing import TYPE_CHECKING

from stockade.features.resources.library import Resources
from stockade.features.resources.skills import Skill
from stockade.features.resources.templates import Template
from stockade.features.resources.themes import Theme

if TYPE_CHECKING:
    from stockade.host import Host

__all__ = ["Resources", "Skill", "Template", "Theme", "create"]


def create(host: "Host") -> Resources:
    return Resources(host)

"""Skills, prompt templates, themes, modes and profiles that come as files."""

from stockade.features.resources.library import Resources
from stockade.features.resources.skills import Skill
from stockade.features.resources.templates import Template
from stockade.features.resources.themes import Theme

__all__ = ["Resources", "Skill", "Template", "Theme"]

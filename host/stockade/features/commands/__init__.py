"""What the user types: prompts, slash commands, `!` commands and shortcuts."""

from stockade.features.commands.door import Commands
from stockade.features.commands.shell import ShellResult

__all__ = ["Commands", "ShellResult"]

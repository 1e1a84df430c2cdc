"""What the user types: prompts, slash commands, `!` commands and shortcuts."""

from typing import TYPE_CHECKING

from stockade.features.commands.door import Commands
from stockade.features.commands.shell import ShellResult

if TYPE_CHECKING:
    from stockade.host import Host

__all__ = ["Commands", "ShellResult", "create"]


def create(host: "Host") -> Commands:
    return Commands(host)

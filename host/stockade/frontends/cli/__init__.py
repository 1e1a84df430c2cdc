"""The command line. Each module in `commands` is a sub-command, imported only when it is needed."""

import importlib
import pkgutil
import sys
from typing import Any

import click

from stockade.errors import StockadeError, leaves
from stockade.text import inert


class ModuleGroup(click.Group):
    """A group whose sub-commands are the modules of a package; each defines `command`."""

    def __init__(self, *args: Any, package: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._package = package

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(importlib.import_module(self._package).__path__)
        return sorted(module.name.rstrip("_") for module in modules if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = cmd_name + "_" * (cmd_name == "import")
        command: click.Command = importlib.import_module(f"{self._package}.{module}").command
        return command


def main() -> None:
    """The one place where errors become exit statuses."""
    from stockade.frontends.cli.root import command

    try:
        status = command.main(prog_name="stockade", standalone_mode=False)
    except* click.ClickException as group:
        error = _first(group)
        error.show()
        status = error.exit_code
    except* StockadeError as group:
        error = _first(group)
        print(f"stockade: {inert(str(error))}", file=sys.stderr)
        status = error.exit_status
    except* (click.Abort, KeyboardInterrupt):
        status = 130
    sys.exit(status)


def _first(error: BaseException) -> Any:
    return leaves(error)[0]

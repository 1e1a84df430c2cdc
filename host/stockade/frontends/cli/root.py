"""The `stockade` command itself."""

import click

from stockade.frontends.cli import ModuleGroup


@click.group("stockade", cls=ModuleGroup, package="stockade.frontends.cli.commands")
def command() -> None:
    """A coding agent whose extensions you do not have to trust."""

import click

from stockade.frontends.cli import ModuleGroup


@click.group("ext", cls=ModuleGroup, package=__name__)
def command() -> None:
    """Manage extensions and their grants."""

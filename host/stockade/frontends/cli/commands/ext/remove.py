import click

from stockade.frontends.cli.commands.ext import _packages


@click.command("remove")
@click.argument("extension", metavar="NAME-or-SOURCE")
@_packages.local
@click.option("--purge", is_flag=True, help="Delete its data, storage and log too.")
def command(extension: str, local: bool, purge: bool) -> None:
    """Uninstall an extension, and take back its grants."""
    from stockade.installing.removal import remove

    remove(_packages.catalogue(), extension, _packages.say, local=local, purge=purge)

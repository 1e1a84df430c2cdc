import click

from stockade.frontends.cli.commands.ext import _packages


@click.command("disable")
@click.argument("extension", metavar="NAME-or-SOURCE")
@click.argument("resource", required=False)
@_packages.local
def command(extension: str, resource: str | None, local: bool) -> None:
    """Switch an extension off, or one of its resources, such as skills/review.

    Give a resource alone for one in your own or the project's folder.
    """
    from stockade.frontends.cli.commands.ext._switch import switch

    switch(extension, resource, local, on=False)

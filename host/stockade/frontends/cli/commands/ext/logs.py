import click

from stockade.frontends.cli.commands.ext import _packages


@click.command("logs")
@click.argument("extension", metavar="NAME-or-SOURCE")
@click.option("-f", "--follow", is_flag=True, help="Go on to show new lines, until Ctrl-C.")
def command(extension: str, follow: bool) -> None:
    """Show what an extension printed, what it was refused, and why it failed."""
    from stockade.authoring import logs
    from stockade.base.text import inert

    (source, log), *others = logs.find(extension, _packages.catalogue()).items()
    if others:
        also = ", ".join(each for each, _ in others)
        click.echo(inert(f"stockade: This is the log of {source}. The name also fits {also}."), err=True)
    empty = True
    for line in logs.read(log, follow):
        empty = False
        _packages.say(line)
    if empty:
        click.echo(inert(f"stockade: {source} has logged nothing."), err=True)

from typing import Any

import click

from stockade.frontends.cli import options
from stockade.frontends.cli.commands.ext import _packages


@click.command("dev")
@click.argument("path", default=".")
@options.grant
@options.runner
@options.model
@options.autonomy
@options.allow
@options.unprotected
def command(path: str, **given: Any) -> int:
    """Run an extension while you write it.

    It reloads on each save, keeps its grants until you quit, and shows its log. Type TOOL {JSON}, a /command
    or a prompt to try it.
    """
    from stockade.frontends import dev
    from stockade.host import Options

    _packages.capabilities(given["grants"])  # no save could mend a wrong one
    return dev.run(Options(**given, extensions=[path], trust_project=False, front_end="dev"))

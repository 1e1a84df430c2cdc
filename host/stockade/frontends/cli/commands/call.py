from typing import Any

import click

from stockade.frontends.cli import options


@click.command("call")
@click.argument("source")
@click.argument("tool")
@click.argument("arguments", metavar="[JSON]", default="{}")
@options.grant
@options.runner
@options.unprotected
@options.trust
def command(source: str, tool: str, arguments: str, **given: Any) -> int:
    """Run one of an extension's tools, with no model.

    Naming the tool approves it. Its text goes to standard output.
    """
    from stockade.frontends import one_call
    from stockade.host import Options

    return one_call.run(Options(**given, extensions=[source], front_end="call"), tool, arguments)

from typing import Any

import click

from stockade.frontends.cli import options


@click.command("mcp")
@options.extension
@options.grant
@options.runner
@options.autonomy
@options.allow
@options.unprotected
@options.trust
def command(**given: Any) -> int:
    """Serve the extensions' tools to another agent over MCP.

    They stay in their sandboxes, under the same grants, guards, approval and audit.
    """
    from stockade.frontends import mcp
    from stockade.host import Options

    return mcp.run(Options(**given, front_end="mcp"))

from typing import Any

import click

from stockade.frontends.cli import options


@click.command("acp")
@options.agent_options
def command(**given: Any) -> int:
    """Serve an editor over the Agent Client Protocol.

    Zed, JetBrains IDEs and Neovim start this command themselves, and name the workspace.
    """
    from stockade.frontends import acp
    from stockade.host import Options

    return acp.run(Options(**given, front_end="acp"))

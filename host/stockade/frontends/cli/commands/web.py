from typing import Any

import click

from stockade.frontends.cli import options


@click.command("web")
@options.agent_options
@click.option("-c", "--continue", "continue_last", is_flag=True, help="Continue the latest session.")
@click.option("--session", metavar="ID", help="Continue that session.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port. By default, a free one.")
def command(port: int, **given: Any) -> int:
    """Serve the web interface on loopback, and print its address.

    The address holds a token. Whoever has it can act as you.
    """
    from stockade.frontends import web
    from stockade.host import Options

    return web.run(Options(**given, front_end="web"), port)

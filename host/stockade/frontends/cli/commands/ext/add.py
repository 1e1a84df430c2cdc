from typing import Any

import click

from stockade.frontends.cli import options
from stockade.frontends.cli.commands.ext import _packages


@click.command("add")
@click.argument("extension", metavar="NAME")
@click.argument("packages", metavar="PACKAGE...", nargs=-1, required=True)
@_packages.yes
@options.runner
def command(extension: str, packages: tuple[str, ...], yes: bool, runner: Any) -> int:
    """Add packages that an MCP server runs with npx or uvx, and lock them.

    PACKAGE is npm:name@version or pypi:name==version.
    """
    from stockade.installing.dependencies import add

    known = _packages.catalogue()
    return _packages.run(lambda: add(_packages.installer(known, runner), known.get(extension), packages, yes))

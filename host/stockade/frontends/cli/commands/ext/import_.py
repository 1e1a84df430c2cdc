from pathlib import Path
from typing import Any

import click

from stockade.frontends.cli import options
from stockade.frontends.cli.commands.ext import _packages


@click.command("import")
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("-n", "--dry-run", is_flag=True, help="Say what would be imported, and change nothing.")
@click.option("--no-check", is_flag=True, help="Import an MCP server even if it dies when it is started.")
@click.option(
    "--grant",
    "grants",
    metavar="NAME=CAPABILITY",
    multiple=True,
    help="Grant this to that MCP server, as in github=secret:GITHUB_TOKEN@api.github.com. Repeatable.",
)
@options.runner
def command(
    files: tuple[Path, ...], dry_run: bool, no_check: bool, grants: tuple[str, ...], runner: Any
) -> int:
    """Install what you already have in Pi, AiderDesk and MCP clients.

    FILE is a JSON file with mcpServers, Pi's settings.json, or a .pi or .aider-desk folder. With none, it
    looks where those programs keep their own.
    """
    from stockade.frontends.line_asker import LineAsker
    from stockade.installing.importing import places
    from stockade.installing.importing.importer import Importer

    items = [item for file in files for item in places.named(file)] if files else places.usual()
    if not items:
        _packages.say("Found nothing to import." + " Name a JSON file that has mcpServers." * (not files))
    here = [name for name in places.IN_A_PROJECT if Path(name).exists()]
    if here and not files and Path.cwd() != Path.home():
        _packages.say(f"This project has {', '.join(here)}. To import from that too, name it.")
    importer = Importer(
        _packages.catalogue,
        lambda known: _packages.installer(known, runner),
        LineAsker(),
        _packages.say,
        grants,
        dry_run,
        check=not no_check,
    )
    return _packages.run(lambda: importer.run(items))

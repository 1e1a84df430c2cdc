from pathlib import Path

import click

from stockade.frontends.cli.commands.ext import _packages


@click.command("sdk")
@click.argument("folder", type=click.Path(path_type=Path), default=".")
def command(folder: Path) -> None:
    """Renew an extension's copy of the TypeScript or Go SDK.

    Its editor and its tests use the copy. Run this after a clone, or an upgrade of stockade.
    """
    from stockade.authoring import scaffold

    _packages.say(f"Wrote {scaffold.copy_sdk(folder)}.")

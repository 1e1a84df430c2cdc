from typing import Any

import click

from stockade.frontends.cli import options
from stockade.frontends.cli.commands.ext import _packages


@click.command("install")
@click.argument("source")
@_packages.local
@_packages.grant
@_packages.yes
@options.runner
def command(source: str, local: bool, grants: tuple[str, ...], yes: bool, runner: Any) -> int:
    """Install an extension or a package of resources.

    SOURCE is a bundled extension's name, a path, git:URL@ref, npm:name@version or pypi:name==version.
    """
    from stockade.packages.source import spec_of

    spec, flagged, known = spec_of(source), _packages.capabilities(grants), _packages.catalogue()

    async def install() -> None:
        if local and known.find(source, True):
            known.require_trust()
        await _packages.installer(known, runner).install(spec, local, flagged, yes)
        if local and known.present and not known.trusted:
            _packages.say("This project is not trusted, so it will not load yet. Run `stockade trust`.")

    return _packages.run(install)

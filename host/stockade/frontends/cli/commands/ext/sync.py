from typing import Any

import click

from stockade.frontends.cli import options
from stockade.frontends.cli.commands.ext import _packages


@click.command("sync")
@options.trust
@options.runner
def command(trust_project: bool | None, runner: Any) -> int:
    """Fetch exactly what the lock files name, for the user and a trusted project."""
    from functools import partial

    from stockade.packages import scope

    known = _packages.catalogue(trust_project)

    async def sync() -> None:
        installer = _packages.installer(known, runner)
        listed = [*scope.pinned(installer.fetcher.ceiling), *known.listed()]
        wanted = [each for each in listed if each.entry.enabled and each.entry.autoload]
        await _packages.each_apart(partial(installer.sync, each) for each in wanted)
        if trust_project is None:
            known.require_trust()
        if not wanted:
            _packages.say("Nothing is installed.")

    return _packages.run(sync)

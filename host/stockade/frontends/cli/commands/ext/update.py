from typing import Any

import click

from stockade.frontends.cli import options
from stockade.frontends.cli.commands.ext import _packages


@click.command("update")
@click.argument("extension", metavar="[NAME-or-SOURCE]", required=False)
@_packages.local
@_packages.grant
@_packages.yes
@options.runner
def command(extension: str | None, local: bool, grants: tuple[str, ...], yes: bool, runner: Any) -> int:
    """Show what a newer version changes, and move to it if you agree.

    With no argument, looks at every source that names no version or git ref. To move one that does,
    give it with the new one.
    """
    from functools import partial

    from stockade.base.errors import UsageError
    from stockade.policy.spec import Spec

    flagged, known = _packages.capabilities(grants), _packages.catalogue()
    if local:
        known.require_trust()
    if extension:
        listed = known.get(extension, local or None)
        if not listed.locked:
            fix = "It loads as it is." if listed.place else "Run `stockade ext sync`."
            raise UsageError(f"{listed.spec} has no locked version to update. {fix}")
        given = Spec.parse(extension)
        moves = [(listed, given if given.id == listed.spec.id and given.ref else listed.spec)]
    elif flagged:
        raise UsageError("Name the extension that --grant is for.")
    else:
        moves = []
        for each in (each for each in known.listed(local or None) if each.locked):
            if each.spec.exact or (each.spec.kind == "git" and each.spec.ref):
                _packages.say(f"{each.name} is pinned to {each.spec}.")
            else:
                moves.append((each, each.spec))
    if not moves:
        _packages.say("There is nothing to update.")
        return 0

    async def update() -> None:
        installer = _packages.installer(known, runner)
        await _packages.each_apart(
            partial(installer.update, each, spec, flagged, yes) for each, spec in moves
        )

    return _packages.run(update)

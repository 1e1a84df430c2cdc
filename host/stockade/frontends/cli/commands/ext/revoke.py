import click

from stockade.frontends.cli.commands.ext import _packages


@click.command("revoke")
@click.argument("extension", metavar="SOURCE-or-NAME")
@click.argument("capabilities", metavar="[CAPABILITY]...", nargs=-1)
def command(extension: str, capabilities: tuple[str, ...]) -> None:
    """Take back capabilities, or all that were granted, also from a stockade that is running.

    A basic capability that you name stays denied until you grant it again.
    """
    import os
    from contextlib import suppress

    from stockade.base.errors import UsageError
    from stockade.base.text import did_you_mean, one_line
    from stockade.boundary.audit.log import AuditLog
    from stockade.boundary.consent import grant_changes
    from stockade.boundary.consent.grant_store import GrantStore
    from stockade.config.paths import Paths
    from stockade.packages.source import open_source
    from stockade.policy.capabilities import Grants
    from stockade.policy.spec import Spec

    named, paths, spec = Grants(capabilities), Paths.locate(), Spec.parse(extension)
    store = GrantStore(paths)
    stored, source, name = store.all(), spec.id, ""
    # Revoking must work when the extension, the settings or the project is broken or gone.
    with suppress(UsageError):
        known = _packages.catalogue()
        if listed := known.find(extension):
            source, name = listed.spec.id, known.name_of(listed)
    if not name and source not in stored:
        source = store.find(extension) or source
    if name or source in stored or spec.kind != "path":
        name = name or store.get(source).name or source
    elif os.path.exists(source):
        name = open_source(source, paths).manifest.name
    else:
        hint = did_you_mean(extension, (each.name for each in stored.values()))
        raise UsageError(
            f"No extension is known as {one_line(extension)}.{hint or ' See `stockade ext list`.'}"
        )

    grant_changes.check_revocable(source, name, known.ceiling.pinned)
    gone = grant_changes.revoke(source, name, named or None, store, AuditLog(paths.audit, scrub=str))
    denied = Grants(named - named.sensitive)
    for capability in Grants(gone | denied):
        _packages.say(
            f"{name} {'is now denied' if capability in denied else 'no longer holds'} {capability}."
        )
    if not gone and not denied:
        _packages.say(f"{name} held no such grant for good. A running stockade drops any given for one run.")

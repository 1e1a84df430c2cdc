import click


@click.command("revoke")
@click.argument("extension", metavar="SOURCE-or-NAME")
@click.argument("capabilities", metavar="[CAPABILITY]...", nargs=-1)
def command(extension: str, capabilities: tuple[str, ...]) -> None:
    """Take back capabilities, or all that were granted.

    A basic capability that you name stays denied until you grant it again.
    """
    import os

    from stockade.config.paths import Paths
    from stockade.errors import UsageError
    from stockade.extensions.source import open_source, source_id
    from stockade.policy.audit import AuditLog
    from stockade.policy.capabilities import Grants
    from stockade.policy.grant_store import GrantStore
    from stockade.text import did_you_mean, inert, one_line

    named, paths = Grants(capabilities), Paths.locate()
    store = GrantStore(paths)
    known = store.all()
    # What is stored comes first: revoking must work on an extension that is broken or gone.
    source = source_id(extension)
    if source not in known:
        source = store.find(extension) or source
    if source in known:
        name = known[source].name or source
    elif os.path.exists(source):
        name = open_source(source, paths).manifest.name
    else:
        hint = did_you_mean(extension, (stored.name for stored in known.values()))
        raise UsageError(
            f"No extension is known as {one_line(extension)}.{hint or ' See `stockade ext list`.'}"
        )

    denied = Grants(named - named.sensitive)
    gone = store.revoke(source, named or None, name) if source in known or denied else Grants()
    audit = AuditLog(paths.audit, scrub=str)
    for capability in Grants(gone | denied):
        audit.record(
            "revoke",
            "deny",
            actor=name,
            subject=str(capability),
            rule="ext revoke",
            approver="user",
            source=source,
        )
        click.echo(
            inert(f"{name} {'is now denied' if capability in denied else 'no longer holds'} {capability}.")
        )
    if not gone and not denied:
        click.echo(inert(f"{name} held no such grant."))

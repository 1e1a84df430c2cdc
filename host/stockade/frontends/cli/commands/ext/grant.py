import click

from stockade.frontends.cli.commands.ext import _packages


@click.command("grant")
@click.argument("extension", metavar="SOURCE-or-NAME")
@click.argument("capabilities", metavar="CAPABILITY...", nargs=-1, required=True)
def command(extension: str, capabilities: tuple[str, ...]) -> None:
    """Grant capabilities to an extension's present code, until it changes."""
    import os

    import anyio

    from stockade.boundary.audit.log import AuditLog
    from stockade.boundary.consent import grant_changes
    from stockade.boundary.consent.grant_store import GrantStore
    from stockade.policy.capabilities import Grants
    from stockade.policy.grants import describe

    wanted, known = Grants(capabilities), _packages.catalogue()
    store, fetcher = GrantStore(known.paths), known.fetcher(_packages.progress)
    if not known.find(extension) and not os.path.exists(extension):
        extension = store.find(extension) or extension
    source = anyio.run(known.open, extension, fetcher)
    before = store.get(source.id)
    grant_changes.grant(
        source, wanted, store, AuditLog(known.paths.audit, scrub=str), fetcher.ceiling.forbids
    )

    lines = [f"{source.manifest.name} ({source.spec}) may now:"]
    lines += [f"  {describe(source.manifest, c)}" for c in wanted]
    if before.digest != source.digest and (lost := Grants(before.allow - wanted)):
        lines.append(f"Its code has changed, so it no longer holds {', '.join(map(str, lost))}.")
    if ways_out := [str(c) for c in wanted if c.way_out]:
        lines.append(f"Warning: whatever it can read can leave by {', '.join(ways_out)}.")
    _packages.say("\n".join(lines))

import click


@click.command("grant")
@click.argument("extension", metavar="SOURCE-or-NAME")
@click.argument("capabilities", metavar="CAPABILITY...", nargs=-1, required=True)
def command(extension: str, capabilities: tuple[str, ...]) -> None:
    """Grant capabilities to an extension's present code, until it changes."""
    import os

    from stockade.config.paths import Paths
    from stockade.errors import UsageError
    from stockade.extensions.source import open_source
    from stockade.policy.audit import AuditLog
    from stockade.policy.capabilities import Grants
    from stockade.policy.grants import GrantStore, may_hold
    from stockade.text import inert

    wanted, paths = Grants(capabilities), Paths.locate()
    store = GrantStore(paths)
    source = open_source(
        extension if os.path.exists(extension) else store.find(extension) or extension, paths
    )
    name, before = source.manifest.name, store.get(source.id)
    if unrequested := [str(c) for c in wanted if not may_hold(source.manifest, c)]:
        raise UsageError(
            f"Nothing was granted: the manifest of {name} does not request {', '.join(unrequested)}. "
            "Add that to its capabilities or optional, or leave it out."
        )
    audit = AuditLog(paths.audit, scrub=str)
    for capability in wanted:
        audit.record(
            "grant",
            "allow",
            actor=name,
            subject=str(capability),
            rule="ext grant",
            approver="user",
            source=source.id,
            digest=source.digest,
        )
    store.allow(source, wanted)

    lines = [f"{name} ({source.id}) may now:", *(f"  {c}: {c.describe()}" for c in wanted)]
    if before.digest != source.digest and (lost := Grants(before.allow - wanted)):
        lines.append(f"Its code has changed, so it no longer holds {', '.join(map(str, lost))}.")
    if ways_out := [str(c) for c in wanted if c.way_out]:
        lines.append(f"Warning: whatever it can read can leave by {', '.join(ways_out)}.")
    click.echo(inert("\n".join(lines)))

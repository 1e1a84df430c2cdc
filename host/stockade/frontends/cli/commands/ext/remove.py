import click

from stockade.frontends.cli.commands.ext import _packages


@click.command("remove")
@click.argument("extension", metavar="NAME-or-SOURCE")
@_packages.local
@click.option("--purge", is_flag=True, help="Delete its data, storage and log too.")
def command(extension: str, local: bool, purge: bool) -> None:
    """Uninstall an extension, and take back its grants."""
    import shutil
    from contextlib import closing

    from stockade.base.errors import UsageError
    from stockade.boundary.audit.log import AuditLog
    from stockade.boundary.consent import grant_changes
    from stockade.boundary.consent.grant_store import GrantStore
    from stockade.extensions.extension import folder_for
    from stockade.extensions.variables import Variables
    from stockade.installing.editor import Editor
    from stockade.sessions.database import Database

    known = _packages.catalogue()
    listed, paths = known.get(extension, local), known.paths
    name, source = known.name_of(listed), listed.spec.id
    if listed.place:
        raise UsageError(
            f"{name} loads because it is at {source}. Delete that, or run `stockade ext disable {name}`."
        )
    others = [each for each in known.listed() if each.spec.id == source and each.level != listed.level]
    Editor(paths, known.trust if local else None).remove(listed.spec)
    audit, store = AuditLog(paths.audit, scrub=str), GrantStore(paths)
    audit.record("extension", "remove", actor=name, subject=source, approver="user")
    _packages.say(f"Removed {name}.")
    if source in grant_changes.by_source(known.ceiling.pinned):
        return _packages.say("The team's policy requires it, so it still loads.")
    if any(each.entry.autoload for each in others):
        return _packages.say("It is still installed elsewhere, so its grants and data are kept.")
    gone = grant_changes.revoke(source, name, None, store, audit)
    _packages.say(f"It no longer holds {', '.join(map(str, gone))}." if gone else "It held no lasting grant.")
    folder = folder_for(paths, source)
    if not purge:
        return _packages.say(
            f"Its data is kept for a later install, in {folder}; --purge would have deleted it."
        )
    Variables(folder).forget()  # some may be in the keyring
    shutil.rmtree(folder, ignore_errors=True)
    with closing(Database(paths.database)) as database:
        database.query("DELETE FROM extension_storage WHERE source = ?", source)
    _packages.say(
        f"Some of its data could not be deleted: {folder}" if folder.exists() else "Its data is deleted."
    )

"""Uninstalls an extension, and takes back its grants."""

import shutil
from collections.abc import Callable
from contextlib import closing

from stockade.base.errors import UsageError
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.consent import grant_changes
from stockade.boundary.consent.grant_store import GrantStore
from stockade.boundary.oauth.remote_server import key_for
from stockade.boundary.oauth.tokens import SignIns
from stockade.boundary.secrets import Secrets
from stockade.extensions.extension import folder_for
from stockade.extensions.variables import Variables
from stockade.installing.catalogue import Catalogue
from stockade.installing.editor import Editor
from stockade.sessions.database import Database


def remove(known: Catalogue, extension: str, say: Callable[[str], None], *, local: bool, purge: bool) -> None:
    """With `purge`, its data, storage and log are deleted too."""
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
    say(f"Removed {name}.")
    if source in grant_changes.by_source(known.ceiling.pinned):
        return say("The team's policy requires it, so it still loads.")
    if any(each.entry.autoload for each in others):
        return say("It is still installed elsewhere, so its grants and data are kept.")
    SignIns(paths, Secrets(paths)).forget(key_for(source))
    gone = grant_changes.revoke(source, name, None, store, audit)
    say(f"It no longer holds {', '.join(map(str, gone))}." if gone else "It held no lasting grant.")
    folder = folder_for(paths, source)
    if not purge:
        return say(f"Its data is kept for a later install, in {folder}; --purge would have deleted it.")
    Variables(folder).forget()  # some may be in the keyring
    shutil.rmtree(folder, ignore_errors=True)
    with closing(Database(paths.database)) as database:
        database.query("DELETE FROM extension_storage WHERE source = ?", source)
    say(f"Some of its data could not be deleted: {folder}" if folder.exists() else "Its data is deleted.")

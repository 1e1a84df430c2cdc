"""Switches an installed extension, or one of its resources, on or off in the settings."""

from collections.abc import Callable, Mapping
from typing import Any

from stockade.base.errors import Refused, UsageError
from stockade.base.text import did_you_mean, one_line
from stockade.boundary.audit.log import AuditLog
from stockade.boundary.consent import grant_changes
from stockade.installing.catalogue import Catalogue
from stockade.installing.editor import Editor
from stockade.packages import resources
from stockade.packages.scope import Listed


async def switch(
    known: Catalogue,
    target: str,
    on: bool,
    *,
    local: bool,
    resource: str | None = None,
    progress: Callable[[str], None] = lambda text: None,
) -> str:
    """Gives the sentence that says what was done. With `local`, the project's settings are changed."""
    editor, verb = Editor(known.paths, known.trust if local else None), "enable" if on else "disable"
    # A project can adjust one of the user's.
    listed = known.find(target, local)
    if local and not (listed and listed.entry.autoload):
        listed = known.find(target, False)
    kind = target.partition("/")[0]
    if not listed and not resource and kind in resources.KINDS:
        _check(target, resources.find(editor.folder, kind))
        editor.filter(kind, lambda old: resources.switched(old, target, on))
        return f"{target} is {verb}d."
    listed = listed or known.get(target, local)
    name = known.name_of(listed)
    if not on and listed.spec.id in grant_changes.by_source(known.ceiling.pinned):
        raise Refused(f"The team's policy requires {name}, so it cannot be disabled.")
    delta = local and listed.level == "user"
    if delta and (listed.required or (listed.locked and listed.locked.guard)):
        raise Refused(f"{name} is your guard, or required, so a project cannot change it. Leave out -l.")
    if listed.place and not delta:
        if resource:
            raise UsageError(f"{name} is not installed as a package, so it is on or off as a whole.")
        editor.filter("extensions", lambda old: resources.switched(old, listed.entry.source, on))
    else:
        kind = await _kind_of(resource, listed, known, progress) if resource else ""

        def keys(entry: Mapping[str, Any]) -> dict[str, Any]:
            own: dict[str, Any] = {"autoload": False} if delta else {}
            if resource:
                return own | {kind: resources.switched(entry.get(kind), resource, on)}
            return own | {"enabled": None if on and not delta and entry.get("autoload", True) else on}

        editor.change(listed.spec, keys)
    audit = AuditLog(known.paths.audit, scrub=str)
    audit.record("extension", verb, actor=name, subject=resource or listed.spec.id, approver="user")
    return f"{f'{resource} of ' * bool(resource)}{name} is {verb}d, from the next start."


async def _kind_of(resource: str, listed: Listed, known: Catalogue, progress: Callable[[str], None]) -> str:
    if listed.level == "project":
        known.require_trust()
    source = await known.fetcher(progress).open_listed(listed)
    kinds = {
        each: kind
        for kind in resources.KINDS
        for each in resources.find(source.code, kind, getattr(source.manifest.resources, kind))
    }
    _check(resource, list(kinds))
    return kinds[resource]


def _check(resource: str, known: list[str]) -> None:
    if resource not in known:
        hint = did_you_mean(resource, known) or f" There are: {one_line(', '.join(known), 600) or 'none'}."
        raise UsageError(f"There is no resource {one_line(resource)}.{hint}")

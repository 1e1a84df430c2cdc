from typing import TYPE_CHECKING, Any

import click

from stockade.frontends.cli.commands.ext import _packages

if TYPE_CHECKING:
    from stockade.boundary.consent.grant_store import Stored
    from stockade.config.paths import Paths
    from stockade.installing.catalogue import Catalogue
    from stockade.packages.scope import Listed

_NOTES = {
    "changed": "Its code has changed, so these grants no longer hold.",
    "unreadable": "Its code is missing or cannot be read.",
    "outdated": "Its folder has changed. The installed version runs until `stockade ext update`.",
    "unlocked": "It is not in the lock file, so it does not load. Run `stockade ext sync`.",
}


@click.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")
def command(as_json: bool) -> None:
    """List extensions with what they were granted and denied."""
    import json

    from stockade.base.text import one_line
    from stockade.boundary.consent.grant_store import GrantStore, Stored
    from stockade.packages import scope

    known = _packages.catalogue()
    stored = GrantStore(known.paths).all()
    listed = [*scope.pinned(known.ceiling), *known.listed()]
    rows = [_installed(each, stored.get(each.spec.id, Stored()), known) for each in listed]
    for source, word in sorted(stored.items()):
        if (word.allow or word.deny) and all(each.spec.id != source for each in listed):
            now = _content(source, known.paths) if source.startswith("/") else word.digest
            rows.append(_row(word.name, source, word, word.digest, _state(now, word)))
    if known.present and not known.trusted:
        click.echo("This project is not trusted, so its own are left out. See `stockade trust`.", err=True)
    if as_json:
        return click.echo(json.dumps(rows, indent=2))
    for row in rows:
        words = [row["name"], row["version"], row["source"], f"({row['scope'] or 'not installed'})"]
        click.echo(
            "  ".join(one_line(word, 4096) for word in [*words, "disabled" * (not row["enabled"])] if word)
        )
        for label in ("allow", "deny"):
            if row[label]:
                click.echo(f"  {label:5}  {', '.join(row[label])}")
        if row["state"] in _NOTES:
            click.echo(f"  {_NOTES[row['state']]}")
    if not rows:
        click.echo("No extension is installed or has a lasting grant. Try `stockade ext install SOURCE`.")


def _row(name: str, source: str, word: "Stored", digest: str, state: str) -> dict[str, Any]:
    return {
        "name": name,
        "version": None,
        "source": source,
        "resolved": None,
        "scope": None,
        "enabled": True,
        "digest": digest,
        "state": state,
        "allow": [str(c) for c in word.allow],
        "deny": [str(c) for c in word.deny],
    }


def _installed(listed: "Listed", word: "Stored", known: "Catalogue") -> dict[str, Any]:
    lock, spec = listed.locked, listed.spec
    if lock:
        digest: str | None = lock.digest
        state = _state(digest, word)
        if (
            state == "current"
            and spec.kind == "path"
            and _content(spec.name, known.paths) not in (None, lock.content)
        ):
            state = "outdated"
    elif listed.place:
        digest = _content(str(listed.place), known.paths)
        state = _state(digest, word)
    else:
        digest, state = "", "current" if listed.pinned or not listed.entry.autoload else "unlocked"
    row = _row(known.name_of(listed), str(spec), word, digest or "", state)
    row |= {"scope": listed.level, "enabled": listed.entry.enabled}
    if listed.pinned:
        row["allow"] = [str(c) for c in listed.pinned.grants]
    return row | ({"version": lock.version, "resolved": str(listed.resolved)} if lock else {})


def _state(digest: str | None, word: "Stored") -> str:
    if digest is None:
        return "unreadable"
    return "changed" if word.allow and not word.allowed(digest) else "current"


def _content(path: str, paths: "Paths") -> str | None:
    from pathlib import Path

    from stockade.base.errors import UsageError
    from stockade.boundary.code.snapshot import digest_of

    try:
        return digest_of(Path(path), paths)
    except (UsageError, ValueError):
        return None

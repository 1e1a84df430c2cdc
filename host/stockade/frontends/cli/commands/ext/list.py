from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from stockade.config.paths import Paths

_NOTES = {
    "changed": "Its code has changed, so these grants no longer hold.",
    "unreadable": "Its code is missing or cannot be read.",
}


@click.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")
def command(as_json: bool) -> None:
    """List extensions with what they were granted and denied."""
    import json

    from stockade.config.load import load_settings
    from stockade.config.paths import Paths
    from stockade.policy.grant_store import GrantStore
    from stockade.text import inert, one_line

    paths = Paths.locate()
    load_settings(paths)  # no extension would load with broken settings, so say so here too
    entries = [
        (source, stored, _state(source, stored.digest, paths))
        for source, stored in sorted(GrantStore(paths).all().items())
        if stored.allow or stored.deny
    ]
    if as_json:
        rows = [
            {
                "name": stored.name,
                "source": source,
                "digest": stored.digest,
                "state": state,
                "allow": [str(c) for c in stored.allow],
                "deny": [str(c) for c in stored.deny],
            }
            for source, stored, state in entries
        ]
        click.echo(json.dumps(rows, indent=2))
        return
    for source, stored, state in entries:
        click.echo(f"{one_line(stored.name)}  {inert(source)}")
        for label, capabilities in (("allow", stored.allow), ("deny ", stored.deny)):
            if capabilities:
                click.echo(f"  {label}  {', '.join(map(str, capabilities))}")
        if state in _NOTES:
            click.echo(f"  {_NOTES[state]}")
    if not entries:
        click.echo("No extension has a lasting grant. Give one with `stockade ext grant SOURCE CAPABILITY`.")


def _state(source: str, digest: str, paths: "Paths") -> str:
    from pathlib import Path

    from stockade.errors import UsageError
    from stockade.extensions.snapshot import digest_of

    try:
        return "current" if digest in (digest_of(Path(source), paths), "") else "changed"
    except (UsageError, ValueError):
        return "unreadable"

"""`stockade policy`: what the team's policy says, and the hash that it pins, bans and signs."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stockade.base.errors import Refused, UsageError
from stockade.base.text import inert, one_line

if TYPE_CHECKING:
    from stockade.policy.ceiling import Ceiling


@click.group("policy")
def command() -> None:
    """Explain the team's policy."""


@command.command("explain")
@click.argument("request", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def explain(request: tuple[str, ...], as_json: bool) -> int | None:
    """Show each rule in effect, and the file that it came from.

    With a REQUEST, such as DELETE https://api.github.com/repos/acme/shop, say whether it is allowed and by
    which rule. Nothing is sent. The exit status is 3 if the policy refuses it.
    """
    from stockade.config import team
    from stockade.config.load import load_settings
    from stockade.config.paths import Paths

    held = team.read_ceiling()
    if request:
        return _explain_request(" ".join(request), held, as_json)
    files, rules = [str(layer.path) for layer in held.layers], _rules(held)
    overruled = held.overruled(load_settings(Paths.locate()))
    if as_json:
        click.echo(
            json.dumps({"version": 1, "files": files, "rules": rules, "overruled": overruled}, indent=2)
        )
        return None
    if not files:
        click.echo(f"There is no team policy: {team.MACHINE} does not exist, and {team.VARIABLE} is not set.")
    for file in files:
        click.echo(inert(file))
        for rule in (rule for rule in rules if rule["origin"] == file):
            note = "" if rule["effective"] else "  (the other file is tighter)"
            click.echo(f"  {rule['key']} = {inert(json.dumps(rule['value'], ensure_ascii=False))}{note}")
    if any(each.grants for layer in held.layers if not layer.may_grant for each in layer.policy.required):
        click.echo(
            f"Grants count only in {team.MACHINE}. From {team.VARIABLE} they are checked, and give nothing."
        )
    if len(files) > 1:
        click.echo("Whatever runs must pass both files.")
    if overruled:
        click.echo(f"It overrules these settings of yours: {', '.join(overruled)}.")
    return None


def _explain_request(text: str, held: "Ceiling", as_json: bool) -> int:
    from stockade.boundary.network.for_bash import listed_hosts
    from stockade.config.load import load_settings
    from stockade.config.paths import Paths
    from stockade.policy.request_trial import RequestTrial

    trial = RequestTrial.parse(text)
    allowed, reason = trial.under_policy(held)
    listed, for_bash = trial.under_list(listed_hosts(load_settings(Paths.locate()), Path.cwd()))
    if as_json:
        bash = {"allowed": allowed and listed, "reason": for_bash if allowed else reason}
        shown = {"version": 1, "request": str(trial), "allowed": allowed, "reason": reason, "bash": bash}
        click.echo(json.dumps(shown, indent=2))
    else:
        lines = [str(trial), f"{'Allowed' if allowed else 'Refused'}: {reason}"]
        click.echo(inert("\n".join([*lines, f"For bash here: {for_bash}"] if allowed else lines)))
    return 0 if allowed else Refused.exit_status


def _rules(held: "Ceiling") -> list[dict[str, Any]]:
    given = [(key, value, str(layer.path)) for layer in held.layers for key, value in layer.policy.rules()]

    def effective(key: str, value: Any) -> bool:
        """Lists all apply. Of two single values, only the tighter does."""
        if key in ("max_autonomy", "native_agents", "allow_unprotected_workspace"):
            return bool(value == getattr(held, key))
        return not key.startswith("limits.") or all(value <= other for k, other, _ in given if k == key)

    return [
        {
            "key": key,
            "value": _plain([each.rule for each in value] if key == "network.allow" else value),
            "origin": origin,
            "effective": effective(key, value),
        }
        for key, value, origin in given
    ]


def _plain(value: Any) -> Any:
    from stockade.policy.settings_access import redact
    from stockade.policy.team import Required

    if isinstance(value, Required):
        table = {key: _plain(inner) for key, inner in value if inner}
        return table | ({"config": redact(table["config"])} if value.config else {})
    if isinstance(value, list | frozenset):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    return value if isinstance(value, int | float) else str(value)


@command.command("hash")
@click.argument("path", type=click.Path(path_type=Path))
def hash_command(path: Path) -> None:
    """Print the content hash of an extension's folder or file, to pin, ban or sign it."""
    from stockade.boundary.code.snapshot import digest_of
    from stockade.config.paths import Paths
    from stockade.policy.signatures import FILE_NAME

    if not path.exists():
        raise UsageError(
            f"There is no extension at {one_line(str(path), 1000)}. Give a folder or file; the hash of an "
            "installed package is its content in extensions.lock."
        )
    click.echo(digest_of(path.resolve(), Paths.locate(), without=FILE_NAME))

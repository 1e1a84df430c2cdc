"""`stockade secret`: keys that are kept out of the environment."""

import sys
from typing import TYPE_CHECKING

import click

from stockade.base.errors import UsageError
from stockade.base.text import did_you_mean, one_line

if TYPE_CHECKING:
    from stockade.boundary.secrets import Secrets

_PLACES = {"keyring": "the keyring", "file": "a file that only you can read"}


@click.group("secret")
def command() -> None:
    """Store keys for models and for secret: grants."""


@command.command("set", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
@click.argument("name")
@click.pass_context
def set_(context: click.Context, name: str) -> None:
    """Store a secret. Type its value at the prompt, or pipe it in."""
    from stockade.boundary.secrets.vault import MAX_BYTES, check_name
    from stockade.policy.secret_text import is_trivial

    if context.args or "=" in name:
        raise UsageError(
            "The value is never an argument, where other programs and the shell's history can see it. "
            "Run `stockade secret set NAME`, and type it at the prompt or pipe it in."
        )
    check_name(name)
    if sys.stdin.isatty():
        value = click.prompt(f"Value of {name}", hide_input=True, err=True)
    else:
        data = sys.stdin.buffer.read(MAX_BYTES + 1)
        try:
            value = data.decode("utf-8-sig") if len(data) <= MAX_BYTES else ""
        except UnicodeDecodeError:
            raise UsageError(f"The value of {name} is not UTF-8 text.") from None
    secrets = _secrets()
    click.echo(f"Stored {name} in {_PLACES[secrets.set(name, value.strip())]}.")
    if is_trivial(value.strip()):
        click.echo("It is too short or plain to be scrubbed from tool output and logs.", err=True)
    if secrets.environ.get(name):
        click.echo(f"{name} is also set in the environment, which wins.", err=True)


@command.command("list")
def list_() -> None:
    """Show the names of the stored secrets."""
    secrets = _secrets()
    names = secrets.names()
    if not names:
        click.echo("No secrets are stored. Add one with `stockade secret set NAME`.", err=True)
    for name, place in names.items():
        note = " (the environment overrides it)" if secrets.environ.get(name) else ""
        click.echo(f"{one_line(name):{max(map(len, names))}}  {place}{note}")


@command.command("remove")
@click.argument("name")
def remove(name: str) -> None:
    """Delete a stored secret."""
    secrets = _secrets()
    if not secrets.remove(name):
        raise UsageError(f"No secret named {name} is stored.{did_you_mean(name, secrets.names())}")
    click.echo(f"Removed {name}.")


def _secrets() -> "Secrets":
    from stockade.boundary.secrets import Secrets
    from stockade.config.paths import Paths

    return Secrets(Paths.locate())

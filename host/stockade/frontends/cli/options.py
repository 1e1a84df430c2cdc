"""The options that several commands take."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from stockade.base.runners import RUNNERS

C = TypeVar("C", bound=Callable[..., Any])

extension = click.option(
    "-e",
    "--extension",
    "extensions",
    metavar="SOURCE",
    multiple=True,
    help="Load an extension for this run. Repeatable.",
)
grant = click.option(
    "--grant",
    "grants",
    metavar="[NAME=]CAPABILITY",
    multiple=True,
    help="Grant a capability for this run; with no NAME, to each SOURCE given here.",
)
runner = click.option("--runner", type=click.Choice(["auto", *RUNNERS]), help="The kind of sandbox.")
unprotected = click.option(
    "--accept-unprotected-workspace",
    is_flag=True,
    help="Go ahead on a runner that cannot protect credentials and git hooks inside the workspace.",
)
model = click.option("--model", metavar="PROVIDER/NAME", help="The model, such as openai/gpt-6.2-sol.")
autonomy = click.option(
    "--autonomy",
    type=click.Choice(["manual", "guided", "autonomous"]),
    help="Whether tools that are set to ask do ask.",
)
allow = click.option(
    "--allow",
    metavar="TOOL[:PATTERN]",
    multiple=True,
    help="Approve that tool, or those shell commands, for this run.",
)
trust = click.option(
    "--trust-project/--no-trust-project",
    default=None,
    help="Load this project's .stockade/ for this run, or do not, whatever is remembered.",
)


def agent_options(command: C) -> C:
    """For a command that runs the agent. Each arrives under the name of a field of Options."""
    for option in (trust, unprotected, allow, autonomy, runner, grant, extension, model):
        command = option(command)
    return command

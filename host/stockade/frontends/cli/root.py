"""The `stockade` command itself."""

from typing import Any

import click
from click.core import ParameterSource

from stockade.errors import UsageError
from stockade.frontends.cli import ModuleGroup
from stockade.frontends.cli.options import agent_options


@click.group(
    "stockade",
    cls=ModuleGroup,
    package="stockade.frontends.cli.commands",
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.option("-p", "--prompt", metavar="PROMPT", help="Run once, with no questions. Piped input is added.")
@click.option("--mode", type=click.Choice(["text", "json"]), default="text", help="What -p prints.")
@agent_options
@click.option("-c", "--continue", "continue_last", is_flag=True, help="Continue this folder's last session.")
@click.option("--session", metavar="ID", help="Continue that session.")
@click.version_option(package_name="stockade", message="%(prog)s %(version)s")
@click.pass_context
def command(ctx: click.Context, /, prompt: str | None, mode: str, **given: Any) -> int | None:
    """A coding agent whose extensions you do not have to trust."""
    if ctx.invoked_subcommand:
        for option in ctx.command.params:
            if ctx.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE:
                raise UsageError(f"Put {option.opts[0]} after `{ctx.invoked_subcommand}`, if it takes it.")
        return None
    if prompt is None:
        raise UsageError('Give a prompt, as in: stockade -p "fix the failing test". Or try `stockade demo`.')

    from stockade.frontends.piped import read_piped

    piped, images = read_piped()
    text = "\n\n".join(part for part in (prompt, piped) if part.strip())
    if not text:
        raise UsageError("The prompt is empty. Give one after -p, or pipe it in.")

    from stockade.frontends import one_shot
    from stockade.host import Options

    return one_shot.run(Options(**given, front_end="json" if mode == "json" else "print"), text, images)

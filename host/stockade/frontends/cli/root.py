"""The `stockade` command itself."""

import sys
from typing import Any

import click
from click.core import ParameterSource

from stockade.base.errors import UsageError, leaves
from stockade.base.text import did_you_mean, one_line
from stockade.frontends.cli import ModuleGroup
from stockade.frontends.cli.options import agent_options


class _Root(ModuleGroup):
    """Sets aside the long options that it does not know, since an extension may."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = self.options(ctx)
        own: list[str] = []
        flags: list[str] = []
        rest = list(args)
        while rest and rest[0].startswith("-") and rest[0] != "--":
            word = rest.pop(0)
            name, equals, _ = word.partition("=")
            if word.startswith("--") and name not in options:
                kept, takes_next = flags, not equals and bool(rest) and not rest[0].startswith("-")
            else:
                kept, takes_next = own, _lacks_its_value(word, options)
            kept += [word, rest.pop(0)] if takes_next and rest else [word]
        ctx.meta["flags"] = tuple(flags)
        return super().parse_args(ctx, own + rest)

    def options(self, ctx: click.Context) -> dict[str, bool]:
        """Each spelling of each option, and whether it takes a value."""
        options = (each for each in self.get_params(ctx) if isinstance(each, click.Option))
        return {name: not option.is_flag for option in options for name in option.opts}


def _lacks_its_value(word: str, options: dict[str, bool]) -> bool:
    if word.startswith("--"):
        return options.get(word, False)
    # Short options can be run together, as in -cp PROMPT and -pPROMPT.
    takes_value = [options.get(f"-{letter}", False) for letter in word[1:]]
    return any(takes_value[-1:]) and not any(takes_value[:-1])


@click.group(
    "stockade",
    cls=_Root,
    package="stockade.frontends.cli.commands",
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.option("-p", "--prompt", metavar="PROMPT", help="Run once, with no questions. Piped input is added.")
@click.option(
    "--mode",
    type=click.Choice(["text", "json", "rpc"]),
    default="text",
    help="What -p prints; or rpc, to take commands as JSON Lines on standard input.",
)
@click.option("--fail-on-refusal", is_flag=True, help="With -p, exit with status 3 if anything was refused.")
@agent_options
@click.option("-c", "--continue", "continue_last", is_flag=True, help="Continue this folder's last session.")
@click.option("--session", metavar="ID", help="Continue that session.")
@click.option("--worktree", metavar="NAME", help="Work in that task, in a git worktree of its own.")
@click.version_option(package_name="stockade", message="%(prog)s %(version)s")
@click.pass_context
def command(
    ctx: click.Context, /, prompt: str | None, mode: str, fail_on_refusal: bool, **given: Any
) -> int | None:
    """A coding agent whose extensions you do not have to trust.

    An extension's own flags go among these options, as --name, --name VALUE or --name=VALUE.
    """
    flags = ctx.meta["flags"]
    if ctx.invoked_subcommand:
        for option in ctx.command.params:
            if ctx.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE:
                raise UsageError(f"Put {option.opts[0]} after `{ctx.invoked_subcommand}`, if it takes it.")
        if flags:
            raise UsageError(f"Put {one_line(flags[0])} after `{ctx.invoked_subcommand}`, if it takes it.")
        return None
    assert isinstance(ctx.command, _Root)
    if fail_on_refusal and prompt is None:
        raise UsageError("--fail-on-refusal is for one run. Add -p PROMPT.")
    if given["runner"] in (None, "auto"):
        from stockade.boundary.launch.ahead import probe_ahead

        probe_ahead()
    try:
        if prompt is not None and mode != "rpc":
            return _run_once(prompt, mode, given | {"flags": flags}, fail_on_refusal)
        return _start(prompt, mode, given | {"flags": flags}, ctx.command.options(ctx))
    except* UsageError as group:
        from stockade.features.flags import UnknownFlag

        if isinstance(error := leaves(group)[0], UnknownFlag):
            raise UnknownFlag(error.flag, [*error.known, *ctx.command.options(ctx)]) from None
        raise


def _start(prompt: str | None, mode: str, given: dict[str, Any], options: dict[str, bool]) -> int:
    if mode == "rpc":
        if prompt is not None:
            raise UsageError("--mode rpc takes its prompts on standard input. With -p, use --mode json.")
        from stockade.frontends import rpc
        from stockade.host import Options

        return rpc.run(Options(**given, front_end="rpc"))
    if mode == "text" and all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout)):
        from stockade.frontends.terminal import run

        return run(**given)
    # With no host, nothing tells an extension's flag from a slip.
    slip = "".join(did_you_mean(word, options) for word in given["flags"][:1])
    raise UsageError(
        'Give a prompt with -p when there is no terminal, as in: stockade -p "fix the failing test". '
        f"Or try `stockade demo`.{slip}"
    )


def _run_once(prompt: str, mode: str, given: dict[str, Any], fail_on_refusal: bool) -> int:
    from stockade.frontends.piped import read_piped

    piped, images = read_piped()
    if not (prompt + piped).strip():
        raise UsageError("The prompt is empty. Give one after -p, or pipe it in.")

    from stockade.frontends import one_shot
    from stockade.host import Options

    options = Options(**given, front_end="json" if mode == "json" else "print")
    return one_shot.run(
        options, prompt, images, piped if piped.strip() else "", fail_on_refusal=fail_on_refusal
    )

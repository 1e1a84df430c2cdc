import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print the script that completes this command in a shell.

    \b
    bash, in ~/.bashrc:  eval "$(stockade completion bash)"
    zsh, in ~/.zshrc:    eval "$(stockade completion zsh)"
    fish, once:          stockade completion fish > ~/.config/fish/completions/stockade.fish
    """
    script = get_completion_class(shell)
    assert script
    click.echo(script(ctx.find_root().command, {}, "stockade", "_STOCKADE_COMPLETE").source())

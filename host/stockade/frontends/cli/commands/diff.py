import click


@click.command("diff")
@click.option("--session", metavar="ID", help="That session, in place of this folder's last.")
@click.option("--prompt", type=int, metavar="N", help="Only that prompt. The first is 1, and the last is -1.")
def command(session: str | None, prompt: int | None) -> None:
    """Print what a session changed, as a unified diff."""
    from stockade.frontends import changes

    changes.diff(session, prompt)

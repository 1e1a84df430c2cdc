import click


@click.command("redo")
@click.option("--session", metavar="ID", help="That session, in place of this folder's last.")
def command(session: str | None) -> None:
    """Bring back what `undo` took."""
    from stockade.frontends import changes

    changes.redo(session)

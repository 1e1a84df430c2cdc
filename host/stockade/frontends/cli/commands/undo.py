import click


@click.command("undo")
@click.option("--session", metavar="ID", help="That session, in place of this folder's last.")
def command(session: str | None) -> None:
    """Take back what the last prompt did to the files, and nothing else."""
    from stockade.frontends import changes

    changes.undo(session)

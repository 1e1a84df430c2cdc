import click


@click.command("harness", hidden=True)
def command() -> int:
    """Run an extension for a test kit, which speaks JSON Lines on standard input and output."""
    from stockade.authoring import stdio
    from stockade.frontends.interrupts import Interrupts

    return Interrupts().run(stdio.serve)

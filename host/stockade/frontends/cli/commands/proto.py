from pathlib import Path

import click

from stockade.base.errors import UsageError
from stockade.config.paths import bundled


@click.group("proto")
def command() -> None:
    """Work with the protocol."""


@command.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="proto")
def export(folder: Path) -> None:
    """Write the .proto files, to generate a client in any language. FOLDER is ./proto by default."""
    target = folder / "stockade/v1"
    try:
        target.mkdir(parents=True, exist_ok=True)
        for file in sorted(bundled("proto").glob("stockade/v1/*.proto")):
            (target / file.name).write_bytes(file.read_bytes())
            click.echo(target / file.name)
    except OSError as error:
        raise UsageError(f"Cannot write {target}: {error.strerror}. Name another folder.") from None

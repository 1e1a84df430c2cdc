import json

import click


@click.command("sbom")
def command() -> None:
    """Print this installation's bill of materials, as CycloneDX JSON."""
    from stockade.frontends.sbom import document

    click.echo(json.dumps(document(), indent=2))

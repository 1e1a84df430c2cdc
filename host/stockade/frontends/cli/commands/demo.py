from typing import Any

import click

from stockade.frontends.cli import options


@click.command("demo")
@options.model
@options.runner
def command(model: str | None, runner: Any) -> int:
    """Watch the agent fix a test, with sandboxed extensions. Needs no key and no set-up."""
    from stockade.frontends.demo import run

    return run(model, runner)

from typing import Any

import click

from stockade.frontends.cli import options


@click.command("conformance")
@click.argument("source")
@click.option("--core", is_flag=True, help="Only the handshake, a tool and a guard.")
@click.option("--case", "names", metavar="NAME", multiple=True, help="Only this case. Repeatable.")
@click.option("--timeout", type=click.FloatRange(0, min_open=True), default=30, help="Seconds for each case.")
@options.runner
def command(source: str, core: bool, names: tuple[str, ...], timeout: float, runner: Any) -> int:
    """Test an implementation of the protocol.

    SOURCE is an extension that offers the tools and hooks that docs/protocol.md lists.
    """
    from stockade.authoring import conformance
    from stockade.authoring.conformance.cases import CASES, CORE
    from stockade.frontends.interrupts import Interrupts

    chosen = names or (CORE if core else tuple(CASES))
    return Interrupts().run(lambda: conformance.run(source, chosen, runner, timeout))

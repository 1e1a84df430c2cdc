"""What the commands that change packages share."""

from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from stockade.installing.catalogue import Catalogue
    from stockade.installing.installer import Installer
    from stockade.policy.capabilities import Grants

local = click.option("-l", "--local", is_flag=True, help="In this project's .stockade/, not for the user.")
grant = click.option(
    "--grant", "grants", metavar="CAPABILITY", multiple=True, help="Grant this to the new code. Repeatable."
)
yes = click.option(
    "-y", "--yes", is_flag=True, help="Agree to replace the installed version. Grants nothing."
)


def say(text: str) -> None:
    from stockade.base.text import inert

    click.echo(inert(text))


def progress(text: str) -> None:
    from stockade.base.text import one_line

    click.echo(f"… {one_line(text, 400)}", err=True)


def catalogue(trust_project: bool | None = None) -> "Catalogue":
    from pathlib import Path

    from stockade.config.paths import Paths
    from stockade.config.team import read_ceiling
    from stockade.installing.catalogue import Catalogue

    return Catalogue(Paths.locate(), Path.cwd(), read_ceiling(), trust_project)


def capabilities(flags: Iterable[str]) -> "Grants":
    """There is one extension to grant to, so the NAME= that a run takes is passed over."""
    import re

    from stockade.policy.capabilities import Grants

    return Grants(re.sub(r"^[\w-]+=", "", flag) for flag in flags)


def run(work: Callable[[], Awaitable[None]]) -> int:
    from stockade.frontends.interrupts import Interrupts

    async def main() -> int:
        await work()
        return 0

    return Interrupts().run(main)


def installer(known: "Catalogue", runner: Any) -> "Installer":
    from stockade.frontends.line_asker import LineAsker
    from stockade.installing.installer import Installer

    return Installer(known, LineAsker(), say, progress, runner)


async def each_apart(jobs: Iterable[Callable[[], Awaitable[None]]]) -> None:
    """One package's failure does not keep the others back."""
    from stockade.base.errors import StockadeError

    errors = []
    for job in jobs:
        try:
            await job()
        except StockadeError as error:
            errors.append(error)
    if errors:
        worst = StockadeError("\n".join(map(str, errors)))
        worst.exit_status = max(error.exit_status for error in errors)
        raise worst

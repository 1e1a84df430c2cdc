from typing import TYPE_CHECKING, Any

import click

from stockade.frontends.cli import options

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

    from stockade.features.tasks.finishing import Finishing


@click.group("task")
def command() -> None:
    """Review and finish the tasks that --worktree and /task started."""


@command.command("list")
def list_() -> None:
    """Show each task of this project, and its folder."""
    from pathlib import Path

    from stockade.config.paths import Paths
    from stockade.features.tasks.records import TaskRecords

    records = TaskRecords(Paths.locate(), Path.cwd())
    names = [record.name for record in records.all()]
    if not names:
        click.echo("This project has no tasks. Start one with `stockade --worktree NAME`.", err=True)
    for name in names:
        click.echo(f"{name:{max(map(len, names))}}  {records.folder_of(name)}")


def _on_a_task(function: Any) -> Any:
    for decorate in (options.unprotected, options.runner, click.argument("name")):
        function = decorate(function)
    return command.command()(function)


@_on_a_task
def diff(name: str, **given: Any) -> int:
    """Show what a merge would bring in, uncommitted work included."""

    async def review(finishing: "Finishing") -> str:
        return (await finishing.review(name)).diff.removesuffix("\n")

    return _run(review, given)


@_on_a_task
def merge(name: str, **given: Any) -> int:
    """Merge a task into the branch that is checked out, and end it."""
    return _run(lambda finishing: finishing.merge(name), given)


@_on_a_task
def keep(name: str, **given: Any) -> int:
    """Put a task's work on the branch stockade/NAME."""
    return _run(lambda finishing: finishing.keep(name), given)


@_on_a_task
def discard(name: str, **given: Any) -> int:
    """End a task without merging it."""
    return _run(lambda finishing: finishing.discard(name), given)


def _run(work: "Callable[[Finishing], Awaitable[str]]", given: dict[str, Any]) -> int:
    import sys

    from stockade.base.text import inert
    from stockade.frontends.interrupts import Interrupts
    from stockade.host import Options, open_workbench

    async def run() -> int:
        async with open_workbench(Options(**given, only=(), front_end="task"), preload=False) as workbench:
            if text := await work(workbench.features.tasks.finishing):
                click.echo(inert(text) if sys.stdout.isatty() else text)
        return 0

    return Interrupts().run(run)

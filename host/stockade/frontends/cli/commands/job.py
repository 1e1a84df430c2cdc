import json
import math
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

import click

from stockade.base.errors import UsageError
from stockade.base.text import inert, one_line
from stockade.frontends.cli import options

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

    from stockade.base.settings import KubernetesSettings
    from stockade.frontends.cluster_jobs.client import ClusterJobs
    from stockade.frontends.cluster_jobs.status import Task

T = TypeVar("T")
_tasks = click.argument("reference", metavar="JOB[/TASK]")


@click.group("job")
def command() -> None:
    """Run unattended tasks on a Kubernetes cluster."""


@command.command()
@click.argument("prompt", required=False)
@click.option(
    "-f", "--file", type=click.File("rb"), help="One prompt on each line; or .jsonl; or - for stdin."
)
@click.option("--commit", default="HEAD", show_default=True, help="What each task starts from.")
@click.option("--repository", metavar="URL", help="Where the cluster fetches it, if not from origin.")
@click.option("--name", help="The job's name. The default is a random one.")
@click.option(
    "--parallel", type=click.IntRange(1, 1000), default=4, show_default=True, help="Tasks at a time."
)
@click.option(
    "--minutes", type=click.FloatRange(0.01, 10080), default=60, show_default=True, help="For each."
)
@click.option(
    "--memory", type=click.IntRange(256, 1 << 22), default=4096, show_default=True, help="MiB for each."
)
@click.option("--fail-on-refusal", is_flag=True, help="End a task as refused if anything in it was refused.")
@options.model
@options.extension
@options.grant
@options.autonomy
@options.allow
@options.unprotected
@click.option("--trust-project", is_flag=True, help="Load the commit's .stockade/.")
def submit(
    prompt: str | None,
    file: BinaryIO | None,
    commit: str,
    repository: str | None,
    name: str | None,
    parallel: int,
    minutes: float,
    memory: int,
    **for_agent: Any,
) -> None:
    """Start a job, with a task for each prompt, and print its name."""
    import secrets

    from stockade.boundary.audit.log import login_and_machine
    from stockade.frontends.cluster_jobs import client, prompts, source
    from stockade.frontends.cluster_jobs.order import Order, job_for

    if (prompt is None) == (file is None):
        raise UsageError("Give either one prompt, or a file of them with --file.")
    if file:
        texts = prompts.parse(file.read(prompts.MOST_FILE_BYTES + 1), str(file.name))
    else:
        texts = [prompts.checked(prompt or "", "The argument")]
    if not client.NAME.fullmatch(name := name or f"job-{secrets.token_hex(3)}"):
        raise UsageError("A job's name is up to 50 lower-case letters, digits and hyphens.")
    if math.isnan(minutes):
        raise UsageError("--minutes takes a number.")
    if not (settings := _settings()).image:
        raise UsageError("Build deploy/Dockerfile, push it, and name it in the setting kubernetes.image.")

    async def start(jobs: "ClusterJobs") -> None:
        url, full = await source.locate(repository, commit, _note)
        order = Order(
            repository=url,
            commit=full,
            prompts=texts,
            flags=_flags(for_agent),
            minutes=minutes,
            login=login_and_machine()[0],
        )
        await jobs.submit(job_for(order, name, settings, parallel=parallel, memory_mb=memory))
        _note(f"{_count(len(texts), 'task')} on {full[:10]} of {url}. Next: stockade job logs -f {name}")

    _run(start)
    click.echo(name)


@command.command("list")
@click.argument("reference", metavar="[JOB]", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print each task as a line of JSON.")
def list_(reference: str | None, as_json: bool) -> None:
    """Show the jobs, or one job's tasks."""
    from stockade.frontends.cluster_jobs.order import Order

    async def show(jobs: "ClusterJobs") -> None:
        found = [] if reference else await jobs.all()
        tasks = await jobs.tasks(reference) if reference else [task for _, own in found for task in own]
        if as_json:
            for task in tasks:
                fields = {key: getattr(task, key) for key in ("job", "number", "state", "reason", "prompt")}
                click.echo(json.dumps(fields | {"changed": task.summary and task.summary.changed}))
        elif reference:
            _table([[task.name, task.state, one_line(task.prompt, 50), _outcome(task)] for task in tasks])
            if why := await jobs.held_back(tasks):
                _note(f"The cluster last said: {why}")
        elif found:
            rows = []
            for job, own in found:
                order, began = Order.of(job), job["metadata"]["creationTimestamp"]
                rows.append([own[0].job, began, order.login, order.commit[:10], _tally(own)])
            _table(rows)
        else:
            _note("There are no jobs. Start one with `stockade job submit`.")

    _run(show)


@command.command()
@_tasks
@click.option("-f", "--follow", is_flag=True, help="Go on until the tasks end. Fails unless all are done.")
def logs(reference: str, follow: bool) -> int:
    """Show what the tasks have printed."""

    def show(task: "Task", line: str) -> None:
        click.echo(inert(line if "/" in reference else f"[{task.number}] {line}"))

    tasks = _run(lambda jobs: jobs.logs(reference, show, follow=follow, warn=_note))
    _note(_tally(tasks))
    return int(follow and any(task.state != "done" for task in tasks))


@command.command()
@click.argument("name", metavar="JOB")
def cancel(name: str) -> None:
    """End a job's unfinished tasks. The finished ones can still be fetched."""
    _note(f"{name} is cancelled." if _run(lambda jobs: jobs.cancel(name)) else f"{name} had ended already.")


@command.command()
@_tasks
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), help="In place of ./JOB.")
def fetch(reference: str, output: Path | None) -> int:
    """Save each task's patch, session and audit records. Fails unless all are done."""

    async def save(jobs: "ClusterJobs") -> int:
        for task in (tasks := await jobs.tasks(reference)):
            folder = (output or Path(task.job)) / str(task.number)
            if not task.summary:
                _note(f"{task.name} has no result: it is {task.state}. {task.reason}")
            elif folder.exists():
                _note(f"{folder} exists, and is left as it is.")
            else:
                await jobs.fetch(task, task.summary, folder)
                _table([[str(folder), task.state, _outcome(task)]])
                for path in task.summary.automatic:
                    _note(f"{task.name} changes {path}, which runs by itself. Read it before you apply it.")
        return int(any(task.state != "done" for task in tasks))

    return _run(save)


def _settings() -> "KubernetesSettings":
    from stockade.config.load import load_settings
    from stockade.config.paths import Paths

    return load_settings(Paths.locate()).kubernetes


def _run(work: "Callable[[ClusterJobs], Awaitable[T]]") -> T:
    import anyio

    from stockade.boundary.launch.launcher import runner_errors
    from stockade.frontends.cluster_jobs.client import ClusterJobs

    with runner_errors():
        return anyio.run(work, ClusterJobs(_settings()))


def _flags(given: dict[str, Any]) -> list[str]:
    """The options for the agent, as they would be typed after `stockade`."""
    words = []
    for option in submit.params:
        if value := given.get(option.name or ""):
            values = value if isinstance(value, tuple) else [value]
            words += [option.opts[-1] + ("" if each is True else f"={each}") for each in values]
    return words


def _outcome(task: "Task") -> str:
    changed = _count(task.summary.changed, "file") + " changed" if task.summary else ""
    return task.reason or changed


def _tally(tasks: "list[Task]") -> str:
    return ", ".join(f"{count} {state}" for state, count in Counter(task.state for task in tasks).items())


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _table(rows: list[list[str]]) -> None:
    cells = [[one_line(cell, 1000) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _note(text: str) -> None:
    click.echo(f"stockade: {one_line(text, 2000)}", err=True)

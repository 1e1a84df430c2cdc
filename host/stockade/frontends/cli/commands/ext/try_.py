from typing import TYPE_CHECKING, Any

import click

from stockade.frontends.cli import options
from stockade.frontends.cli.commands.ext import _packages

if TYPE_CHECKING:
    from stockade.installing.trial import Trial
    from stockade.packages.source import Source

_SHOWN = 25


@click.command("try")
@click.argument("extension", metavar="SOURCE-or-NAME")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object.")
@options.runner
def command(extension: str, as_json: bool, runner: Any) -> int:
    """Run an extension on a decoy project, and report what it reaches for.

    It gets no real grant. Each of its tools and commands is called once, with made-up arguments.
    """
    import json
    from dataclasses import asdict

    from stockade.base.errors import StockadeError
    from stockade.installing.trial import smallest_grant, try_out

    known = _packages.catalogue()

    async def try_() -> None:
        fetcher = known.fetcher(_packages.progress, runner)
        source = await known.open(extension, fetcher)
        trial = await try_out(source, fetcher, runner, depth="work")
        data = {
            "name": source.manifest.name,
            "version": source.manifest.version,
            "source": str(source.spec),
            "tools": list(trial.tools),
            "commands": list(trial.commands),
            "hooks": trial.hooks,
            "resources": trial.resources,
            **asdict(trial.footprint),
            "refused": [str(c) for c in trial.refused],
            "smallest_grant": [str(c) for c in smallest_grant(source, trial)],
            "error": trial.error or None,
        }
        click.echo(json.dumps(data, indent=2)) if as_json else _packages.say(_text(source, trial))
        if trial.error:
            raise StockadeError(trial.error)

    return _packages.run(try_)


def _text(source: "Source", trial: "Trial") -> str:
    import shlex

    from stockade.base.text import one_line
    from stockade.installing.trial import smallest_grant, unused

    manifest, footprint = source.manifest, trial.footprint
    sections = {
        "Tools": list(trial.tools),
        "Commands": [f"/{name}" for name in trial.commands],
        "Hooks": trial.hooks,
        "Resources": trial.resources,
        "Read, or looked for": footprint.read,
        "Changed, or tried to": footprint.changed,
        "Ran": footprint.programs,
        "Tried to connect to": footprint.hosts,
        "Variables that its code or manifest names": footprint.variables,
        "Was refused": [str(c) for c in trial.refused if c.kind != "net"],
        "Asks for, and was not seen to use": [str(c) for c in unused(source, trial)],
    }
    lines = [f"{manifest.name} {manifest.version} ({manifest.runtime}{', a guard' * trial.guard})"]
    for title, items in ((title, items) for title, items in sections.items() if items):
        lines += [f"{title}:", *(f"  {one_line(item)}" for item in items[:_SHOWN])]
        lines += [f"  and {len(items) - _SHOWN} more, which --json lists"] * (len(items) > _SHOWN)
    flags = " ".join(f"--grant {shlex.quote(str(each))}" for each in smallest_grant(source, trial))
    lines.append(f"Fewest grants for what it did: {flags or 'none beyond the basic capabilities'}")
    return "\n".join(
        [*lines, *map(one_line, footprint.gaps), "Code can behave differently when it is not on trial."]
    )

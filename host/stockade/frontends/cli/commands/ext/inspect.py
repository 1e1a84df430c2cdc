from typing import Any

import click

from stockade.frontends.cli import options
from stockade.frontends.cli.commands.ext import _packages


@click.command("inspect")
@click.argument("extension", metavar="SOURCE-or-NAME")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object.")
@options.runner
def command(extension: str, as_json: bool, runner: Any) -> int:
    """Start an extension with nothing granted, and report what it offers, asks for and was refused."""
    import json

    from stockade.base.errors import StockadeError
    from stockade.installing.trial import smallest_grant, try_out
    from stockade.policy.capabilities import BASIC
    from stockade.policy.grants import describe

    known = _packages.catalogue()

    async def inspect() -> None:
        fetcher = known.fetcher(_packages.progress, runner)
        source = await known.open(extension, fetcher)
        trial, manifest = await try_out(source, fetcher, runner), source.manifest
        optional = manifest.optional if manifest.declared else BASIC
        data = {
            "name": manifest.name,
            "version": manifest.version,
            "source": str(source.spec),
            "runtime": manifest.runtime,
            "content": source.content,
            "digest": source.digest,
            "guard": trial.guard,
            "tools": [{"name": name, "description": text} for name, text in trial.tools.items()],
            "commands": [{"name": name, "description": text} for name, text in trial.commands.items()],
            "hooks": trial.hooks,
            "resources": trial.resources,
            "capabilities": [str(c) for c in manifest.capabilities],
            "optional": [str(c) for c in optional],
            "refused": [str(c) for c in trial.refused],
            "smallest_grant": [str(c) for c in smallest_grant(source, trial)],
            "error": trial.error or None,
        }
        if as_json:
            click.echo(json.dumps(data, indent=2))
        else:
            asks = [describe(manifest, c) for c in manifest.capabilities]
            _packages.say(_text(data, [*asks, *(f"{describe(manifest, c)} (optional)" for c in optional)]))
        if trial.error and not trial.refused:
            raise StockadeError(trial.error)

    return _packages.run(inspect)


def _text(data: dict[str, Any], asks: list[str]) -> str:
    import shlex

    from stockade.base.text import one_line

    sections = {
        "Tools": [f"{each['name']}: {each['description']}" for each in data["tools"]],
        "Commands": [f"/{each['name']}: {each['description']}" for each in data["commands"]],
        "Hooks": data["hooks"],
        "Resources": data["resources"],
        "Asks for": asks,
        "Was refused": data["refused"],
    }
    lines = [f"{data['name']} {data['version']} ({data['runtime']}{', a guard' * data['guard']})"]
    lines += [f"  {data['source']}", f"  {data['content']}"]
    for title, items in sections.items():
        lines += [f"{title}:", *(f"  {one_line(item, 300_000)}" for item in items)] if items else []
    flags = " ".join(f"--grant {shlex.quote(each)}" for each in data["smallest_grant"])
    lines.append(f"Smallest grant that is likely to do: {flags or 'none beyond the basic capabilities'}")
    return "\n".join(lines)

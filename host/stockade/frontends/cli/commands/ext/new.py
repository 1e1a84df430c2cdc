import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import click

from stockade.boundary.files.user_programs import user_environment
from stockade.frontends.cli.commands.ext import _packages


@click.command("new")
@click.argument("name")
@click.option(
    "--language", type=click.Choice(["python", "typescript", "go"]), default="python", show_default=True
)
def command(name: str, language: str) -> None:
    """Make ./NAME: an extension with a tool, a guard and a test."""
    from stockade.authoring import scaffold

    scaffold.create(name, language, Path())
    tests = {"python": [_pytest()], "typescript": ["npm install", "npm test"], "go": ["go test ./test"]}
    steps = [
        *_reach_stockade(),
        f"cd {name}",
        *tests[language],
        """stockade call . word_count '{"text": "one two three"}'""",
        "stockade ext dev .",
    ]
    _packages.say("\n  ".join([f"Made {name}. Next:\n", *steps]))


def _on_path(program: str) -> bool:
    return shutil.which(program, path=user_environment().get("PATH")) is not None


def _reach_stockade() -> list[str]:
    """The test kits look for it on PATH."""
    folder = Path(sys.argv[0]).absolute().parent
    return [] if _on_path("stockade") else [f'export PATH={shlex.quote(str(folder))}:"$PATH"']


def _pytest() -> str:
    """pytest has to see stockade's environment, which an installer may have hidden away without it."""
    if find_spec("pytest"):
        return shlex.join([sys.executable, "-m", "pytest"])
    from uv import find_uv_bin

    uv = "uv" if _on_path("uv") else find_uv_bin()
    return shlex.join([uv, "run", "--no-project", "--python", sys.executable, "--with", "pytest", "pytest"])

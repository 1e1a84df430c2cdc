"""The command line. Each module in `commands` is a sub-command, imported only when it is needed."""

import errno
import gc
import importlib
import keyword
import os
import pkgutil
import sys
from contextlib import suppress
from typing import Any

import click

from stockade.base.errors import StockadeError, leaves
from stockade.base.text import inert


class ModuleGroup(click.Group):
    """A group whose sub-commands are the modules of a package; each defines `command`."""

    def __init__(self, *args: Any, package: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._package = package

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(importlib.import_module(self._package).__path__)
        return sorted(module.name.rstrip("_") for module in modules if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = cmd_name + "_" * keyword.iskeyword(cmd_name)
        command: click.Command = importlib.import_module(f"{self._package}.{module}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        from stockade.boundary.files.user_programs import narrow_path  # not for --help

        narrow_path()
        try:
            return super().invoke(ctx)
        except BrokenPipeError as error:  # which click would swallow
            raise StockadeError(_explained(error)) from None


def main() -> None:
    """The one place where errors become exit statuses."""
    # Start-up makes a great many lasting objects, which the default of 700 would walk again and again.
    gc.set_threshold(50_000)
    # While one thread imports a library, a key press or a sandbox's start waits this long at each step.
    sys.setswitchinterval(0.0005)
    # pydantic would read the metadata of every installed package, in search of plugins that we do not use.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
    # If this is installed, as it is beside Jupyter, jsonschema imports it for a check that we never make.
    # That takes over a second, in the first tool call. Python treats a module that is None as missing.
    sys.modules["rfc3987_syntax"] = None  # type: ignore[assignment]
    from stockade.frontends.cli.root import command

    try:
        status = command.main(prog_name="stockade", standalone_mode=False)
        if sys.stdout:
            sys.stdout.flush()
    except* click.ClickException as group:
        error = _first(group)
        error.show()
        status = error.exit_code
    except* StockadeError as group:
        error = _first(group)
        _say(str(error))
        status = error.exit_status
    except* OSError as group:
        _say(_explained(_first(group)))
        status = 1
    except* (click.Abort, KeyboardInterrupt):
        status = 130
    _drop_unwritable_output()
    gc.freeze()  # or the exit would walk every object once more
    sys.exit(status)


def _explained(error: OSError) -> str:
    if isinstance(error, BrokenPipeError):
        return "The reader closed the output before the end."
    try:
        os.getcwd()
    except FileNotFoundError:
        return "The current folder no longer exists. Change to one that does."
    where = f": {error.filename}" if error.filename else ""
    fix = " Free some space, and try again." if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
    return f"{error.strerror or str(error) or type(error).__name__}{where}.{fix}"


def _say(problem: str) -> None:
    with suppress(OSError):
        print(f"stockade: {inert(problem)}", file=sys.stderr)


def _drop_unwritable_output() -> None:
    """Or Python would try it again on the way out, complain, and change the exit status."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _first(error: BaseException) -> Any:
    return leaves(error)[0]

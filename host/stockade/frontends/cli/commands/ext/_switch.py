"""`ext enable` and `ext disable`."""

from functools import partial

import anyio

from stockade.frontends.cli.commands.ext import _packages
from stockade.installing import switching


def switch(target: str, resource: str | None, local: bool, on: bool) -> None:
    work = partial(switching.switch, local=local, resource=resource, progress=_packages.progress)
    _packages.say(anyio.run(work, _packages.catalogue(), target, on))

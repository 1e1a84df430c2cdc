"""`stockade web`: the agent behind a page on loopback."""

from functools import partial

from stockade.base.errors import leaves
from stockade.frontends.interrupts import Interrupts
from stockade.frontends.web.interface import serve
from stockade.host import Options


def run(options: Options, port: int) -> int:
    try:
        return Interrupts().run(partial(serve, options, port))
    except BaseExceptionGroup as group:
        raise leaves(group)[0] from None

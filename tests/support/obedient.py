"""A real, sandboxed extension that runs the code that a test sends it."""

import json
import textwrap

import anyio

from stockade.base.content import text_of
from stockade.base.tool import Call

_CODE = """
seen = []

@ext.tool(name="{name}_do")
async def do(code: str, ctx: Context) -> str:
    "Runs code."
    scope = dict(globals(), ctx=ctx)
    exec(code, scope)
    try:
        value = await scope["body"]()
    except HostError as error:
        value = {{"error": str(error), "lacks": getattr(error, "capability", "")}}
    return json.dumps(value, default=dataclasses.asdict)
"""


def obedient(bench, name, *capabilities, code=""):
    """`code` runs at start-up. It and later code share the list `seen`."""
    return bench.extension(name, _CODE.format(name=name) + textwrap.dedent(code), *capabilities)


async def do(host, name, code):
    """Gives what the code returns, or a host's error as {"error", "lacks"}. One line is an expression."""
    body = textwrap.dedent(code) if "\n" in code else f"return {code}"
    source = f"async def body():\n{textwrap.indent(body, '    ')}"
    call = Call("call", {"code": source}, handle=host.agent.handle)
    result = await host.agent.all_tools()[f"{name}_do"].run(call)
    assert not result.is_error, text_of(result.content)
    return json.loads(text_of(result.content))


async def refusal(host, name, code):
    value = await do(host, name, code)
    assert isinstance(value, dict), f"{code} gave {value}"
    return value["error"]


async def until(condition):
    with anyio.fail_after(120):
        while not condition():
            await anyio.sleep(0.01)


class HeldQuestion:
    """An answer for ScriptedAsker that never comes."""

    def __init__(self):
        self.shown, self.withdrawn = anyio.Event(), anyio.Event()

    async def __call__(self, question):
        self.shown.set()
        try:
            await anyio.sleep_forever()
        finally:
            self.withdrawn.set()

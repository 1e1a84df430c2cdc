"""A real, sandboxed extension that runs what a test sends it, so that one process can prove many things."""

import json
import textwrap
from contextlib import asynccontextmanager

import anyio

from stockade.base.content import text_block, text_of
from stockade.base.tool import Call
from stockade_protocol import pb

_CODE = '''
import ast, inspect
seen = []

async def attempt(call):
    """The host's error, which a hook can keep for later."""
    try:
        await call
    except HostError as error:
        return f"{error.code}: {error}"
    return "no error"

def plain(value):
    return value.hex() if isinstance(value, bytes) else vars(value)

@ext.tool(name=f"puppet_{NAME}", modes=["puppetry"])
async def puppet(code: str, ctx: Context) -> str:
    """Runs code, and gives the value of its last line."""
    scope, value = globals(), None
    scope["ctx"] = ctx
    tree = ast.parse(code)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    for part, mode in ((tree, "exec"), (ast.fix_missing_locations(ast.Expression(last)), "eval")):
        value = eval(compile(part, "<test>", mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), scope)
        while inspect.iscoroutine(value):
            value = await value
    await ext.registered()
    return json.dumps(value, default=plain)
'''


def puppet_file(bench, name, *capabilities):
    return bench.extension(name, f"NAME = {name!r}\n{_CODE}", *capabilities)


class Puppet:
    def __init__(self, host, name):
        self._host, self.name = host, name

    async def __call__(self, code):
        """Runs it outside any run, with `ctx` for the current session. Names last from call to call."""
        agent = self._host.agent
        tool = agent.all_tools()[f"puppet_{self.name}"]
        result = await tool.run(Call("puppet", {"code": textwrap.dedent(code)}, handle=agent.handle))
        assert not result.is_error, text_of(result.content)
        return json.loads(text_of(result.content))

    async def error(self, call):
        """The host's error for one context call, after its code."""
        return await self(f"attempt({call})")

    async def hook(self, event, expression):
        """Answers the event with an expression of `event` and `ctx`, in place of its earlier answer."""
        await self.unhook(event)
        await self(f"@ext.on({event!r})\nasync def on_{event}(event, ctx):\n    return {expression}")

    async def unhook(self, *events):
        for event in events:
            await self(f"if 'on_{event}' in globals(): ext.remove(globals().pop('on_{event}'))")

    async def watch(self, *events):
        await self(f"""
            for name in {events!r}:
                async def note(event, ctx, name=name):
                    seen.append((name, event))
                ext.on(name)(note)
        """)

    async def seen(self):
        """The watched events since the last look, as pairs of name and event."""
        return await self("taken, seen[:] = seen[:], []\ntaken")


@asynccontextmanager
async def puppets(bench, options=None, /, **capabilities):
    """Gives a host, then a Puppet for each keyword, which lists its sensitive capabilities."""
    files = [puppet_file(bench, name, *granted.split()) for name, granted in capabilities.items()]
    async with bench.host(*files, **{"autonomy": "autonomous", **(options or {})}) as host:
        yield host, *(Puppet(host, name) for name in capabilities)


@asynccontextmanager
async def held(host, hang, prompt="first"):
    """A run whose model call hangs until the block ends. Leaving waits for all the work that follows."""
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(host.agent.run, prompt)
        await anyio.to_thread.run_sync(hang.wait)
        try:
            yield
        finally:
            hang.release()
    await host.agent.wait_idle(settled=True)


def say(agent, *texts):
    """Stores a conversation, which the user begins. Gives the ids."""
    roles = (pb.ROLE_USER, pb.ROLE_ASSISTANT)
    messages = [pb.Message(role=roles[at % 2], content=[text_block(text)]) for at, text in enumerate(texts)]
    entries = [pb.Entry(message=message) for message in messages]
    agent.record_all(entries)
    return [entry.id for entry in entries]


def texts(agent):
    return [text_of(message.content) for message in agent.session.messages]


def sent(request):
    return [turn.text for turn in request.messages]

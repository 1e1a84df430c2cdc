"""Ten times the work should cost at most ten times the time and the memory."""

import os
import tracemalloc
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from calls import EVENT
from rig import GUARD, Row, calling, descendants, extensions, hosting, race, resident, scratch
from stockade.agent.agent import Agent
from stockade.base.content import text_block
from stockade_protocol import pb

WATCHER = '''
@ext.on("context")
async def context(event, ctx):
    pass

@ext.on("tool_result")
async def result(event, ctx):
    pass

@ext.tool
async def big(size: int) -> str:
    """Lines of text."""
    return ("x" * 99 + "\\n") * (size // 100)
'''


async def peak(work: Callable[[], Awaitable[object]]) -> list[float]:
    tracemalloc.start()
    await work()
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return [most]


def filled(agent: Agent, count: int) -> Agent:
    for number in range(count):
        role = pb.ROLE_ASSISTANT if number % 2 else pb.ROLE_USER
        agent.record(pb.Entry(message=pb.Message(role=role, content=[text_block(f"{number:4} " * 100)])))
    return agent


async def growth() -> AsyncIterator[Row]:
    with scratch() as workspace:
        sources = extensions(workspace, WATCHER)
        async with hosting(workspace, sources) as host, hosting(workspace, sources) as shorter:
            agents = [filled(host.agent, 2000), filled(shorter.agent, 200)]

            async def reopen(agent: Agent) -> None:
                host.agents.store.open(agent.session.id)

            contexts = await race(*(agent.context for agent in agents), times=300, batch=20)
            yield Row("A context hook, at 2,000 messages", *contexts, "200:", 10)
            long, short = (partial(reopen, agent) for agent in agents)
            yield Row("Opening a session of 2,000", *await race(long, short, times=40), "200:", 10)
            yield Row("Its memory", await peak(long), await peak(short), "200:", 10, "MB")

            small, large = (calling(host, "big", size=size << 20) for size in (1, 10))
            yield Row("A 10 MB result, through a hook", *await race(large, small, times=10), "1 MB:", 10)
            yield Row("Its memory in the host", await peak(large), await peak(small), "1 MB:", 10, "MB")

    with scratch() as workspace:
        sources = extensions(workspace, GUARD, 100)
        async with hosting(workspace, sources[:10]) as few:
            ten = sum(map(resident, descendants(os.getpid())))
            async with hosting(workspace, sources) as many:
                hundred = sum(map(resident, descendants(os.getpid()))) - ten
                emits = (partial(each.agent.emit, EVENT) for each in (many, few))
                times = await race(*emits, times=100, batch=10)
    yield Row("One call past 100 guards", *times, "10:", 10)
    yield Row("Their memory", [hundred], [ten], "10:", 10, "MB")

"""Ten times the work should cost at most ten times the time and the memory."""

import os
import tracemalloc
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from calls import EVENT
from rig import GUARD, Row, call, descendants, extensions, hosting, race, resident, scratch
from stockade.content import text_block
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


async def growth() -> AsyncIterator[Row]:
    with scratch() as workspace:
        async with hosting(workspace, extensions(workspace, WATCHER)) as host:
            agent, contexts, openings, weights = host.agent, [], [], []

            async def reopen() -> None:
                host.sessions.open(agent.session.id)

            for count in (200, 2000):
                while (number := len(agent.session.messages)) < count:
                    role = pb.ROLE_ASSISTANT if number % 2 else pb.ROLE_USER
                    agent.record(
                        pb.Entry(message=pb.Message(role=role, content=[text_block(f"{number} " * 100)]))
                    )
                contexts += await race(agent.context, times=300, batch=20)
                openings += await race(reopen, times=20)
                weights.append(await peak(reopen))
            yield Row("A context hook, at 2,000 messages", contexts[1], contexts[0], "200:", 10)
            yield Row("Opening a session of 2,000", openings[1], openings[0], "200:", 10)
            yield Row("Its memory", weights[1], weights[0], "200:", 10, "MB")

            small, large = (partial(call, host, "big", size=size << 20) for size in (1, 10))
            yield Row("A 10 MB result, through a hook", *await race(large, small, times=10), "1 MB:", 10)
            yield Row("Its memory in the host", await peak(large), await peak(small), "1 MB:", 10, "MB")

    times, memory = [], []
    for count in (100, 10):
        with scratch() as workspace:
            async with hosting(workspace, extensions(workspace, GUARD, count)) as host:
                times += await race(partial(host.agent.emit, EVENT), times=100, batch=10)
                memory.append([sum(map(resident, descendants(os.getpid())))])
    yield Row("One call past 100 guards", times[0], times[1], "10:", 10)
    yield Row("Their memory", memory[0], memory[1], "10:", 10, "MB")

"""An extension's launch and hook times on the kubernetes runner, beside docker and bwrap. It needs root."""

import os
import time
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import anyio

from calls import EVENT
from rig import GUARD, Row, extensions, race, scratch
from stockade.host import Options, open_workbench
from support import cluster, docker

RUNNERS = ("kubernetes", "docker", "bwrap")


async def measure() -> None:
    with scratch() as workspace:
        with Path(os.environ["STOCKADE_HOME"], "settings.toml").open("a") as settings:
            settings.write(cluster.SETTINGS)
        options = partial(Options, workspace=workspace, extensions=extensions(workspace, GUARD))
        first: list[list[float]] = [[] for _ in RUNNERS]
        for _ in range(4):
            for times, runner in zip(first, RUNNERS, strict=True):
                began = time.perf_counter()
                async with open_workbench(options(runner=runner), preload=False) as host:
                    await host.extensions.all[0].restarted()
                    await host.agent.emit(EVENT)
                    times.append(time.perf_counter() - began)
        async with AsyncExitStack() as stack:
            opened = (open_workbench(options(runner=runner), preload=False) for runner in RUNNERS)
            hosts = [await stack.enter_async_context(each) for each in opened]
            hooks = await race(*(partial(host.agent.emit, EVENT) for host in hosts), times=1000, batch=100)

            async def restart(host) -> None:
                host.extensions.all[0].restart()
                await host.extensions.all[0].restarted()
                await host.agent.emit(EVENT)

            again = await race(*(partial(restart, host) for host in hosts), times=6)
    rows = {
        "Opening a host, probe included, until a guard answers": [times[1:] for times in first],
        "Stopping an extension and starting it again": again,
        "A hook's round trip": hooks,
    }
    for title, (ours, *peers) in rows.items():
        for name, peer in zip(RUNNERS[1:], peers, strict=True):
            print(Row(title, ours, peer, name))


if __name__ == "__main__":
    with cluster.started() as running:
        os.environ.update(KUBECONFIG=running.kubeconfig(), DOCKER_HOST=docker.engine(shared=False))
        anyio.run(measure)

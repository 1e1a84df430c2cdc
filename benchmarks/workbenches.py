"""What a workbench adds: a second one on the same host, and the recording for undo."""

import itertools
import os
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, closing

from rig import GUARD, Row, calling, descendants, extensions, hosting, race, resident, run, scratch
from stockade.base.questions import Unattended
from stockade.features.undo import Recorder
from stockade.host import Options, open_host, open_workbench_on


async def second_workbench() -> AsyncIterator[Row]:
    for what, guards in (("alone", 0), ("with one guard and a command", 1)):
        with scratch() as workspace:
            options = Options(workspace=workspace, extensions=extensions(workspace, GUARD, guards))
            times, sizes = [], []
            async with open_host(options, print) as host, AsyncExitStack() as stack:
                for _ in range(6):
                    began = time.perf_counter()
                    opening = open_workbench_on(host, options, Unattended(), lambda *_: None, preload=False)
                    workbench = await stack.enter_async_context(opening)
                    if guards:
                        await calling(workbench, "bash", command="true")()
                    times.append(time.perf_counter() - began)
                    sizes.append(sum(map(resident, [os.getpid(), *descendants(os.getpid())])))
            yield Row(f"Another workbench, {what}", times[1:])
            added = [after - before for before, after in itertools.pairwise(sizes)]
            yield Row("Its memory, with its processes", added, unit="MB")


async def undo() -> AsyncIterator[Row]:
    for count in (10_000, 100_000):
        async for row in _recording(count):
            yield row


async def _recording(count: int) -> AsyncIterator[Row]:
    with scratch() as workspace:
        for number in range(count):
            (folder := workspace / f"p{number // 5000}/m{number // 50}").mkdir(parents=True, exist_ok=True)
            (folder / f"f{number}.py").write_text(f"value = {number}\n" * 20)
        (workspace / ".gitignore").write_text("*.pyc\nbuild/\n")
        commit = "git init -q && git add . && git -c gc.auto=0 -c user.name=A -c user.email=a@b commit -qm A"
        await run(workspace, "sh", "-c", commit)
        async with hosting(workspace) as workbench:
            env, numbers = workbench.env, itertools.count()
            await env.workspace.files.use(lambda view: None)
            for when in ("in a new project", "in a later session"):
                with closing(
                    Recorder(env.workspace, workbench.paths, env.secrets, env.audit, print)
                ) as recorder:
                    began = time.perf_counter()
                    await recorder.prepare()
                    yield Row(f"Undo's first look at {count:,} files, {when}", [time.perf_counter() - began])
            with closing(Recorder(env.workspace, workbench.paths, env.secrets, env.audit, print)) as recorder:

                async def recorded() -> None:
                    async with recorder.recording("prompt", "bash"):
                        (workspace / "a.txt").write_text(str(next(numbers)))

                ours, git = await race(recorded, lambda: run(workspace, "git", "status"), times=10)
            yield Row(f"What undo adds to a call, beside {count:,} files", ours, git, "`git status`", 1.0)

"""Watches one process of an extension until it ends or must be stopped, and works out why."""

import codecs
import signal
from collections.abc import Callable
from pathlib import Path

import anyio

from stockade.base.settings import LimitSettings
from stockade.boundary.calls.link import Link
from stockade.boundary.launch import Exit, Process
from stockade.boundary.secrets import Secrets
from stockade.extensions import data_folder, patience
from stockade.extensions.log import Log

# How long a process gets to clean up, or to exit with a status after it has closed its connection.
_GRACE_SECONDS = 2


async def watch(
    process: Process,
    link: Link,
    *,
    log: Log,
    home: Path,
    limits: LimitSettings,
    secrets: Secrets,
    on_ready: Callable[[], None],
) -> None:
    """Returns when the process is gone. Unless it was retired, `link.error` then says why."""
    exited, drained = anyio.Event(), anyio.Event()

    async def await_ready() -> None:
        if not await patience.wait_for(link.ready, limits.start_seconds):
            link.fail(f"it was not ready within {limits.start_seconds:g} s (limits.start_seconds)")
        elif not link.ending.is_set():
            on_ready()

    async def await_exit() -> None:
        link.fail(_describe(await process.wait(), limits))
        exited.set()

    async def copy_output() -> None:
        decoder, scrubber = codecs.getincrementaldecoder("utf-8")("replace"), secrets.scrub_stream()
        async for data in process.output:
            log.feed(scrubber.feed(decoder.decode(data)))
        log.feed(scrubber.flush())
        log.flush()
        drained.set()

    async def check_home_size() -> None:
        link.fail(await data_folder.until_too_large(home, limits.storage_mb))

    async with anyio.create_task_group() as tasks:
        for job in (await_ready, await_exit, copy_output, check_home_size):
            tasks.start_soon(job)
        await link.ending.wait()
        if not link.error:
            with link.grace, anyio.move_on_after(_GRACE_SECONDS):
                await exited.wait()
            link.fail("it closed its connection, or sent a frame over limits.message_mb")
        await process.stop()
        with anyio.move_on_after(_GRACE_SECONDS):
            await drained.wait()
        tasks.cancel_scope.cancel()


def _describe(end: Exit, limits: LimitSettings) -> str:
    if end.limit == "memory":
        return f"it used over {limits.memory_mb} MB of memory (limits.memory_mb)"
    if end.limit == "processes":
        return f"it started over {limits.processes} processes (limits.processes)"
    if end.status - 128 in set(signal.Signals):
        return f"it was killed by {signal.Signals(end.status - 128).name}"
    return f"it exited with status {end.status}"

"""Removes a sandbox's containers when the host dies.

A container normally ends itself when its standard input closes. The janitor is a separate process for the two
kinds that would not: one that was created but not yet started, and one whose image is hostile.
"""

import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

# The janitor imports nothing until the host dies and its pipe closes, so it costs little while it waits.
_PROGRAM = """
import sys
sys.stdin.read()
sys.path[:] = sys.argv[2:]
from stockade_runner.docker.engine import connect, remove_sandbox
remove_sandbox(connect(), sys.argv[1])
"""


@asynccontextmanager
async def janitor(sandbox: str) -> AsyncIterator[None]:
    command = [sys.executable, "-I", "-S", "-c", _PROGRAM, sandbox, *filter(None, sys.path)]
    process = await anyio.open_process(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd="/", start_new_session=True
    )
    try:
        yield
    finally:
        with anyio.CancelScope(shield=True):
            if process.returncode is None:
                process.kill()
            await process.aclose()

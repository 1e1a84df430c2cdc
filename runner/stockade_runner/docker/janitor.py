"""Removes a sandbox's containers when its owner dies.

A container ends itself when its standard input closes. This covers the two that would not: one that was
created and not yet started, and one whose image is hostile.
"""

import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

# Until the owner dies it is a bare interpreter, blocked on a pipe.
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

"""Real runners for tests. Import the fixtures: `from support.runners import runner, runner_name`."""

import functools
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from stockade_runner import Exit, Launch, load

LINUX = ("bwrap", "landlock")
# The landlock runner as on older kernels: each ABI that changes what it relies on.
OLDER_LANDLOCKS = tuple(f"landlock-abi{abi}" for abi in (2, 3, 4, 5, 6))

PYTHON = os.path.realpath(sys.executable)
PYTHON_RUNTIME = (Path(sys.base_prefix), Path(sys.prefix))


@functools.cache
def _load(name):
    if name in OLDER_LANDLOCKS:
        from stockade_runner.linux.landlock import LandlockRunner

        return LandlockRunner(max_abi=int(name.removeprefix("landlock-abi")))
    return load(name)


async def working(name):
    """The runner, probed once for each process. Skips the test, with the reason, if it cannot work here."""
    found = _load(name)
    finding = (await found.probe()).findings["confinement"]
    if not finding.holds:
        pytest.skip(f"{name}: {finding.reason}")
    return found


@pytest.fixture(params=LINUX)
def runner_name(request):
    """Parametrize a test on `runner_name` to choose others."""
    return request.param


@pytest.fixture
async def runner(runner_name):
    return await working(runner_name)


@dataclass(frozen=True)
class Outcome:
    exit: Exit
    output: str


async def finish(process):
    output = b"".join([chunk async for chunk in process.output])
    return Outcome(await process.wait(), output.decode(errors="replace"))


async def run(runner, launch):
    """Runs one launch to its end, in a sandbox of its own."""
    async with runner.open("test") as sandbox:
        return await finish(await sandbox.start(launch))


async def first_line(process):
    line = b""
    while not line.endswith(b"\n"):
        line += await process.output.receive(1)
    return line.decode().strip()


def shell(script, cwd=Path("/"), **fields):
    return Launch(argv=("bash", "-c", script), cwd=cwd, **fields)


def python(script, *arguments, cwd=Path("/"), **fields):
    argv = (PYTHON, "-I", "-S", "-u", "-c", script, *map(str, arguments))
    return Launch(argv=argv, cwd=cwd, runtime=PYTHON_RUNTIME, **fields)

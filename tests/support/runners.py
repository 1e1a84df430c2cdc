"""Real runners for tests. Import the fixtures `runner` and `runner_name` into a conftest.py."""

import functools
import os
import socket
import sys
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
import pytest

from stockade_runner import Exit, Launch, load
from support import cluster, docker

LINUX = ("bwrap", "landlock")
# The landlock runner as on older kernels: each ABI that changes what it relies on.
OLDER_LANDLOCKS = tuple(f"landlock-abi{abi}" for abi in (2, 3, 4, 5, 6))

OPTIONS = {"kubernetes": {"image": cluster.IMAGE}}

PYTHON = os.path.realpath(sys.executable)
PYTHON_RUNTIME = (Path(sys.base_prefix), Path(sys.prefix))


@functools.cache
def _load(name):
    if name in OLDER_LANDLOCKS:
        from stockade_runner.linux.landlock import LandlockRunner

        return LandlockRunner(max_abi=int(name.removeprefix("landlock-abi")))
    return load(name, **OPTIONS.get(name, {}))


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
async def runner(runner_name, monkeypatch):
    if runner_name == "docker":
        monkeypatch.setenv("DOCKER_HOST", docker.engine())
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


def share(runner, folder):
    """Makes a filled folder fit for `read` or `write`: a container's user is never root."""
    return docker.hand_over(folder) if runner.name == "docker" else folder


def alive(name):
    """Whether a process on this machine was started under that name."""
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if entry.read_bytes().startswith(f"{name}\0".encode()):
                return True
    return False


async def eventually(condition):
    """For what happens in other processes, and gives no notice."""
    with anyio.fail_after(60):
        while not condition():
            await anyio.sleep(0.02)


@contextmanager
def listening(path, serve):
    """A Unix server at a path of any length, which calls `serve` with each connection."""

    def accept():
        with suppress(OSError):
            while True:
                with server.accept()[0] as connection:
                    serve(connection)

    with socket.socket(socket.AF_UNIX) as server:
        folder = os.open(path.parent, os.O_PATH)
        server.bind(f"/proc/self/fd/{folder}/{path.name}")
        os.close(folder)
        server.listen()
        thread = threading.Thread(target=accept, daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.shutdown(socket.SHUT_RDWR)
            thread.join(10)

"""How soon the installed command takes input, and how long a key takes to show, in a pseudo-terminal."""

import fcntl
import os
import pty
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import anyio

from stockade.config.paths import Paths
from stockade.host import Options, open_workbench
from stockade_protocol import pb

MESSAGES = 2000
LAUNCHES = 5
KEY_GAP_SECONDS = 0.05
PATIENCE_SECONDS = 120
# Letters that nothing else draws, so that each one's echo is unmistakable.
LETTERS = "αβγδεζηθικλμνξπρστυφχψω"
# The footer shows the share of the context only once the host has loaded.
HOST_LOADED = b"% of "
ANSWER = (
    "## Step {0}\n\nIt is in `cart.py`, and **not** hard:\n\n```python\ndef total():\n    return {0}\n```\n"
)


class Session:
    def __init__(self, descriptor: int, launched: float) -> None:
        self._descriptor, self.launched, self.output = descriptor, launched, b""
        self._typed = 0

    def read(self, seconds: float) -> None:
        if select.select([self._descriptor], [], [], max(seconds, 0))[0]:
            self.output += os.read(self._descriptor, 1 << 16)

    def wait_for(self, text: bytes, start: int = 0) -> None:
        deadline = time.perf_counter() + PATIENCE_SECONDS
        while text not in self.output[start:]:
            if time.perf_counter() > deadline:
                raise TimeoutError(f"{text!r} never appeared")
            self.read(1)

    def echo(self) -> float:
        """Types a letter, and gives the seconds until it is drawn."""
        letter = LETTERS[self._typed % len(LETTERS)].encode()
        self._typed += 1
        start, began = len(self.output), time.perf_counter()
        os.write(self._descriptor, letter)
        self.wait_for(letter, start)
        return time.perf_counter() - began

    def type_while(self, going: Callable[[list[float]], bool]) -> list[float]:
        latencies: list[float] = []
        while going(latencies):
            latencies.append(self.echo())
            os.write(self._descriptor, b"\x7f")
            until = time.perf_counter() + KEY_GAP_SECONDS
            while time.perf_counter() < until:
                self.read(until - time.perf_counter())
        return latencies


@contextmanager
def launch(folder: Path, *arguments: str) -> Iterator[Session]:
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 120, 0, 0))
    env = {"STOCKADE_HOME": str(folder / "home"), "TERM": "xterm-256color", "LANG": "C.UTF-8"}
    launched = time.perf_counter()
    process = subprocess.Popen(
        [Path(sys.executable).with_name("stockade"), "--model", "openai/gpt-4.1", *arguments],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        cwd=folder / "project",
        env=os.environ | env,
        start_new_session=True,
    )
    os.close(theirs)
    try:
        session = Session(ours, launched)
        session.wait_for(b"F1 keys")
        yield session
    finally:
        process.kill()
        process.wait()
        os.close(ours)


async def fill_a_session(folder: Path, messages: int) -> None:
    paths = Paths(folder / "home", folder / "home", Paths.locate().cache)
    async with open_workbench(Options(workspace=folder / "project"), paths=paths, preload=False) as workbench:
        for number in range(messages):
            role = pb.ROLE_ASSISTANT if number % 2 else pb.ROLE_USER
            text = ANSWER.format(number) if number % 2 else f"What about step {number}?"
            workbench.agent.record(pb.Entry(message=pb.Message(role=role, content=[pb.Content(text=text)])))


def summary(name: str, latencies: list[float]) -> dict[str, float]:
    ordered = sorted(latencies)
    figures = {
        "median": statistics.median(ordered),
        "p95": ordered[len(ordered) * 95 // 100],
        "max": ordered[-1],
    }
    return {f"{name}_{figure}_ms": round(seconds * 1000, 1) for figure, seconds in figures.items()}


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "project").mkdir()
        firsts = []
        for _ in range(LAUNCHES):
            with launch(folder) as session:
                session.echo()
                firsts.append(time.perf_counter() - session.launched)
        with launch(folder) as session:
            deadline = time.perf_counter() + PATIENCE_SECONDS
            loading = session.type_while(
                lambda _: HOST_LOADED not in session.output and time.perf_counter() < deadline
            )
        anyio.run(fill_a_session, folder, MESSAGES)
        with launch(folder, "--continue") as session:
            session.wait_for(f"step {MESSAGES - 2}?".encode())
            shown = time.perf_counter() - session.launched
            session.wait_for(HOST_LOADED)
            long = session.type_while(lambda latencies: len(latencies) < 100)
    return {
        "first_input_ms": round(statistics.median(firsts) * 1000),
        **summary("key_while_the_host_loads", loading),
        f"session_of_{MESSAGES}_shown_ms": round(shown * 1000),
        **summary(f"key_at_{MESSAGES}_messages", long),
    }

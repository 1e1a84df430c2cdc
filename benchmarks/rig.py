"""What the benchmarks share: a scratch home, timing, and the rows of the report."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import anyio

from stockade.base.content import text_of, to_json
from stockade.boundary.calls.tool_call import ToolCall
from stockade.host import Options, Workbench, open_workbench
from stockade_protocol import pb

STOCKADE = str(Path(sys.executable).with_name("stockade"))
PEERS = Path(__file__).with_name("peers")
# Pi is measured in the version that its adapter locks.
INSTALLED_PEERS = Path(__file__).parents[1] / "sdk/adapters/pi/node_modules/.bin"
TOOL = '''
@ext.tool
async def word_count(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())
'''
GUARD = """
@ext.on("tool_call")
async def guard(event, ctx):
    if "forbidden" in event.input:
        return Block("no")
"""


@dataclass
class Row:
    """Times are in seconds. With no peer, `target` is a limit on our own median."""

    measure: str
    ours: Sequence[float]
    peer: Sequence[float] = ()
    peer_name: str = ""
    target: float | None = None
    unit: str = "ms"

    def __str__(self) -> str:
        value = statistics.median(self.ours) / (statistics.median(self.peer) if self.peer else 1)
        ratio = f"{value:.2f}" if self.peer else ""
        verdict = ""
        if self.target is not None:
            limit = f"{self.target:.2f}" if self.peer else self._show([self.target]).partition(" (")[0]
            met = round(value, 2 if self.peer else 6) <= self.target
            verdict = f"{limit}: {'met' if met else '**missed**'}"
        peer = f"{self.peer_name} {self._show(self.peer)}" if self.peer else ""
        return f"| {self.measure} | {self._show(self.ours)} | {peer} | {ratio} | {verdict} |"

    def _show(self, values: Sequence[float]) -> str:
        scaled = sorted(value * {"ms": 1e3, "MB": 2**-20}.get(self.unit, 1) for value in values)
        median, p99 = statistics.median(scaled), scaled[min(len(scaled) - 1, len(scaled) * 99 // 100)]
        digits = 2 if median < 10 else 0
        return f"{median:.{digits}f} {self.unit}" + (f" ({p99:.{digits}f})" if len(scaled) > 1 else "")


@contextmanager
def scratch() -> Iterator[Path]:
    """A workspace, beside a home that this process and its children use. No real key is in sight."""
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        folder = Path(name).resolve()
        for each in ("home", "project"):
            (folder / each).mkdir()
        (folder / "project/a.txt").write_text("hello")
        (folder / "home/settings.toml").write_text("[limits]\nstart_seconds = 120\n")
        env = {key: value for key, value in os.environ.items() if not key.endswith(("_API_KEY", "_TOKEN"))}
        with mock.patch.dict(os.environ, env | {"STOCKADE_HOME": str(folder / "home")}, clear=True):
            yield folder / "project"


async def run(workspace: Path, *command: object, **env: str) -> None:
    # Pi needs the newer Node that `make setup` fetches.
    path = os.pathsep.join([str(Path(sys.prefix, "node22/bin")), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, **env}
    done = await anyio.run_process(
        list(map(str, command)), cwd=workspace, env=env, stdin=subprocess.DEVNULL, check=False
    )
    assert not done.returncode, done.stderr.decode()


def extensions(workspace: Path, code: str, count: int = 1) -> list[str]:
    files = [workspace.with_name(f"e{number}.py") for number in range(count)]
    for number, file in enumerate(files):
        file.write_text(f"# {number}\nfrom stockade_sdk import *\next = Extension()\n{code}")
    return list(map(str, files))


def hosting(workspace: Path, sources: Sequence[str] = ()) -> AbstractAsyncContextManager[Workbench]:
    return open_workbench(
        Options(workspace=workspace, extensions=sources, autonomy="autonomous"), preload=False
    )


def calling(workbench: Workbench, name: str, **arguments: object) -> Callable[[], Awaitable[None]]:
    """The tools are listed once, as they are for a turn, and as an MCP client does."""
    tools = workbench.agent.tools()

    async def call() -> None:
        request = pb.ToolCall(id="call", name=name, arguments=to_json(arguments).text)
        result = (await ToolCall(workbench.agent, request, tools).run()).result
        assert not result.is_error, text_of(result.content)

    return call


async def race(*contenders: Callable[[], Awaitable[object]], times: int, batch: int = 1) -> list[list[float]]:
    """Takes turns, so that a busy moment costs each alike. The first batch of each warms it up."""
    samples: list[list[float]] = [[] for _ in contenders]
    for _ in range(times // batch + 1):
        for contender, taken in zip(contenders, samples, strict=True):
            for _ in range(batch):
                began = time.perf_counter()
                await contender()
                taken.append(time.perf_counter() - began)
    return [taken[batch:] for taken in samples]


def descendants(pid: int) -> list[int]:
    children = [
        int(each)
        for file in Path(f"/proc/{pid}/task").glob("*/children")
        for each in file.read_text().split()
    ]
    return [each for child in children for each in (child, *descendants(child))]


def resident(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def cpu_seconds(pid: int) -> float:
    return (
        sum(int(file.read_text().split()[0]) for file in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )

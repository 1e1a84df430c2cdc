"""The contract that every runner keeps."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Literal, Protocol

from anyio.abc import ByteReceiveStream

from stockade_runner.launch import Image, Launch, Platform


class RunnerError(Exception):
    """A launch failed."""


class LaunchRefused(RunnerError):
    """The runner cannot keep a promise for this launch, so nothing was started."""

    def __init__(self, runner: str, promise: int, reason: str, fix: str) -> None:
        super().__init__(f"{runner} cannot keep promise {promise}: {reason}. {fix}")
        self.runner, self.promise, self.reason, self.fix = runner, promise, reason, fix


@dataclass(frozen=True)
class Finding:
    """Whether one thing holds on this machine; if not, why and what to do."""

    holds: bool
    reason: str = ""
    fix: str = ""

    @classmethod
    def of(cls, error: RunnerError, fix: str) -> "Finding":
        """What a failed launch showed. A refusal brings a fix of its own."""
        if isinstance(error, LaunchRefused):
            return cls(False, error.reason, error.fix)
        return cls(False, str(error).rstrip("."), fix)


# confinement: files, environment, processes and sockets are out of reach, and the tree ends with its owner.
# shared_folders: `read` and `write` work. protected_paths: `hidden` and `frozen` work inside `write`.
# own_tmp: a launch has a /tmp and a /dev of its own.
Ability = Literal["confinement", "shared_folders", "protected_paths", "private_loopback", "own_tmp", "limits"]


@dataclass(frozen=True)
class Report:
    """What real launches showed."""

    runner: str
    detail: str  # the version or kernel feature level
    findings: Mapping[Ability, Finding]


Limit = Literal["memory", "processes"]


@dataclass(frozen=True)
class Exit:
    status: int  # 128 + N after signal N
    limit: Limit | None = None  # the ceiling that ended it
    was_last: bool = field(default=False, compare=False)  # The runner knows that no other process is left.


class Process(Protocol):
    """A launch's first process and all that it starts."""

    @property
    def output(self) -> ByteReceiveStream:
        """Standard output and error, merged. Open for as long as any process of the tree holds it."""

    async def wait(self) -> Exit:
        """Waits for the first process. Those that it left behind run on until `stop`."""

    async def gone(self) -> Limit | None:
        """Waits until no process of the tree is left, and returns the ceiling that ended it, if one did."""

    async def stop(self) -> None:
        """Ends the whole tree, and returns when it is gone. Survives cancellation; safe to repeat."""

    async def memory(self) -> int | None:
        """Bytes that the tree uses now, if the runner can tell."""

    async def send(self, data: bytes) -> None:
        """Writes to the standard input of a launch with `takes_input`. Empty data closes it."""

    async def alone(self) -> bool:
        """Whether the launch's program is running, takes input, and is certain to be its only process."""

    async def protect(self, launch: Launch) -> bool:
        """Applies the hidden paths, frozen paths and stand-ins of a newer version of the launch.

        Protection is only ever added. Returns False if no process is left. Raises RunnerError if the
        processes that are left cannot be protected.
        """


class Sandbox(Protocol):
    """Launches that end together.

    On a runner with `shared_folders` they share a temporary folder, and the private loopback if there is one.
    """

    async def start(self, launch: Launch) -> Process: ...


class Runner(Protocol):
    @property
    def name(self) -> str: ...

    async def probe(self) -> Report:
        """Launches for real, once; later calls return the same report."""

    async def prepare(self, image: Image | None, progress: Callable[[str], None]) -> Platform | None:
        """Fetches the image and says what it runs. None from a runner that uses this machine's root."""

    async def check(self, launch: Launch) -> None:
        """Raises LaunchRefused unless this runner can enforce all that the launch says."""

    def open(self, label: str) -> AbstractAsyncContextManager[Sandbox]:
        """Leaving the block, or the death of this process, ends everything started in the sandbox."""

"""What the host needs from an adapter, whether it is a manifest or an extension."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

import anyio

from stockade.base.errors import UsageError
from stockade.boundary.files.user_programs import search_path
from stockade.native.policy import AgentPolicy, AgentRequest

SHIMS = (".cmd", ".bat", ".ps1")
_VERSION_SECONDS = 30


@dataclass(frozen=True)
class Detection:
    program: Path | None
    version: str = ""  # empty when it is unknown
    problem: str = ""


@dataclass(frozen=True)
class Start:
    """How to begin."""

    prompt: str | None = None
    session: Literal["new", "chosen", "resume", "continue"] = "new"
    session_id: str = ""
    folder: str = ""  # It holds the handoff that the prompt tells the agent to read.

    def filled(self, arguments: Sequence[str]) -> list[str]:
        """In one pass, so that neither value is searched for the other's placeholder."""
        return [
            (self.prompt or "").join(
                part.replace("{session}", self.session_id) for part in each.split("{prompt}")
            )
            for each in arguments
        ]


@dataclass(frozen=True)
class PlannedCommand:
    arguments: list[str]
    declared: AgentPolicy
    note: str = ""


@dataclass(frozen=True)
class Signs:
    """What a piece of output showed."""

    limit_reached: bool = False
    session_id: str = ""


@dataclass(frozen=True)
class Stop:
    interrupts: int = 1
    grace_seconds: int = 5


@dataclass(frozen=True)
class Carried:
    """A run's context, and how far it can be relied on."""

    text: str
    fidelity: str


class Adapter(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def extension(self) -> str:
        """The extension that it comes from, whose plans the user must approve. Empty for a manifest."""

    @property
    def limit_phrases(self) -> Sequence[str]: ...
    @property
    def supports(self) -> dict[str, bool | None]:
        """For a prompt, and each way to pick a session. None is unknown."""

    async def detect(self) -> Detection: ...
    async def plan(self, request: AgentRequest, start: Start) -> PlannedCommand:
        """Raises Refused if no mode stays inside the request."""

    async def decode(self, text: str) -> Signs: ...
    async def stop(self) -> Stop: ...
    async def capture(self, session_id: str) -> str:
        """The native session's id after the run, if it is known."""

    async def carry(self, session_id: str) -> Carried | None:
        """Better context than the terminal's text, if it has any."""


def locate(names: Sequence[str]) -> Path | None:
    """Never in the workspace, whatever PATH says."""
    found = (shutil.which(os.path.expanduser(name), path=search_path()) for name in names)
    return next((Path(each) for each in found if each), None)


async def ask_version(program: Path, arguments: Sequence[str]) -> str:
    """What it prints. Raises UsageError if it does not run."""
    try:
        with anyio.fail_after(_VERSION_SECONDS):
            done = await anyio.run_process(
                [str(program), *arguments], cwd="/", stdin=subprocess.DEVNULL, check=False
            )
    except TimeoutError:
        raise UsageError(f"{program} did not give its version within {_VERSION_SECONDS} s") from None
    except OSError as error:
        raise UsageError(f"{program} does not run: {error.strerror}") from None
    if done.returncode:
        raise UsageError(f"{program} exited with status {done.returncode} when asked for its version")
    return (done.stdout + done.stderr)[:8192].decode(errors="replace").strip()
